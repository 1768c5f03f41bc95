// A convolution as Winograd's F(4, r) along one axis: r + 3 products for 4 results, not 4 r.
//
// A tile is four rows of results. Its input rows are taken to r + 3 points, each point's row is
// convolved in the plain way along the other axis, if there is one, and the sums are taken back.
// Both transforms treat a row as one run of floats, so few channels fill their vectors too.
//
// A window of more than r taps is cut into parts, whose products are summed at each point. With a
// stride, a part has the taps of one phase. Seven taps with stride 2, and r = 4, are two parts:
//
//   tap    0 1 2 3 4 5 6
//   part   0 1 0 1 0 1 0
//
// A part that lacks its last tap is zero at the last point, so these take 7 + 6 products.
#pragma once

#include <cstdint>

#include "kernels/simd/activation.h"

namespace pteron::kernels::simd {

inline constexpr int64_t kLineTile = 4;
inline constexpr int64_t kFewestLineTaps = 2;
inline constexpr int64_t kMostLineTaps = 5;

struct LineParts {
  int64_t taps = 0;  // r
  int64_t stride = 0;
  int64_t count = 0;

  int64_t points() const { return taps + kLineTile - 1; }
  int64_t FirstTap(int64_t part) const { return part / stride * taps * stride + part % stride; }
};

// Channels-last, as [lines, length, row]. With a dilation of d, that many tiles take turns. Tiles
// are counted through all the lines.
struct LineLayer {
  const float* input = nullptr;
  const float* zeros = nullptr;     // as many as are read of a row
  const float* bias = nullptr;      // repeated for as many as are written of a row; optional
  const float* residual = nullptr;  // optional
  Activation activation;
  float* out = nullptr;

  LineParts parts;
  int64_t length = 0;
  int64_t out_length = 0;
  int64_t dilation = 0;
  int64_t pad_before = 0;
  int64_t row_floats = 0;
  int64_t out_row_floats = 0;
  int64_t tiles_per_line = 0;
};

// The same run of floats in each row of some tiles, and its place in scratch space. That is
// [point, tile, part, pitch] for inputs, and [point, tile, pitch] for sums.
struct LineTiles {
  int64_t first = 0;
  int64_t count = 0;
  int64_t start = 0;  // of the run within a row
  int64_t floats = 0;
  float* data = nullptr;
  int64_t pitch = 0;
  int64_t point_stride = 0;
};

// Takes a part, of which only `taps` runs of `count` weights exist, to the points.
void TransformLineWeights(const LineParts& parts, const float* weights, int64_t taps, int64_t count,
                          float* out, int64_t point_stride);
void TransformLineInput(const LineLayer& layer, const LineTiles& tiles);
void FinishLineTiles(const LineLayer& layer, const LineTiles& sums);

}  // namespace pteron::kernels::simd
