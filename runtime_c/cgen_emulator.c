/* SPDX-License-Identifier: 0BSD
 *
 * The test firmware under QEMU. Frames travel over QEMU's standard input and output by
 * semihosting, which moves whole buffers; an emulated UART would wake QEMU for every byte.
 * The model runs on a stack of its own, with known values in the callee-saved registers.
 */
#include "cgen_emulator.h"

#include <string.h>

/* From Arm's semihosting specification, which RISC-V shares. */
enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT = 0x18 };
enum { MODE_READ = 0, MODE_WRITE = 4, APPLICATION_EXIT = 0x20026 };

enum { STACK_WORDS = 16384 };
#define STACK_PAINT 0xc5a3e197u
#define STACK_OVERFLOW "the model overflowed a stack of 64 KB"

typedef struct {
    uint32_t handle;
    uint32_t size;
    uint8_t bytes[4096];
} stream;

volatile uint32_t cgen_emulator_interrupts;
uint32_t cgen_emulator_registers[32];

static stream input, output;
static uint32_t input_position;
/* Of calling a function of one instruction. */
static cgen_measurement overhead;
/* The linker script puts this below all data, which an overflow then spares. */
static uint32_t stack[STACK_WORDS] __attribute__((aligned(16), section(".model_stack")));

static uint32_t semihost(uint32_t operation, uint32_t first, uint32_t second, uint32_t third)
{
    const uint32_t arguments[3] = {first, second, third};
    return (uint32_t)cgen_machine_semihost(operation, arguments);
}

static void leave(void)
{
    for (;;) {
        cgen_machine_semihost(SYS_EXIT, (const void *)APPLICATION_EXIT);
    }
}

/* SYS_WRITE and SYS_READ return the number of bytes that they did not move. */
static void flush(void)
{
    for (uint32_t left = output.size; left > 0;) {
        const uint8_t *rest = &output.bytes[output.size - left];
        left = semihost(SYS_WRITE, output.handle, (uint32_t)rest, left);
    }
    output.size = 0;
}

uint8_t cgen_port_read(void)
{
    if (input_position == input.size) {
        flush();
        input_position = 0;
        input.size = sizeof input.bytes;
        input.size -= semihost(SYS_READ, input.handle, (uint32_t)input.bytes, input.size);
        if (input.size == 0) {
            leave();
        }
    }
    return input.bytes[input_position++];
}

void cgen_port_write(uint8_t byte)
{
    if (output.size == sizeof output.bytes) {
        flush();
    }
    output.bytes[output.size++] = byte;
}

void cgen_emulator_stop(const char *cause, uint32_t address)
{
    /* Any other fault then follows from the overflow. */
    cgen_firmware_fault(stack[0] == STACK_PAINT ? cause : STACK_OVERFLOW, address);
    flush();
    leave();
}

static uint32_t register_value(uint32_t index)
{
    return index == 0 ? (uint32_t)&stack[STACK_WORDS] : 0x9e3779b9u * index;
}

static void call_checked(const cgen_direct_call *call, uint32_t run_flags, cgen_measurement *result)
{
    static char cause[48] = "the model did not preserve register ";
    for (uint32_t i = 0; cgen_machine_register_names[i]; ++i) {
        cgen_emulator_registers[i] = register_value(i);
    }
    cgen_machine_measure(call, run_flags, result);
    for (uint32_t i = 0; cgen_machine_register_names[i]; ++i) {
        if (cgen_emulator_registers[i] != register_value(i)) {
            cgen_emulator_stop(strcat(cause, cgen_machine_register_names[i]), 0);
        }
    }
}

static void call_counted(uint32_t run_flags, cgen_measurement *result)
{
    call_checked(&cgen_firmware_model.direct, run_flags, result);
    result->count -= overhead.count - 1;
}

/* The profiler watches for this, since a run may take many calls. */
__attribute__((noinline)) void cgen_emulator_end_of_run(void)
{
    __asm__ volatile("");
}

void cgen_firmware_measure(uint32_t run_flags, cgen_measurement *result)
{
    static const cgen_direct_call nothing = {{0}, cgen_machine_nothing};
    static uint32_t painted_words;
    call_checked(&nothing, 0, &overhead);

    while (painted_words < STACK_WORDS) {
        stack[painted_words++] = STACK_PAINT;
    }
    cgen_emulator_interrupts = 0;
    cgen_firmware_run(call_counted, run_flags, result);
    cgen_emulator_end_of_run();
    result->interrupts = cgen_emulator_interrupts;

    painted_words = 0;
    while (painted_words < STACK_WORDS && stack[painted_words] == STACK_PAINT) {
        ++painted_words;
    }
    if (painted_words == 0) {
        cgen_emulator_stop(STACK_OVERFLOW, 0);
    }
    result->stack_bytes = 4 * (STACK_WORDS - painted_words);
}

/* The profiler's layer hooks call this. The address that it stores to tells which hook it was. */
void cgen_emulator_mark(volatile uint8_t *mark)
{
    *mark = 0;
}

int main(void)
{
    stack[0] = STACK_PAINT;
    input.handle = semihost(SYS_OPEN, (uint32_t)":tt", MODE_READ, 3);
    output.handle = semihost(SYS_OPEN, (uint32_t)":tt", MODE_WRITE, 3);
    cgen_firmware_serve();
    return 0;
}
