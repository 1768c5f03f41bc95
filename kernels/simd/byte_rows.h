// Inner loops over 8-bit activations, on the terms of simd.h. No result may overlap an input.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/simd/elements.h"
#include "kernels/simd/simd.h"

namespace pteron::kernels::simd {

// The byte q stands for (q - zero_point) * scale. The scale may be any float, even NaN.
struct ByteGrid {
  float scale = 1;
  int32_t zero_point = 0;  // from 0 to 255
};

struct ByteRange {
  int32_t low = 0;
  int32_t high = 255;
};

// in / scale, rounded to even, plus the zero point, held to the range. NaN gives the lowest.
void QuantizeRow(const float* in, ByteGrid grid, ByteRange range, uint8_t* out, int64_t count);
void DequantizeRow(const uint8_t* in, ByteGrid grid, float* out, int64_t count);

// The bytes that are left after an activation, if that is a clamp, and otherwise all.
ByteRange RangeAfter(Activation activation, ByteGrid grid);

// Of some values and zero.
struct Extremes {
  void Include(const Extremes& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
    is_finite &= other.is_finite;
  }

  float low = 0;
  float high = 0;
  bool is_finite = true;  // if not, the others mean nothing
};
Extremes ExtremesOf(const float* in, int64_t count);

// The table has 256 entries.
void LookUpBytes(const uint8_t* in, const uint8_t* table, uint8_t* out, int64_t count);

// A sum, a difference or a product, from bytes to bytes.
struct ByteArithmetic {
  ElementOp op = ElementOp::kAdd;
  ByteGrid left;
  ByteGrid right;
  ByteGrid result;
  ByteRange range;
};
void CombineBytes(const ByteArithmetic& arithmetic, const uint8_t* left, const uint8_t* right,
                  uint8_t* out, int64_t count);

}  // namespace pteron::kernels::simd
