/* SPDX-License-Identifier: 0BSD */
#ifndef SENSOR_H
#define SENSOR_H

/* Writes the next samples, each as x, y and z in g. Returns 0 when the recording is over. */
int sensor_read(float *samples, int count);

#endif
