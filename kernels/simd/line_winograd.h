// A convolution along one axis as Winograd's F(4, r): r + 3 products for 4 results, not 4 r.
//
// r is 3 or 5 for a window of that size. Any other is cut into groups of 4 taps. Tile t of the
// results then needs tiles t, t + 1, ... of the inputs, one for each group, so each input tile is
// transformed once, and the groups are summed before the way back:
//
//   sums[point][t] = inputs[point][t, t + 1, ...] * weights[point]
#pragma once

#include <cstdint>

#include "kernels/simd/activation.h"

namespace pteron::kernels::simd {

inline constexpr int64_t kLineTile = 4;

// Channels-last, as [outer, length, inner, channels]. With a dilation of d, each run along the
// length is d lines, which take turns. Each line has a slot for each of its input tiles, and
// slots are counted through all the lines.
struct LineLayer {
  const float* input = nullptr;
  const float* zeros = nullptr;     // one for each input channel
  const float* bias = nullptr;      // optional
  const float* residual = nullptr;  // optional
  Activation activation;
  float* out = nullptr;

  int64_t group_taps = 0;  // r
  int64_t length = 0;
  int64_t out_length = 0;
  int64_t inner = 0;
  int64_t dilation = 0;
  int64_t pad_before = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t slots_per_line = 0;
};

// Each point has a matrix with a row for each slot, and those are `stride` apart.
struct LineSlots {
  int64_t first = 0;
  int64_t count = 0;
  float* data = nullptr;
  int64_t stride = 0;
};

// Takes a group, of which only `taps` rows of `count` weights exist, to the points.
void TransformLineWeights(int64_t group_taps, const float* weights, int64_t taps, int64_t count,
                          float* out, int64_t stride);
void TransformLineInput(const LineLayer& layer, const LineSlots& slots);
// From the sums to the output. A slot past the last results of its line is left out.
void FinishLineTiles(const LineLayer& layer, const LineSlots& sums);

}  // namespace pteron::kernels::simd
