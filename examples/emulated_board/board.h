/* SPDX-License-Identifier: 0BSD */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

void board_interrupt_every(uint32_t cycles, void (*handler)(void));
void board_print(const char *text);

#endif
