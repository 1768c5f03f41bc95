// Include before any Highway header. Every target costs build time and binary size, so x86 has
// AVX-512, AVX2, SSE4 and the baseline, Arm has NEON, and WebAssembly its 128 bits: register tiles
// need vectors of a known size.
#pragma once

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                                            \
  (~(HWY_AVX3 | HWY_AVX2 | PTERON_SSE4 | HWY_NEON | HWY_WASM | PTERON_EXTRA_BASELINES | \
     HWY_EMU128 | HWY_SCALAR))
#endif

// The sanitizers see the same code in the baseline, which has four lanes with Clang.
#ifdef PTERON_SANITIZED
#define PTERON_SSE4 0
#else
#define PTERON_SSE4 HWY_SSE4
#endif

// NEON is Arm's baseline. Highway's own look at the CPU would miss it on some, and print a warning.
#if (defined(__aarch64__) || defined(__arm__)) && !defined(HWY_COMPILE_ONLY_STATIC)
#define HWY_COMPILE_ONLY_STATIC
#endif

#include <hwy/base.h>

// Highway 1.0.4 split the Arm baseline off and gave x86 one of its own.
#if __has_include(<hwy/timer.h>)
#define PTERON_EXTRA_BASELINES (HWY_NEON_WITHOUT_AES | HWY_SSE2)
#else
#define PTERON_EXTRA_BASELINES 0
#endif

// Register tiles must become straight code, by unrolling and inlining. With a sanitizer's checks in
// each copy, they would take minutes to compile.
#ifdef PTERON_SANITIZED
#define PTERON_UNROLL
#undef HWY_INLINE
#define HWY_INLINE inline
#undef HWY_FLATTEN
#define HWY_FLATTEN
#define PTERON_INLINED HWY_ATTR
#else
#define PTERON_UNROLL _Pragma("GCC unroll 32")
#define PTERON_INLINED HWY_ATTR __attribute__((always_inline))  // for lambdas
#endif
