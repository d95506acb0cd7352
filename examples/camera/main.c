/* SPDX-License-Identifier: 0BSD
 *
 * Reads the digits that a camera shows. Each row goes straight to where the model wants it, so no
 * picture is ever whole in RAM, and the main loop never waits for the camera or the model.
 */
#include "board.h"
#include "camera.h"
#include "digits.h"

#if DIGITS_INPUT0_ROW_BYTES != CAMERA_WIDTH
#error "The model is for another camera."
#endif

static uint32_t arena[(DIGITS_ARENA_SIZE + 3) / 4];
static const digits_context context = {arena, NULL};

static void print_best(const int8_t *scores)
{
    int best = 0;
    for (int each = 1; each < DIGITS_OUTPUT0_ELEMENTS; each++) {
        best = scores[each] > scores[best] ? each : best;
    }
    const char line[] = {(char)('0' + best), '\n', '\0'};
    board_print(line);
}

int main(void)
{
    camera_start();
    digits_begin(&context);
    for (int pictures = 0; pictures < CAMERA_PICTURES;) {
        /* Other work goes here. It waits for no more than DIGITS_STEP_INSTRUCTIONS. */
        if (camera_is_reading()) {
            continue;
        }
        const int status = digits_step(&context);
        if (status == DIGITS_NEEDS_ROW) {
            camera_read_row(digits_next_row(&context));
        } else if (status == DIGITS_DONE) {
            print_best(digits_output0(&context));
            pictures++;
            digits_begin(&context);
        } else if (status != DIGITS_BUSY) {
            return 1;
        }
    }
    return 0;
}
