/* SPDX-License-Identifier: 0BSD
 *
 * A made-up camera, which holds each row back until it is asked for, as one with a FIFO does. The
 * timer's interrupt stands in for the DMA transfer of a row, and for the interrupt at its end.
 */
#include "camera.h"

#include <stddef.h>
#include <string.h>

#include "board.h"
#include "pictures.h"

#define CYCLES_PER_ROW 5000

static int8_t *volatile wanted_at;

static void on_row(void)
{
    static size_t shown;
    if (wanted_at) {
        memcpy(wanted_at, &pictures[shown], CAMERA_WIDTH);
        shown = (shown + CAMERA_WIDTH) % sizeof pictures;
        wanted_at = NULL;
    }
}

void camera_start(void)
{
    board_interrupt_every(CYCLES_PER_ROW, on_row);
}

void camera_read_row(int8_t *destination)
{
    wanted_at = destination;
}

int camera_is_reading(void)
{
    return wanted_at != NULL;
}
