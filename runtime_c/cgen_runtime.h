/* SPDX-License-Identifier: 0BSD
 *
 * Arithmetic that is defined for every operand. Integers wrap, a zero divisor gives 0, and a shift
 * by a count outside the type's width shifts every bit out. It relies on what every compiler for a
 * two's complement machine does: conversion to a signed type wraps, and >> keeps the sign.
 */

#include <limits.h>
#include <stdint.h>

/* Narrow values are computed with as int. */
#if INT_MAX < INT32_MAX
#error "This code needs a compiler whose int has 32 bits."
#endif

/* GCC 12.2 gets constant Helium lane masks wrong when it vectorizes a loop with a condition.
 * Later releases are untried, so they do not get to vectorize either. */
#if defined(__ARM_FEATURE_MVE) && defined(__GNUC__) && __GNUC__ >= 12
#pragma GCC optimize("no-tree-loop-vectorize", "no-tree-slp-vectorize")
#endif

/* Tensors of different types share one arena, so they are reached through types that may alias. */
#if defined(__GNUC__)
#define CGEN_MAY_ALIAS __attribute__((__may_alias__))
#else
#define CGEN_MAY_ALIAS
#endif

typedef int16_t CGEN_MAY_ALIAS cgen_i16;

typedef uint16_t CGEN_MAY_ALIAS cgen_u16;

typedef int32_t CGEN_MAY_ALIAS cgen_i32;

typedef uint32_t CGEN_MAY_ALIAS cgen_u32;

typedef int64_t CGEN_MAY_ALIAS cgen_i64;

typedef uint64_t CGEN_MAY_ALIAS cgen_u64;

typedef float CGEN_MAY_ALIAS cgen_f32;

typedef double CGEN_MAY_ALIAS cgen_f64;

static inline int32_t cgen_add_i32(int32_t a, int32_t b)
{
    return (int32_t)((uint32_t)a + (uint32_t)b);
}

static inline int32_t cgen_sub_i32(int32_t a, int32_t b)
{
    return (int32_t)((uint32_t)a - (uint32_t)b);
}

static inline int32_t cgen_mul_i32(int32_t a, int32_t b)
{
    return (int32_t)((uint32_t)a * (uint32_t)b);
}

static inline int32_t cgen_abs_i32(int32_t a)
{
    return a < 0 ? cgen_sub_i32(0, a) : a;
}

static inline int32_t cgen_div_i32(int32_t a, int32_t b)
{
    return b == 0 || b == -1 ? cgen_mul_i32(a, b) : a / b;
}

static inline int32_t cgen_mod_i32(int32_t a, int32_t b)
{
    return b == 0 || b == -1 ? 0 : a % b;
}

static inline int32_t cgen_floordiv_i32(int32_t a, int32_t b)
{
    const int32_t rest = cgen_mod_i32(a, b);
    return cgen_div_i32(a, b) - (rest != 0 && (rest ^ b) < 0);
}

static inline int32_t cgen_floormod_i32(int32_t a, int32_t b)
{
    const int32_t rest = cgen_mod_i32(a, b);
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

static inline uint32_t cgen_div_u32(uint32_t a, uint32_t b)
{
    return b == 0 ? 0 : a / b;
}

static inline uint32_t cgen_mod_u32(uint32_t a, uint32_t b)
{
    return b == 0 ? 0 : a % b;
}

static inline int32_t cgen_shl_i32(int32_t a, int32_t b)
{
    return (uint32_t)b < 32 ? (int32_t)((uint32_t)a << b) : 0;
}

static inline int32_t cgen_shr_i32(int32_t a, int32_t b)
{
    return a >> ((uint32_t)b < 32 ? b : 31);
}

static inline uint32_t cgen_shl_u32(uint32_t a, uint32_t b)
{
    return b < 32 ? a << b : 0;
}

static inline uint32_t cgen_shr_u32(uint32_t a, uint32_t b)
{
    return b < 32 ? a >> b : 0;
}

static inline int32_t cgen_min_i32(int32_t a, int32_t b)
{
    return b < a ? b : a;
}

static inline int32_t cgen_max_i32(int32_t a, int32_t b)
{
    return b > a ? b : a;
}

static inline uint32_t cgen_min_u32(uint32_t a, uint32_t b)
{
    return b < a ? b : a;
}

static inline uint32_t cgen_max_u32(uint32_t a, uint32_t b)
{
    return b > a ? b : a;
}

static inline int64_t cgen_add_i64(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t cgen_sub_i64(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static inline int64_t cgen_mul_i64(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static inline int64_t cgen_abs_i64(int64_t a)
{
    return a < 0 ? cgen_sub_i64(0, a) : a;
}

static inline int64_t cgen_div_i64(int64_t a, int64_t b)
{
    return b == 0 || b == -1 ? cgen_mul_i64(a, b) : a / b;
}

static inline int64_t cgen_mod_i64(int64_t a, int64_t b)
{
    return b == 0 || b == -1 ? 0 : a % b;
}

static inline int64_t cgen_floordiv_i64(int64_t a, int64_t b)
{
    const int64_t rest = cgen_mod_i64(a, b);
    return cgen_div_i64(a, b) - (rest != 0 && (rest ^ b) < 0);
}

static inline int64_t cgen_floormod_i64(int64_t a, int64_t b)
{
    const int64_t rest = cgen_mod_i64(a, b);
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

static inline uint64_t cgen_div_u64(uint64_t a, uint64_t b)
{
    return b == 0 ? 0 : a / b;
}

static inline uint64_t cgen_mod_u64(uint64_t a, uint64_t b)
{
    return b == 0 ? 0 : a % b;
}

static inline int64_t cgen_shl_i64(int64_t a, int64_t b)
{
    return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0;
}

static inline int64_t cgen_shr_i64(int64_t a, int64_t b)
{
    return a >> ((uint64_t)b < 64 ? b : 63);
}

static inline uint64_t cgen_shl_u64(uint64_t a, uint64_t b)
{
    return b < 64 ? a << b : 0;
}

static inline uint64_t cgen_shr_u64(uint64_t a, uint64_t b)
{
    return b < 64 ? a >> b : 0;
}

static inline int64_t cgen_min_i64(int64_t a, int64_t b)
{
    return b < a ? b : a;
}

static inline int64_t cgen_max_i64(int64_t a, int64_t b)
{
    return b > a ? b : a;
}

static inline uint64_t cgen_min_u64(uint64_t a, uint64_t b)
{
    return b < a ? b : a;
}

static inline uint64_t cgen_max_u64(uint64_t a, uint64_t b)
{
    return b > a ? b : a;
}

static inline int32_t cgen_clz_u32(uint32_t a)
{
    int32_t zeros = 32;
    for (int32_t step = 16; step > 0; step >>= 1) {
        if (a >> step) {
            a >>= step;
            zeros -= step;
        }
    }
    return zeros - (int32_t)a;
}

static inline int32_t cgen_clz_u64(uint64_t a)
{
    return a >> 32 ? cgen_clz_u32((uint32_t)(a >> 32)) : 32 + cgen_clz_u32((uint32_t)a);
}

static inline int32_t cgen_popcount_u32(uint32_t a)
{
    a -= (a >> 1) & 0x55555555u;
    a = (a & 0x33333333u) + ((a >> 2) & 0x33333333u);
    return (int32_t)((((a + (a >> 4)) & 0x0f0f0f0fu) * 0x01010101u) >> 24);
}

static inline int32_t cgen_popcount_u64(uint64_t a)
{
    return cgen_popcount_u32((uint32_t)(a >> 32)) + cgen_popcount_u32((uint32_t)a);
}

/* A NaN in either operand is the result. */
static inline float cgen_min_f32(float a, float b)
{
    return b < a || b != b ? b : a;
}

/* A NaN in either operand is the result. */
static inline float cgen_max_f32(float a, float b)
{
    return b > a || b != b ? b : a;
}

static inline uint32_t cgen_f32_bits(float a)
{
    const union { float value; uint32_t bits; } both = {a};
    return both.bits;
}

static inline float cgen_f32_from_bits(uint32_t a)
{
    const union { uint32_t bits; float value; } both = {a};
    return both.value;
}

/* e^a is 2^n e^r for a whole n and a small r. This and the next two are minimax polynomials. */
static inline float cgen_exp_f32(float a)
{
    const uint32_t bits = cgen_f32_bits(a);
    if ((bits & 0x7fffffffu) > 0x42d00000u) { /* Beyond 104, or a NaN. */
        return bits - 0x80000000u <= 0x7f800000u ? 0.0f : a * 0x1p127f;
    }
    const float shifted = a * 1.442695f + 0x1.8p23f; /* Its lowest bits are n. */
    const float n = shifted - 0x1.8p23f;
    const float r = (a - n * 0.693359375f) + n * 2.1219444e-4f;
    const float square = r * r;
    const float rest = (0.008312573f * r + 0.041890386f) * square + (0.16667114f * r + 0.4999923f);
    const float power = rest * square + r + 1.0f;
    /* 2^n may be no float, but its two halves are. */
    const uint32_t half = cgen_f32_bits(shifted) >> 1 << 23;
    const uint32_t other = (cgen_f32_bits(shifted) << 23) - half;
    return cgen_f32_from_bits(cgen_f32_bits(power) + half) * cgen_f32_from_bits(other + 0x3f800000u);
}

static inline float cgen_tanh_f32(float a)
{
    const uint32_t size = cgen_f32_bits(a) & 0x7fffffffu;
    if (size < 0x3f200000u) { /* Below 0.625. */
        const float s = a * a;
        return a * (1.0f + s * (((0.015194629f * s - 0.051947426f) * s + 0.13308166f) * s - 0.33332342f));
    }
    const float result = 1.0f - 2.0f / (1.0f + cgen_exp_f32(2.0f * cgen_f32_from_bits(size)));
    return cgen_f32_from_bits(cgen_f32_bits(result) | (cgen_f32_bits(a) - size));
}

static inline float cgen_erf_f32(float a)
{
    const uint32_t size = cgen_f32_bits(a) & 0x7fffffffu;
    if (size < 0x3f800000u || size > 0x7f800000u) { /* Below 1, or a NaN. */
        const float s = a * a;
        const float high = (-0.00056312175f * s + 0.0049175057f) * s - 0.026711276f;
        return a * (((high * s + 0.11280179f) * s - 0.37612325f) * s + 1.1283791f);
    }
    /* The eighth root of 1 - erf is nearly a polynomial. From 4 on, the result rounds to 1. */
    const float t = cgen_f32_from_bits(size < 0x40800000u ? size : 0x40800000u) - 1.0f;
    const float high = ((0.00014984206f * t - 0.0015706026f) * t + 0.0028248932f) * t + 0.018629609f;
    const float root = ((high * t - 0.04044143f) * t - 0.26178005f) * t + 0.7935802f;
    const float square = root * root;
    const float fourth = square * square;
    return cgen_f32_from_bits(cgen_f32_bits(1.0f - fourth * fourth) | (cgen_f32_bits(a) - size));
}

/* Saturates, and gives 0 for a NaN. */
static inline int32_t cgen_f32_to_i32(float a)
{
    if (a >= -0x1p31f && a < 0x1p31f) {
        return (int32_t)a;
    }
    return a > 0 ? INT32_MAX : a < 0 ? INT32_MIN : 0;
}

/* Saturates, and gives 0 for a NaN. */
static inline uint32_t cgen_f32_to_u32(float a)
{
    return a >= 0x1p32f ? UINT32_MAX : a > 0 ? (uint32_t)a : 0;
}

/* Saturates, and gives 0 for a NaN. By halves, since libgcc would link wider floats for it. */
static inline uint64_t cgen_f32_to_u64(float a)
{
    if (!(a > 0 && a < 0x1p64f)) {
        return a > 0 ? UINT64_MAX : 0;
    }
    const uint32_t high = (uint32_t)(a * 0x1p-32f);
    return (uint64_t)high << 32 | (uint32_t)(a - (float)high * 0x1p32f);
}

/* Saturates, and gives 0 for a NaN. */
static inline int64_t cgen_f32_to_i64(float a)
{
    const uint64_t magnitude = cgen_f32_to_u64(a < 0 ? -a : a);
    if (magnitude > INT64_MAX) {
        return a < 0 ? INT64_MIN : INT64_MAX;
    }
    return a < 0 ? -(int64_t)magnitude : (int64_t)magnitude;
}

/* A NaN in either operand is the result. */
static inline double cgen_min_f64(double a, double b)
{
    return b < a || b != b ? b : a;
}

/* A NaN in either operand is the result. */
static inline double cgen_max_f64(double a, double b)
{
    return b > a || b != b ? b : a;
}

static inline uint64_t cgen_f64_bits(double a)
{
    const union { double value; uint64_t bits; } both = {a};
    return both.bits;
}

static inline double cgen_f64_from_bits(uint64_t a)
{
    const union { uint64_t bits; double value; } both = {a};
    return both.value;
}

/* Saturates, and gives 0 for a NaN. */
static inline int32_t cgen_f64_to_i32(double a)
{
    if (a >= -0x1p31 && a < 0x1p31) {
        return (int32_t)a;
    }
    return a > 0 ? INT32_MAX : a < 0 ? INT32_MIN : 0;
}

/* Saturates, and gives 0 for a NaN. */
static inline uint32_t cgen_f64_to_u32(double a)
{
    return a >= 0x1p32 ? UINT32_MAX : a > 0 ? (uint32_t)a : 0;
}

/* Saturates, and gives 0 for a NaN. */
static inline uint64_t cgen_f64_to_u64(double a)
{
    return a >= 0x1p64 ? UINT64_MAX : a > 0 ? (uint64_t)a : 0;
}

/* Saturates, and gives 0 for a NaN. */
static inline int64_t cgen_f64_to_i64(double a)
{
    const uint64_t magnitude = cgen_f64_to_u64(a < 0 ? -a : a);
    if (magnitude > INT64_MAX) {
        return a < 0 ? INT64_MIN : INT64_MAX;
    }
    return a < 0 ? -(int64_t)magnitude : (int64_t)magnitude;
}

/* Rounds to nearest, without the wider floats that libgcc would link for it. */
static inline float cgen_u64_to_f32(uint64_t a)
{
    float scale = 1.0f;
    for (; a >> 32; scale *= 16.0f) {
        a = a >> 4 | ((a & 15) != 0); /* The lowest bit remembers whether anything was lost. */
    }
    return (float)(uint32_t)a * scale;
}

static inline float cgen_i64_to_f32(int64_t a)
{
    return a < 0 ? -cgen_u64_to_f32(0 - (uint64_t)a) : cgen_u64_to_f32((uint64_t)a);
}

/* A float16 is stored as its bits, and computed with as a float. */
static inline float cgen_f16_from_bits(uint16_t a)
{
    const uint32_t sign = (uint32_t)(a & 0x8000u) << 16;
    const uint32_t rest = a & 0x7fffu;
    if (rest < 0x0400u) { /* Zero or subnormal. */
        return cgen_f32_from_bits(sign | cgen_f32_bits((float)rest * 0x1p-24f));
    }
    return cgen_f32_from_bits(sign | ((rest << 13) + (rest < 0x7c00u ? 0x38000000u : 0x70000000u)));
}

/* Rounds to nearest, ties to even. */
static inline uint16_t cgen_f16_bits(float a)
{
    const uint32_t sign = (cgen_f32_bits(a) >> 16) & 0x8000u;
    const uint32_t rest = cgen_f32_bits(a) & 0x7fffffffu;
    if (rest > 0x7f800000u) { /* A NaN keeps the bits that fit, and stays a NaN. */
        const uint32_t payload = (rest >> 13) & 0x03ffu;
        return (uint16_t)(sign | 0x7c00u | (payload ? payload : 1u));
    }
    if (rest >= 0x47800000u) { /* Too large, or infinite. */
        return (uint16_t)(sign | 0x7c00u);
    }
    if (rest < 0x38800000u) { /* Subnormal: the addition rounds to multiples of 2^-24. */
        return (uint16_t)(sign | (cgen_f32_bits(cgen_f32_from_bits(rest) + 0.5f) - 0x3f000000u));
    }
    return (uint16_t)(sign | (rest - 0x38000000u + 0x0fffu + ((rest >> 13) & 1)) >> 13);
}

static inline float cgen_f32_to_f16(float a)
{
    return cgen_f16_from_bits(cgen_f16_bits(a));
}

/* The step through float rounds to odd, so that the result is rounded only once. */
static inline float cgen_f64_to_f16(double a)
{
    const float nearest = (float)a;
    uint32_t bits = cgen_f32_bits(nearest);
    if ((double)nearest < a || (double)nearest > a) {
        bits = (bits - (uint32_t)(((double)nearest > a) == (a > 0))) | 1;
    }
    return cgen_f32_to_f16(cgen_f32_from_bits(bits));
}
