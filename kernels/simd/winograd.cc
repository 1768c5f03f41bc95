#include "kernels/simd/winograd.h"

#include <algorithm>
#include <utility>

#include "kernels/simd/simd.h"
#include "kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, +-a, +-b and infinity. These points round several times less
// than 1 and 2 do.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;

constexpr int64_t kStrip = std::max(kPanelWidth, 2 * kLanes);
// The extra row keeps the positions out of each other's cache sets.
constexpr int64_t kWeightStride = (kWinogradDepth + 1) * kStrip;
constexpr int kVectors = kStrip / kLanes;
constexpr int kMostRows = kLanes == 16 ? 12 : (kLanes >= 4 ? 6 : 1);

HWY_INLINE Vec Plus(Vec sum, float factor, Vec x) { return hn::MulAdd(Splat(factor), x, sum); }
HWY_INLINE Vec Minus(Vec sum, float factor, Vec x) { return hn::NegMulAdd(Splat(factor), x, sum); }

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

// The weights' polynomial at one of the points.
template <int kPoint>
HWY_INLINE Vec WeightTransform(Vec g0, Vec g1, Vec g2) {
  if constexpr (kPoint == 0) return g0;
  if constexpr (kPoint == 5) return g2;
  constexpr float kAt = kPoint < 3 ? kA : kB;
  const Vec even = Plus(g0, kAt * kAt, g2);
  return kPoint % 2 == 1 ? Plus(even, kAt, g1) : Minus(even, kAt, g1);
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

struct Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

Corner CornerOf(const WinogradLayer& layer, int64_t tile) {
  const int64_t across = (layer.out_width + kWinogradTile - 1) / kWinogradTile;
  const int64_t down = (layer.out_height + kWinogradTile - 1) / kWinogradTile;
  return {tile / across / down, tile / across % down * kWinogradTile,
          tile % across * kWinogradTile};
}

void TransformTile(const WinogradLayer& layer, int64_t tile, float* out, const int64_t stride) {
  const Corner corner = CornerOf(layer, tile);
  const float* pixels[6][6];
  for (int i = 0; i < 6; ++i) {
    for (int j = 0; j < 6; ++j) {
      const int64_t y = corner.y + i - layer.pad_top;
      const int64_t x = corner.x + j - layer.pad_left;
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

// One block of input channels for one strip.
struct WeightBlock {
  const float* panels[2];  // at the block's first channel of the first tap
  int64_t tap_stride;
  int64_t depth;
};

// The six positions of one row, as [position, channel, strip].
template <int kRow>
HWY_NOINLINE void TransformWeights(const WeightBlock block, float* HWY_RESTRICT out) {
  for (int64_t k = 0; k < block.depth; ++k) {
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
      const float* const taps =
          block.panels[v * kLanes / kPanelWidth] + k * kPanelWidth + v * kLanes % kPanelWidth;
      const auto tap = [&](int index)
                           HWY_ATTR { return hn::LoadU(kFloats, taps + index * block.tap_stride); };
      Vec g[3];
      PTERON_UNROLL for (int j = 0; j < 3; ++j) g[j] =
          WeightTransform<kRow>(tap(j), tap(3 + j), tap(6 + j));
      const Vec u[6] = {g[0],
                        WeightTransform<1>(g[0], g[1], g[2]),
                        WeightTransform<2>(g[0], g[1], g[2]),
                        WeightTransform<3>(g[0], g[1], g[2]),
                        WeightTransform<4>(g[0], g[1], g[2]),
                        g[2]};
      PTERON_UNROLL for (int j = 0; j < 6; ++j)
          hn::Store(u[j], kFloats, out + j * kWeightStride + k * kStrip + v * kLanes);
    }
  }
}

// Fetches a quarter of one tap's weights from `ahead` on.
template <int kRows>
HWY_NOINLINE void Multiply(const float* left, const float* right, int64_t depth, bool adds,
                           float* out, const float* ahead) {
  Vec sums[kRows][kVectors];
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
        adds ? hn::Load(kFloats, out + r * kStrip + v * kLanes) : Splat(0);
  }
  _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; ++k) {
    __builtin_prefetch(ahead + k * kStrip / 4, 0, 2);
    Vec weights[kVectors];
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
        hn::Load(kFloats, right + k * kStrip + v * kLanes);
    PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vec x = Splat(left[r * kWinogradDepth + k]);
      PTERON_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
          hn::MulAdd(x, weights[v], sums[r][v]);
    }
  }
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v)
        hn::Store(sums[r][v], kFloats, out + r * kStrip + v * kLanes);
  }
}

template <int kRows = kMostRows>
HWY_INLINE void MultiplyRows(int64_t rows, const float* left, const float* right, int64_t depth,
                             bool adds, float* out, const float* ahead) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyRows<kRows - 1>(rows, left, right, depth, adds, out, ahead);
  }
  Multiply<kRows>(left, right, depth, adds, out, ahead);
}

void FinishTile(const WinogradLayer& layer, int64_t tile, int64_t column, const float* sums,
                const int64_t stride) {
  const Corner corner = CornerOf(layer, tile);
  const int64_t rows = std::min(kWinogradTile, layer.out_height - corner.y);
  const int64_t columns = std::min(kWinogradTile, layer.out_width - corner.x);
  const int64_t outputs = layer.outputs;
  const int64_t line = layer.out_width * outputs;
  const int64_t first =
      (corner.image * layer.out_height + corner.y) * line + corner.x * outputs + column;
  float* const out = layer.out + first;
  const float* const residual = layer.residual == nullptr ? nullptr : layer.residual + first;
  const InlineClamp clamp(layer.activation);
  const int64_t width = std::min(kStrip, outputs - column);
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
        const int64_t at = i * line + j * outputs + c;
        Vec result = hn::Add(y[j], bias);
        if (residual != nullptr) result = hn::Add(result, LoadUpTo(residual + at, lanes));
        StoreUpTo(ClampTo(result, Splat(clamp.low), Splat(clamp.high)), out + at, lanes);
      }
    }
  });
  for (int64_t i = 0; clamp.needs_pass && i < rows * columns; ++i) {
    float* const pixel = out + i / columns * line + i % columns * outputs;
    Activate(layer.activation, pixel, pixel, width);
  }
}

void ComputeStrip(const WinogradLayer& layer, const WinogradTiles& tiles, int64_t column,
                  float* scratch) {
  constexpr void (*kTransforms[])(WeightBlock, float*) = {TransformWeights<0>, TransformWeights<1>,
                                                          TransformWeights<2>, TransformWeights<3>,
                                                          TransformWeights<4>, TransformWeights<5>};
  const int64_t count = tiles.count;
  const int64_t groups = (count + kMostRows - 1) / kMostRows;
  const int64_t fewest_rows = count / groups;
  const int64_t taller_groups = count % groups;
  const int64_t tap_stride = layer.inputs * kPanelWidth;
  const int64_t panel_size = 9 * tap_stride;
  const int64_t sums_stride = (count + 1) * kStrip;
  float* const sums = scratch + 6 * kWeightStride;
  const float* const strip = layer.weights + column / kPanelWidth * panel_size;
  // A strip that lacks its second panel computes the first one twice.
  const int64_t second =
      kStrip > kPanelWidth && column + kPanelWidth < layer.outputs ? panel_size : 0;

  for (int64_t first = 0; first < layer.inputs; first += kWinogradDepth) {
    const float* const own = strip + first * kPanelWidth;
    const WeightBlock block{
        {own, own + second}, tap_stride, std::min(kWinogradDepth, layer.inputs - first)};
    const float* const next = first + kWinogradDepth < layer.inputs
                                  ? own + kWinogradDepth * kPanelWidth
                                  : strip + kStrip / kPanelWidth * panel_size;
    for (int64_t position = 0; position < kWinogradPositions; ++position) {
      if (position % 6 == 0) kTransforms[position / 6](block, scratch);
      const float* const right = scratch + position % 6 * kWeightStride;
      const float* left = tiles.data + (first / kWinogradDepth * kWinogradPositions + position) *
                                           tiles.position_stride();
      float* out = sums + position * sums_stride;
      // The next block's weights arrive from memory at an even pace while this one is in use.
      const int64_t share = position % 4 * kStrip / 4;
      const float* ahead = next + position / 4 * tap_stride + share / kPanelWidth * second +
                           share % kPanelWidth * kWinogradDepth;
      for (int64_t group = 0; group < groups; ++group) {
        const int64_t rows = fewest_rows + (group < taller_groups ? 1 : 0);
        MultiplyRows(rows, left, right, block.depth, first > 0, out, std::exchange(ahead, right));
        left += rows * kWinogradDepth;
        out += rows * kStrip;
      }
    }
  }
  for (int64_t i = 0; i < count; ++i)
    FinishTile(layer, tiles.first + i, column, sums + i * kStrip, sums_stride);
}

int64_t StripWidth() { return kStrip; }

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(TransformTiles);
HWY_EXPORT(StripWidth);
HWY_EXPORT(ComputeStrip);

void TransformWinogradInput(const WinogradLayer& layer, const WinogradTiles& tiles) {
  HWY_DYNAMIC_DISPATCH(TransformTiles)(layer, tiles);
}

int64_t WinogradStripWidth() { return HWY_DYNAMIC_DISPATCH(StripWidth)(); }

void ComputeWinogradStrip(const WinogradLayer& layer, const WinogradTiles& tiles, int64_t column,
                          float* scratch) {
  HWY_DYNAMIC_DISPATCH(ComputeStrip)(layer, tiles, column, scratch);
}

}  // namespace pteron::kernels::simd
#endif
