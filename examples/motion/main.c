/* SPDX-License-Identifier: 0BSD
 *
 * Tells the activity after every few samples of an accelerometer. The model holds the window, so
 * the firmware only hands it what is new.
 */
#include "board.h"
#include "motion.h"
#include "sensor.h"

#define AXES 3
#define HOP (MOTION_INPUT0_ELEMENTS / AXES)
/* Until the window has filled, it is partly the zeros of `motion_reset`. */
#define WINDOW 128

static const char *const activities[MOTION_OUTPUT0_ELEMENTS] = {"rest\n", "walk\n", "shake\n"};

static uint32_t arena[(MOTION_ARENA_SIZE + 3) / 4], state[(MOTION_STATE_SIZE + 3) / 4];
static const motion_context context = {arena, state};

static int best(const float *scores)
{
    int found = 0;
    for (int each = 1; each < MOTION_OUTPUT0_ELEMENTS; each++) {
        found = scores[each] > scores[found] ? each : found;
    }
    return found;
}

int main(void)
{
    int last = -1, told = -1;
    motion_reset(&context);
    for (int samples = HOP; sensor_read(motion_input0(&context), HOP); samples += HOP) {
        if (motion_run(&context) != 0) {
            return 1;
        }
        const int activity = best(motion_output0(&context));
        /* Two hops must agree. */
        if (samples >= WINDOW && activity == last && activity != told) {
            board_print(activities[activity]);
            told = activity;
        }
        last = activity;
    }
    return 0;
}
