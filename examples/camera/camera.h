/* SPDX-License-Identifier: 0BSD */
#ifndef CAMERA_H
#define CAMERA_H

#include <stdint.h>

#define CAMERA_WIDTH 8
#define CAMERA_PICTURES 10

void camera_start(void);
/* Returns at once. An interrupt then writes the next row there. */
void camera_read_row(int8_t *destination);
int camera_is_reading(void);

#endif
