// Winograd's method: transforming tiles of the input, and their sums back to pixels.
#include "kernels/simd/targets.h"

#include <algorithm>

#include "kernels/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd_tiles.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;

HWY_INLINE void InputTransform(const Vec (&d)[6], Vec (&v)[6]) {
  const Vec even_a = Minus(d[4], kBB, d[2]);
  const Vec odd_a = Minus(d[3], kBB, d[1]);
  const Vec even_b = Minus(d[4], kAA, d[2]);
  const Vec odd_b = Minus(d[3], kAA, d[1]);
  v[0] = Plus(Minus(even_a, kAA, d[2]), kAA * kBB, d[0]);
  v[1] = Plus(even_a, kA, odd_a);
  v[2] = Minus(even_a, kA, odd_a);
  v[3] = Plus(even_b, kB, odd_b);
  v[4] = Minus(even_b, kB, odd_b);
  v[5] = Plus(Minus(d[5], kAA + kBB, d[3]), kAA * kBB, d[1]);
}

// It also divides by the interpolation's denominators, which the weights are spared.
HWY_INLINE void OutputTransform(const Vec (&m)[6], Vec (&y)[4]) {
  constexpr float kOverA = 1 / (2 * kAA * (kAA - kBB));
  constexpr float kOverB = 1 / (2 * kBB * (kBB - kAA));
  const Vec even_a = hn::Add(m[1], m[2]);
  const Vec odd_a = hn::Sub(m[1], m[2]);
  const Vec even_b = hn::Add(m[3], m[4]);
  const Vec odd_b = hn::Sub(m[3], m[4]);
  y[0] = Plus(Plus(hn::Mul(Splat(1 / (kAA * kBB)), m[0]), kOverA, even_a), kOverB, even_b);
  y[1] = Plus(hn::Mul(Splat(kOverA * kA), odd_a), kOverB * kB, odd_b);
  y[2] = Plus(hn::Mul(Splat(kOverA * kAA), even_a), kOverB * kBB, even_b);
  y[3] = Plus(Plus(m[5], kOverA * kAA * kA, odd_a), kOverB * kBB * kB, odd_b);
}

void TransformTile(const WinogradLayer& layer, int64_t tile, float* out, const int64_t stride) {
  const Corner corner = CornerOf(layer, tile);
  const float* pixels[6][6];
  for (int i = 0; i < 6; ++i) {
    for (int j = 0; j < 6; ++j) {
      const int64_t y = corner.y + i * layer.row_dilation - layer.pad_top;
      const int64_t x = corner.x + j * layer.column_dilation - layer.pad_left;
      const bool inside = y >= 0 && y < layer.height && x >= 0 && x < layer.width;
      pixels[i][j] = inside ? layer.input + ((corner.image * layer.height + y) * layer.width + x) *
                                                layer.inputs
                            : layer.zeros;
    }
  }
  ForVectors(layer.inputs, [&](int64_t c, int64_t lanes) HWY_ATTR {
    Vec rows[6][6];
    PTERON_UNROLL for (int i = 0; i < 6; ++i) {
      Vec d[6];
      PTERON_UNROLL for (int j = 0; j < 6; ++j) d[j] = LoadUpTo(pixels[i][j] + c, lanes);
      InputTransform(d, rows[i]);
    }
    float* const target =
        out + c / kWinogradDepth * kWinogradPositions * stride + c % kWinogradDepth;
    PTERON_UNROLL for (int j = 0; j < 6; ++j) {
      Vec v[6];
      InputTransform({rows[0][j], rows[1][j], rows[2][j], rows[3][j], rows[4][j], rows[5][j]}, v);
      PTERON_UNROLL for (int i = 0; i < 6; ++i)
          hn::Store(v[i], kFloats, target + (6 * i + j) * stride);
    }
  });
}

void TransformTiles(const WinogradLayer& layer, const WinogradTiles& tiles) {
  for (int64_t i = 0; i < tiles.count; ++i)
    TransformTile(layer, tiles.first + i, tiles.data + i * kWinogradDepth, tiles.position_stride());
}

void FinishTile(const WinogradLayer& layer, int64_t tile, int64_t column, const float* sums,
                const int64_t stride) {
  const int64_t step = layer.column_dilation * layer.outputs;
  const int64_t line = layer.row_dilation * layer.out_width * layer.outputs;
  const TileResults results = ResultsOf(layer, tile, column);
  const int64_t first = results.first;
  const int64_t rows = results.rows;
  const int64_t columns = results.columns;
  float* const out = layer.out + first;
  const float* const residual = layer.residual == nullptr ? nullptr : layer.residual + first;
  const InlineClamp clamp(layer.activation);
  const int64_t width = results.channels;
  ForVectors(width, [&](int64_t c, int64_t lanes) HWY_ATTR {
    Vec partial[6][4];
    PTERON_UNROLL for (int j = 0; j < 6; ++j) {
      Vec m[6];
      PTERON_UNROLL for (int i = 0; i < 6; ++i) m[i] =
          hn::Load(kFloats, sums + (6 * i + j) * stride + c);
      OutputTransform(m, partial[j]);
    }
    const Vec bias = layer.bias == nullptr ? Splat(0) : LoadUpTo(layer.bias + column + c, lanes);
    for (int64_t i = 0; i < rows; ++i) {
      Vec y[4];
      OutputTransform({partial[0][i], partial[1][i], partial[2][i], partial[3][i], partial[4][i],
                       partial[5][i]},
                      y);
      PTERON_UNROLL for (int j = 0; j < 4; ++j) {
        if (j >= columns) break;
        const int64_t at = i * line + j * step + c;
        Vec result = hn::Add(y[j], bias);
        if (residual != nullptr) result = hn::Add(result, LoadUpTo(residual + at, lanes));
        StoreUpTo(ClampTo(result, Splat(clamp.low), Splat(clamp.high)), out + at, lanes);
      }
    }
  });
  const int64_t joined = width == step ? columns : 1;
  for (int64_t i = 0; clamp.needs_pass && i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += joined) {
      float* const pixels = out + i * line + j * step;
      Activate(layer.activation, pixels, pixels, joined * width);
    }
  }
}

void FinishStrip(const WinogradLayer& layer, const WinogradTiles& tiles, int64_t column,
                 const float* sums) {
  for (int64_t i = 0; i < tiles.count; ++i)
    FinishTile(layer, tiles.first + i, column, sums + i * kStrip, SumsStride(tiles.count));
}

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(TransformTiles);
HWY_EXPORT(FinishStrip);

void TransformWinogradInput(const WinogradLayer& layer, const WinogradTiles& tiles) {
  HWY_DYNAMIC_DISPATCH(TransformTiles)(layer, tiles);
}

void FinishWinogradStrip(const WinogradLayer& layer, const WinogradTiles& tiles, int64_t column,
                         const float* sums) {
  HWY_DYNAMIC_DISPATCH(FinishStrip)(layer, tiles, column, sums);
}

}  // namespace pteron::kernels::simd
#endif
