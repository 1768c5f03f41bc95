// The matrix product for a few columns, with vectors along the depth.
#include "kernels/simd/targets.h"

#include <algorithm>

#include "kernels/simd/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/dot_block.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr int kRows = 4;
constexpr int kMostColumns = kLanes == 16 ? 4 : 2;

// A tile that ends after the last row computes that one again.
template <int kColumns>
HWY_INLINE void DotTile(const GemmBlock& block, int64_t row, int64_t column) {
  const int64_t length = block.segment_length;
  const int64_t depth = block.segments * length;
  Vec sums[kRows][kColumns];
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
    PTERON_UNROLL for (int c = 0; c < kColumns; ++c) sums[r][c] = Splat(0);
  }
  for (int64_t segment = 0; segment < block.segments; ++segment) {
    const float* left[kRows];
    PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
      const int64_t own = std::min(row + r, block.rows - 1);
      if (block.segment_offsets != nullptr) {
        left[r] = block.row_table[own] + block.segment_offsets[segment];
      } else {
        left[r] = block.row_table != nullptr ? block.row_table[segment * block.rows + own]
                                             : block.left + own * block.left_stride;
      }
    }
    const float* const right = block.right + column * depth + segment * length;
    ForVectors(length, [&](int64_t k, int64_t lanes) PTERON_INLINED {
      Vec weights[kColumns];
      PTERON_UNROLL for (int c = 0; c < kColumns; ++c) weights[c] =
          LoadUpTo(right + c * depth + k, lanes);
      PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec x = LoadUpTo(left[r] + k, lanes);
        PTERON_UNROLL for (int c = 0; c < kColumns; ++c) sums[r][c] =
            hn::MulAdd(x, weights[c], sums[r][c]);
      }
    });
  }
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
    if (row + r >= block.rows) break;
    float* const out = block.out + (row + r) * block.columns + column;
    PTERON_UNROLL for (int c = 0; c < kColumns; ++c) out[c] =
        Total(sums[r][c]) + (block.bias == nullptr ? 0 : block.bias[column + c]);
  }
}

template <int kColumns = kMostColumns>
void DotColumns(const GemmBlock& block, int64_t column) {
  for (; column + kColumns <= block.columns; column += kColumns) {
    for (int64_t row = 0; row < block.rows; row += kRows) DotTile<kColumns>(block, row, column);
  }
  if constexpr (kColumns > 1) DotColumns<kColumns - 1>(block, column);
}

void DotBlock(const GemmBlock& block) {
  DotColumns(block, 0);
  const int64_t count = block.rows * block.columns;
  if (block.residual != nullptr)
    Binary(ElementOp::kAdd, block.out, block.residual, block.out, count);
  Activate(block.activation, block.out, block.out, count);
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(DotBlock);

void DotProducts(const GemmBlock& block) { HWY_DYNAMIC_DISPATCH(DotBlock)(block); }

}  // namespace pteron::kernels::simd
#endif
