/* SPDX-License-Identifier: 0BSD
 *
 * QEMU's mps2-an386, for the examples. A real board has its vendor's start-up code.
 */
#include "board.h"

#include <string.h>

#define UART_DATA (*(volatile uint32_t *)0x40004000)
#define UART_STATE (*(volatile uint32_t *)0x40004004)
#define UART_CONTROL (*(volatile uint32_t *)0x40004008)
#define UART_DIVIDER (*(volatile uint32_t *)0x40004010)
#define SYST_CSR (*(volatile uint32_t *)0xe000e010)
#define SYST_RVR (*(volatile uint32_t *)0xe000e014)
#define SYST_CVR (*(volatile uint32_t *)0xe000e018)
#define AIRCR (*(volatile uint32_t *)0xe000ed0c)
#define CPACR (*(volatile uint32_t *)0xe000ed88)

extern char data_load[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);

static void (*volatile on_tick)(void);

void board_interrupt_every(uint32_t cycles, void (*handler)(void))
{
    on_tick = handler;
    SYST_RVR = cycles - 1;
    SYST_CVR = 0;
    SYST_CSR = 7; /* on, interrupting, from the core's clock */
}

static void tick(void)
{
    on_tick();
}

void board_print(const char *text)
{
    while (*text) {
        while (UART_STATE & 1u) { /* The buffer is full. */
        }
        UART_DATA = (uint8_t)*text++;
    }
}

/* Asks for a reset, on which `qemu-system-arm -no-reboot` exits. */
static void stop(void)
{
    AIRCR = 0x05fa0004u;
    for (;;) {
    }
}

void reset(void)
{
    CPACR |= 0xfu << 20; /* the FPU on */
    __asm__ volatile("dsb\n isb");
    memcpy(data_start, data_load, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    UART_DIVIDER = 16;
    UART_CONTROL = 1; /* the transmitter on */
    if (main() != 0) {
        board_print("failed\n");
    }
    stop();
}

__attribute__((used, section(".vectors"))) static const struct {
    void *stack;
    void (*handlers[15])(void);
} vectors = {stack_top, {reset, stop, stop, [14] = tick}};
