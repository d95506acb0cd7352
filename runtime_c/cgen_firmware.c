/* SPDX-License-Identifier: 0BSD
 *
 * The test firmware's protocol loop.
 *
 * A frame is FLAG, sequence (8 bytes), kind, payload, CRC-32 of those, FLAG. Numbers are
 * little-endian. A damaged frame is dropped in silence, and the next FLAG starts afresh. The
 * computer repeats a request until it is answered, so every request must be safe to repeat.
 * A copy may arrive after later requests, so only the latest request and its successor are served.
 */
#include "cgen_firmware.h"

#include <string.h>

/* The most tensor bytes in one frame. */
#ifndef CGEN_CHUNK_BYTES
#define CGEN_CHUNK_BYTES 128
#endif

enum { PROTOCOL_VERSION = 3 };
enum { FLAG = 0x7e, ESCAPE = 0x7d, ESCAPE_MASK = 0x20 };
enum { SEQUENCE_BYTES = 8, HEADER_BYTES = 9, ARGUMENT_BYTES = 8, CRC_BYTES = 4 };
enum { HELLO = 1, RESET, POISON, WRITE, RUN, READ };
enum { DONE = 0x80, REFUSED, OUT_OF_TURN, FAULT };
enum { INTACT, WROTE_BEFORE, WROTE_AFTER, CHANGED_INPUT };

static const cgen_tested_model *const model = &cgen_firmware_model;
static uint8_t request[HEADER_BYTES + ARGUMENT_BYTES + CGEN_CHUNK_BYTES + CRC_BYTES];
static uint32_t reply_crc;
/* Of the latest request that was served. */
static uint64_t last_sequence;

/* ---- Frames ---- */

/* Continue zlib's CRC-32, which starts at 0. */
static uint32_t crc32(uint32_t crc, const uint8_t *bytes, size_t size)
{
    static const uint32_t of_nibble[16] = {
        0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4,
        0x4db26158, 0x5005713c, 0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
        0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c,
    };
    crc = ~crc;
    for (size_t i = 0; i < size; ++i) {
        crc ^= bytes[i];
        crc = (crc >> 4) ^ of_nibble[crc & 15];
        crc = (crc >> 4) ^ of_nibble[crc & 15];
    }
    return ~crc;
}

static uint32_t word_at(const uint8_t *bytes)
{
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static uint64_t sequence_at(const uint8_t *bytes)
{
    return word_at(bytes) | (uint64_t)word_at(bytes + 4) << 32;
}

/* Wait for a sound frame, and return the size of its payload. */
static size_t receive(void)
{
    for (;;) {
        size_t size = 0;
        uint8_t mask = 0;
        for (uint8_t byte = cgen_port_read(); byte != FLAG; byte = cgen_port_read()) {
            if (byte == ESCAPE) {
                mask = ESCAPE_MASK;
                continue;
            }
            if (size < sizeof request) {
                request[size++] = (uint8_t)(byte ^ mask);
            }
            mask = 0;
        }
        if (size >= HEADER_BYTES + CRC_BYTES) {
            size -= CRC_BYTES;
            if (crc32(0, request, size) == word_at(request + size)) {
                return size - HEADER_BYTES;
            }
        }
    }
}

static void send(const uint8_t *bytes, size_t size)
{
    reply_crc = crc32(reply_crc, bytes, size);
    for (size_t i = 0; i < size; ++i) {
        uint8_t byte = bytes[i];
        /* A console or a stream in text mode would alter line ends and Ctrl-Z. */
        if (byte == FLAG || byte == ESCAPE || byte == '\n' || byte == '\r' || byte == 0x1a) {
            cgen_port_write(ESCAPE);
            byte ^= ESCAPE_MASK;
        }
        cgen_port_write(byte);
    }
}

static void send_word(uint32_t word)
{
    const uint8_t bytes[4] = {
        (uint8_t)word, (uint8_t)(word >> 8), (uint8_t)(word >> 16), (uint8_t)(word >> 24),
    };
    send(bytes, sizeof bytes);
}

static void send_long(uint64_t number)
{
    send_word((uint32_t)number);
    send_word((uint32_t)(number >> 32));
}

static void begin_reply(uint8_t kind)
{
    cgen_port_write(FLAG);
    reply_crc = 0;
    send(request, SEQUENCE_BYTES);
    send(&kind, 1);
}

static void end_reply(void)
{
    send_word(reply_crc);
    cgen_port_write(FLAG);
}

void cgen_firmware_fault(const char *cause, uint32_t address)
{
    begin_reply(FAULT);
    send_word(address);
    send((const uint8_t *)cause, strlen(cause));
    end_reply();
}

/* ---- The model's memory ---- */

uint8_t *cgen_firmware_block(uint32_t index)
{
    uint8_t *earliest = model->blocks[index].storage + CGEN_GUARD_BYTES;
    return earliest + ((model->alignment - (uintptr_t)earliest) & (2 * model->alignment - 1));
}

static uint8_t guard_byte(uint32_t position)
{
    return (uint8_t)(0xa5 + 29 * position);
}

static void fill_with_noise(uint8_t *bytes, uint32_t size)
{
    static uint32_t seed;
    uint32_t noise = seed;
    for (uint32_t i = 0; i < size; ++i) {
        noise = noise * 1664525u + 1013904223u;
        bytes[i] = (uint8_t)(noise >> 24);
    }
    seed = noise;
}

/* Fill the state, or else all other blocks, with noise between fresh guards. */
static void poison(int state)
{
    for (uint32_t index = 0; index < model->block_count; ++index) {
        const cgen_block *block = &model->blocks[index];
        uint8_t *start = cgen_firmware_block(index);
        if ((block->role == CGEN_BLOCK_STATE) != state) {
            continue;
        }
        fill_with_noise(start, block->size);
        for (uint32_t i = 0; i < CGEN_GUARD_BYTES; ++i) {
            (start - CGEN_GUARD_BYTES)[i] = start[block->size + i] = guard_byte(i);
        }
    }
}

static uint32_t guard_damage(uint32_t index)
{
    const uint8_t *start = cgen_firmware_block(index);
    for (uint32_t i = 0; i < CGEN_GUARD_BYTES; ++i) {
        if ((start - CGEN_GUARD_BYTES)[i] != guard_byte(i)) {
            return WROTE_BEFORE;
        }
        if (start[model->blocks[index].size + i] != guard_byte(i)) {
            return WROTE_AFTER;
        }
    }
    return INTACT;
}

static uint32_t crc_of_inputs(void)
{
    uint32_t crc = 0;
    for (uint32_t index = 0; index < model->block_count; ++index) {
        if (model->blocks[index].role == CGEN_BLOCK_INPUT) {
            crc = crc32(crc, cgen_firmware_block(index), model->blocks[index].size);
        }
    }
    return crc;
}

/* Null unless all the bytes lie within the tensor. */
static uint8_t *tensor_bytes(uint32_t index, uint32_t offset, size_t count)
{
    uint32_t size = 0;
    uint8_t *start = model->tensor(index, &size);
    return offset < size && count <= size - offset ? start + offset : NULL;
}

/* ---- Requests ---- */

void cgen_firmware_run(void (*call)(uint32_t run_flags, cgen_measurement *result),
                       uint32_t run_flags, cgen_measurement *result)
{
    uint64_t total = 0;
    result->longest_step = 0;
    model->begin();
    do {
        call(run_flags, result);
        total += result->count;
        if (result->count > result->longest_step) {
            result->longest_step = (uint32_t)result->count;
        }
    } while (model->goes_on(&result->status));
    result->count = total;
}

#ifndef CGEN_OWN_MEASURE
static void call_timed(uint32_t run_flags, cgen_measurement *result)
{
    const uint32_t start = cgen_port_cycles();
    result->status = model->run();
    result->count = (uint32_t)(cgen_port_cycles() - start);
    (void)run_flags;
}

void cgen_firmware_measure(uint32_t run_flags, cgen_measurement *result)
{
    cgen_firmware_run(call_timed, run_flags, result);
}
#endif

/* A repeated request gets the same answer again, since a second run would advance the state. */
static void answer_run(uint32_t run_flags, int repeated)
{
    static cgen_measurement result;
    static uint32_t damage, damaged_block;
    if (!repeated) {
        const uint32_t inputs = crc_of_inputs();
        cgen_firmware_measure(run_flags, &result);
        damage = inputs == crc_of_inputs() ? INTACT : CHANGED_INPUT;
        for (uint32_t index = 0; index < model->block_count && damage == INTACT; ++index) {
            damage = guard_damage(index);
            damaged_block = index;
        }
    }
    begin_reply(DONE);
    send_word((uint32_t)result.status);
    send_long(result.count);
    send_word(result.stack_bytes);
    send_word(result.interrupts);
    send_word(damage);
    send_word(damaged_block);
    send_word(result.longest_step);
}

/* A greeting starts a new count only if it names the present one, which a late copy cannot. */
static void answer_hello(uint64_t sequence, size_t size)
{
    if (size == SEQUENCE_BYTES && sequence_at(request + HEADER_BYTES) == last_sequence) {
        last_sequence = sequence;
    }
    begin_reply(DONE);
    send_word(PROTOCOL_VERSION);
    send_word(CGEN_CHUNK_BYTES);
    send(model->identity, sizeof model->identity);
    send_long(last_sequence);
}

/* Carry out the request, and send all of the reply but its end. */
static void answer(uint8_t kind, size_t size, int repeated)
{
    const uint8_t *payload = request + HEADER_BYTES;
    uint8_t *bytes;
    if (kind == RESET) {
        poison(1);
        model->reset();
        begin_reply(DONE);
    } else if (kind == POISON) {
        poison(0);
        begin_reply(DONE);
    } else if (kind == WRITE && size >= ARGUMENT_BYTES) {
        bytes = tensor_bytes(word_at(payload), word_at(payload + 4), size - ARGUMENT_BYTES);
        if (bytes) {
            memcpy(bytes, payload + ARGUMENT_BYTES, size - ARGUMENT_BYTES);
        }
        begin_reply(bytes ? DONE : REFUSED);
    } else if (kind == RUN && size == 4) {
        answer_run(word_at(payload), repeated);
    } else if (kind == READ && size == 12) {
        bytes = tensor_bytes(word_at(payload), word_at(payload + 4), word_at(payload + 8));
        begin_reply(bytes ? DONE : REFUSED);
        send(bytes, bytes ? word_at(payload + 8) : 0);
    } else {
        begin_reply(REFUSED);
    }
}

void cgen_firmware_serve(void)
{
    model->bind();
    for (;;) {
        const size_t size = receive();
        const uint64_t sequence = sequence_at(request);
        const uint8_t kind = request[SEQUENCE_BYTES];
        const int repeated = sequence == last_sequence;
        if (kind == HELLO) {
            answer_hello(sequence, size);
        } else if (repeated || sequence == last_sequence + 1) {
            last_sequence = sequence;
            answer(kind, size, repeated);
        } else {
            begin_reply(OUT_OF_TURN);
        }
        end_reply();
    }
}
