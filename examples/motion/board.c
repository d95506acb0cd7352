/* SPDX-License-Identifier: 0BSD
 *
 * QEMU's mps2-an386, with a made-up accelerometer that rests, walks and shakes, 8 seconds each.
 * A real board has its vendor's start-up code, and reads the sensor's FIFO.
 */
#include "board.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define RATE 50
#define SAMPLES_EACH (8 * RATE)

#define UART_DATA (*(volatile uint32_t *)0x40004000)
#define UART_STATE (*(volatile uint32_t *)0x40004004)
#define UART_CONTROL (*(volatile uint32_t *)0x40004008)
#define UART_DIVIDER (*(volatile uint32_t *)0x40004010)
#define AIRCR (*(volatile uint32_t *)0xe000ed0c)
#define CPACR (*(volatile uint32_t *)0xe000ed88)

extern char data_load[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);

int sensor_read(float *samples, int count)
{
    static const float hertz[] = {1, 2, 7}, amplitude[] = {0.01f, 0.5f, 0.8f};
    static int time;
    if (time + count > 3 * SAMPLES_EACH) {
        return 0;
    }
    for (const int end = time + count; time < end; time++) {
        const int activity = time / SAMPLES_EACH;
        const float angle = 6.2831853f * hertz[activity] * (float)time / RATE;
        for (int axis = 0; axis < 3; axis++) {
            const float gravity = axis == 2 ? 1.0f : 0.0f;
            *samples++ = gravity + amplitude[activity] * sinf(angle + (float)axis);
        }
    }
    return 1;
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
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, stop, stop}};
