// Elementwise operations on dense rows. As in simd.h, `out` may be the same array as an input.
#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace pteron::kernels::simd {

// Truth is 1 and 0 in a result, and any number but 0 in an operand. The numbers are stored in
// files.
enum class ElementOp : uint8_t {
  // Of two operands, for integers too.
  kAdd = 0,
  kSub = 1,
  kMul = 2,
  kMaximum = 3,  // NaN if either is
  kMinimum = 4,
  kEqual = 5,
  kUnequal = 6,
  kLess = 7,
  kAtMost = 8,
  kGreater = 9,
  kAtLeast = 10,
  kAnd = 11,
  kOr = 12,
  // Of three, for integers too.
  kChoose = 13,  // a ? b : c
  // The rest is for floats: of two operands, and then of one.
  kDiv = 14,
  kCopy = 15,
  kNot = 16,
  kNeg = 17,
  kAbs = 18,
  kReciprocal = 19,
  kSqrt = 20,
  kRsqrt = 21,
  kRound = 22,  // to even
  kFloor = 23,
  kCeil = 24,
  kTrunc = 25,
  kExp = 26,
  kExpm1 = 27,
  kErf = 28,
  kLog = 29,
  kLog1p = 30,
  kLog2 = 31,
  kLog10 = 32,
  kSin = 33,
  kCos = 34,
  kAtan = 35,
  kAsin = 36,
  kAcos = 37,
  // Of two again.
  kLeak = 38,  // a < 0 ? a * b : a
  kPow = 39,
};
inline constexpr ElementOp kLastElementOp = ElementOp::kPow;

constexpr bool TakesIntegers(ElementOp op) { return op <= ElementOp::kChoose; }
constexpr int OperandCount(ElementOp op) {
  if (op == ElementOp::kChoose) return 3;
  return op <= ElementOp::kDiv || op >= ElementOp::kLeak ? 2 : 1;
}

void MapFloats(ElementOp op, const float* const* in, float* out, int64_t count);
// Arithmetic wraps.
void MapIntegers(ElementOp op, const int64_t* const* in, int64_t* out, int64_t count);

inline void Unary(ElementOp op, const float* in, float* out, int64_t count) {
  MapFloats(op, &in, out, count);
}
inline void Binary(ElementOp op, const float* a, const float* b, float* out, int64_t count) {
  const float* const in[] = {a, b};
  MapFloats(op, in, out, count);
}

// As CastElements, but for the payload of a NaN, and with vectors for the common types.
void Cast(DType from, const void* source, DType to, void* target, int64_t count);

}  // namespace pteron::kernels::simd
