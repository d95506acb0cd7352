/* SPDX-License-Identifier: 0BSD
 *
 * A made-up accelerometer that rests, walks and shakes, 8 seconds each. A real one has a FIFO.
 */
#include "sensor.h"

#include <math.h>

#define RATE 50
#define SAMPLES_EACH (8 * RATE)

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
