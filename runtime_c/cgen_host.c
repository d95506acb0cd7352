/* SPDX-License-Identifier: 0BSD
 *
 * The test firmware as a program on the host. It talks over its standard input and output.
 */
#include "cgen_firmware.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef CGEN_SANITIZED
#include <sanitizer/asan_interface.h>

/* Guard bytes show only writes. While they are poisoned, AddressSanitizer catches reads too. */
static void mark_guards(void (*mark)(const volatile void *, size_t))
{
    for (uint32_t index = 0; index < cgen_firmware_model.block_count; ++index) {
        const uint8_t *start = cgen_firmware_block(index);
        mark(start - CGEN_GUARD_BYTES, CGEN_GUARD_BYTES);
        mark(start + cgen_firmware_model.blocks[index].size, CGEN_GUARD_BYTES);
    }
}
#else
#define mark_guards(mark) ((void)0)
#endif

static int reply_waiting;

uint8_t cgen_port_read(void)
{
    int byte;
    if (reply_waiting) {
        fflush(stdout);
        reply_waiting = 0;
    }
    byte = getchar();
    if (byte == EOF) {
        _Exit(0);
    }
    return (uint8_t)byte;
}

void cgen_port_write(uint8_t byte)
{
    putchar(byte);
    reply_waiting = 1;
}

static void call_uncounted(uint32_t run_flags, cgen_measurement *result)
{
    (void)run_flags;
    result->status = cgen_firmware_model.run();
}

void cgen_firmware_measure(uint32_t run_flags, cgen_measurement *result)
{
    mark_guards(__asan_poison_memory_region);
    cgen_firmware_run(call_uncounted, run_flags, result);
    mark_guards(__asan_unpoison_memory_region);
}

int main(void)
{
    cgen_firmware_serve();
    return 0;
}
