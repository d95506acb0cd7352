/* SPDX-License-Identifier: 0BSD
 *
 * The test firmware: it holds one model, and runs it on the inputs that `cgen run` sends.
 * To port it, define the three cgen_port_ functions and call cgen_firmware_serve().
 */
#ifndef CGEN_FIRMWARE_H
#define CGEN_FIRMWARE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Wait for the next byte from the computer, and return it. */
uint8_t cgen_port_read(void);

/* Send one byte to the computer. */
void cgen_port_write(uint8_t byte);

/* A counter of clock cycles that counts up and wraps at 2^32. Return 0 if there is none.
 * On Cortex-M it is DWT->CYCCNT, which a Cortex-M7 starts only once DWT->LAR is unlocked. On
 * RISC-V it is mcycle, but the ESP32-C3 has none: with ESP-IDF, use esp_cpu_get_cycle_count(). */
uint32_t cgen_port_cycles(void);

/* Answer the computer's requests. Never returns. */
void cgen_firmware_serve(void);

/* Optional, for a fault handler: tell the computer the cause, and the instruction's address or 0. */
void cgen_firmware_fault(const char *cause, uint32_t address);

/* ---- The rest connects the firmware's own files; a port needs none of it. ---- */

/* Bytes on each side of a block that the model must leave alone. */
#define CGEN_GUARD_BYTES 64
/* Room for a block, its guards, and the shift that leaves it no more aligned than promised. */
#define CGEN_STORAGE_BYTES(size, alignment) ((size) + 2 * CGEN_GUARD_BYTES + 2 * (alignment))

typedef enum { CGEN_BLOCK_SCRATCH, CGEN_BLOCK_STATE, CGEN_BLOCK_INPUT } cgen_block_role;

typedef struct {
    uint8_t *storage;
    uint32_t size;
    uint32_t role;
} cgen_block;

/* The model's run function and its arguments, for a caller written in assembly. */
typedef struct {
    const void *arguments[3];
    void (*entry)(void);
} cgen_direct_call;

typedef struct {
    uint8_t identity[16];
    uint32_t alignment;
    uint32_t block_count;
    const cgen_block *blocks;
    void (*bind)(void);
    void (*reset)(void);
    /* `run` is the whole run, or one step of it. After each, `goes_on` gives the model any row that
     * it asks for, and tells whether to call `run` again. It may turn the status into an error. */
    void (*begin)(void);
    int (*run)(void);
    int (*goes_on)(int32_t *status);
    /* Inputs come first, then outputs. The size is 0 if there is no such tensor. */
    uint8_t *(*tensor)(uint32_t index, uint32_t *size);
    cgen_direct_call direct;
} cgen_tested_model;

extern const cgen_tested_model cgen_firmware_model;

uint8_t *cgen_firmware_block(uint32_t index);

enum { CGEN_RUN_INTERRUPTED = 1, CGEN_RUN_TRAPPING_UNALIGNED = 2 };

typedef struct {
    int32_t status;
    uint64_t count; /* cycles on a board, instructions in an emulator */
    uint32_t stack_bytes;
    uint32_t interrupts;
    uint32_t longest_step; /* in the units of `count` */
} cgen_measurement;

/* The status of a model that asks for too many or too few rows, or for one at an odd address. */
enum { CGEN_WRONG_ROWS = -100 };

/* Run the model to its end. `call` calls it once, and gives the status and the count of that. */
void cgen_firmware_run(void (*call)(uint32_t run_flags, cgen_measurement *result),
                       uint32_t run_flags, cgen_measurement *result);

/* Run the model once. With CGEN_OWN_MEASURE defined, the port supplies this function. */
void cgen_firmware_measure(uint32_t run_flags, cgen_measurement *result);

#ifdef __cplusplus
}
#endif

#endif
