// A 3 by 3 convolution as Winograd's F(4x4, 3x3): 36 products for each tile of 16 results, not 144.
//
// A convolution is a product of polynomials, which is cheap at chosen points. So both sides are
// taken to 6 by 6 points, multiplied there, and taken back:
//
//   6 by 6 inputs  --B--> 36 positions --+
//                                        |  for each position,           --A--> 4 by 4 results
//   3 by 3 weights --G--> 36 positions --+  [tiles, inputs] * [inputs, outputs]
//
// B, G and A are small fixed matrices, applied along the rows and then along the columns. The input
// tiles overlap by 2. B is paid once for each input channel and A once for each output channel, so
// with many channels only the 36 products count.
//
// The weights are the ordinary packed ones. They are transformed a few at a time, in cache, just
// before they are used, so neither the file nor the memory traffic grows.
#pragma once

#include <cstdint>

#include "kernels/simd/activation.h"

namespace pteron::kernels::simd {

struct SmallMatrix;

inline constexpr int64_t kWinogradTile = 4;
inline constexpr int64_t kWinogradPositions = 36;
// The input channels that are taken at once, and the most output channels.
inline constexpr int64_t kWinogradDepth = 64;
inline constexpr int64_t kWinogradWidestStrip = 32;

// Channels-last. Tiles are counted through the batch, row by row.
struct WinogradLayer {
  const float* input = nullptr;
  int64_t height = 0;
  int64_t width = 0;
  int64_t inputs = 0;
  int64_t pad_top = 0;
  int64_t pad_left = 0;
  int64_t row_dilation = 1;
  int64_t column_dilation = 1;
  const float* zeros = nullptr;  // one for each input channel

  const float* weights = nullptr;
  const SmallMatrix* small_weights = nullptr;  // in their place
  const float* bias = nullptr;                 // optional
  const float* residual = nullptr;             // optional
  Activation activation;

  float* out = nullptr;
  int64_t out_height = 0;
  int64_t out_width = 0;
  int64_t outputs = 0;
  int64_t tiles_down = 0;
  int64_t tiles_across = 0;
};

// The transformed inputs of some tiles, as [blocks of kWinogradDepth channels, position, tile,
// channel].
struct WinogradTiles {
  int64_t first = 0;
  int64_t count = 0;
  float* data = nullptr;

  // The extra cache line keeps the positions out of each other's cache sets.
  int64_t position_stride() const { return count * kWinogradDepth + 16; }
  int64_t Floats(int64_t inputs) const {
    return (inputs + kWinogradDepth - 1) / kWinogradDepth * kWinogradPositions * position_stride();
  }
};

void TransformWinogradInput(const WinogradLayer& layer, const WinogradTiles& tiles);

// The output channels of one strip on this CPU.
int64_t WinogradStripWidth();

// Addresses that differ by a multiple of this many bytes look alike to a CPU's store buffer.
inline constexpr int64_t kAliasPeriod = 4096;

// For the nine taps of small weights, widened.
inline constexpr int64_t kWinogradWidenedFloats = 9 * (kWinogradDepth + 1) * kWinogradWidestStrip;

constexpr int64_t WinogradScratchFloats(int64_t tiles, bool has_small_weights) {
  return (6 * (kWinogradDepth + 1) + kWinogradPositions * (tiles + 1)) * kWinogradWidestStrip +
         kAliasPeriod / 4 + (has_small_weights ? kWinogradWidenedFloats : 0);
}

// For the strip that starts at output channel `column`: the sums of the tiles, which lie within
// `scratch`, and then their pixels of the output.
const float* MultiplyWinogradStrip(const WinogradLayer& layer, const WinogradTiles& tiles,
                                   int64_t column, float* scratch);
void FinishWinogradStrip(const WinogradLayer& layer, const WinogradTiles& tiles, int64_t column,
                         const float* sums);

}  // namespace pteron::kernels::simd
