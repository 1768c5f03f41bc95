// Winograd's method: transforming the weights, and multiplying the tiles by them.
#include "kernels/simd/targets.h"

#include <algorithm>
#include <utility>

#include "kernels/simd/small_matrix.h"
#include "kernels/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/winograd_products.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

// Of the transformed weights. The extra row keeps the panels out of each other's cache sets.
constexpr int64_t kPanelStride = (kWinogradDepth + 1) * kPanelWidth;
constexpr int kPanels = kStrip / kPanelWidth;
constexpr int64_t kWeightStride = kPanels * kPanelStride;
constexpr int kMostRows = kLanes == 16 ? 12 : (kLanes == 1 ? 1 : (kFewSums ? 2 : 6));
// Up to this many tiles have the sums of a whole row of positions in registers.
constexpr int kMostFusedTiles = kLanes == 16 ? 4 : 0;

// The weights' polynomial at one of the points.
template <int kPoint>
HWY_INLINE Vec WeightTransform(Vec g0, Vec g1, Vec g2) {
  if constexpr (kPoint == 0) return g0;
  if constexpr (kPoint == 5) return g2;
  constexpr float kAt = kPoint < 3 ? kA : kB;
  const Vec even = Plus(g0, kAt * kAt, g2);
  return kPoint % 2 == 1 ? Plus(even, kAt, g1) : Minus(even, kAt, g1);
}

// One block of input channels for one strip.
struct WeightBlock {
  const float* panels[2];  // at the block's first channel of the first tap
  int64_t tap_stride;
  int64_t depth;
  int panel_count;  // a layer's last strip may lack its second
};

// Where the weights of the next block start, to fetch them. The strides count floats. Small weights
// take fewer bytes than are fetched, and the rest serves the blocks after.
struct NextBlock {
  const float* start;
  int64_t tap_stride;
  int64_t panel_stride;
};

// Calls use(j, weights) for the six positions of one row.
template <int kRow, typename Use>
HWY_INLINE void ForPositionsOfRow(const float* taps, int64_t tap_stride, Use use) {
  const auto tap = [&](int index)
                       HWY_ATTR { return hn::LoadU(kFloats, taps + index * tap_stride); };
  Vec g[3];
  PTERON_UNROLL for (int j = 0; j < 3; ++j) g[j] =
      WeightTransform<kRow>(tap(j), tap(3 + j), tap(6 + j));
  use(0, g[0]);
  use(5, g[2]);
  use(1, WeightTransform<1>(g[0], g[1], g[2]));
  use(2, WeightTransform<2>(g[0], g[1], g[2]));
  use(3, WeightTransform<3>(g[0], g[1], g[2]));
  use(4, WeightTransform<4>(g[0], g[1], g[2]));
}

// One row of positions, as [position, panel, channel, 16].
template <int kRow>
HWY_NOINLINE void TransformWeights(const WeightBlock block, float* HWY_RESTRICT out) {
  for (int panel = 0; panel < block.panel_count; ++panel, out += kPanelStride) {
    const float* const taps = block.panels[panel];
    for (int64_t i = 0; i < block.depth * kPanelWidth; i += kLanes) {
      ForPositionsOfRow<kRow>(taps + i, block.tap_stride, [&](int j, Vec weights) HWY_ATTR {
        hn::Store(weights, kFloats, out + j * kWeightStride + i);
      });
    }
  }
}

// Where a layer's weights are transformed to. Loads would stall behind the stores if the two
// looked alike, so they are kept half a period apart.
float* ApartFrom(const float* weights, float* scratch) {
  const uintptr_t distance = reinterpret_cast<uintptr_t>(weights) + kAliasPeriod / 2 -
                             reinterpret_cast<uintptr_t>(scratch);
  return scratch + distance % kAliasPeriod / 64 * 16;
}

// Fetches a quarter of one tap's weights from `ahead` on.
template <int kRows, int kVectors>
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
        hn::Load(kFloats, right + k * kPanelWidth + v * kLanes / kPanelWidth * kPanelStride +
                              v * kLanes % kPanelWidth);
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

constexpr int64_t GroupsOf(int64_t tiles) { return (tiles + kMostRows - 1) / kMostRows; }

template <int kRows = kMostRows>
HWY_INLINE auto MultiplierOf(int64_t rows, int panel_count) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplierOf<kRows - 1>(rows, panel_count);
  }
  return panel_count == 1 ? &Multiply<kRows, kPanelWidth / kLanes>
                          : &Multiply<kRows, kStrip / kLanes>;
}

// Where the tiles and the sums of one position are, and how far on those of the next.
struct Operands {
  const float* left;
  int64_t left_stride;
  float* sums;
  int64_t sums_stride;
  bool adds;
};

// A few tiles cannot repay storing the transformed weights. This takes those of one row and one
// panel straight from the registers, and gives the sums that Multiply does. Together the rows
// fetch the panel at `ahead`.
template <int kTiles, int kRow>
HWY_NOINLINE void TransformAndMultiply(const WeightBlock block, int panel, const Operands at,
                                       const NextBlock ahead) {
  float* const out = at.sums + 6 * kRow * at.sums_stride + panel * kPanelWidth;
  const float* const left = at.left + 6 * kRow * at.left_stride;
  const float* const taps = block.panels[panel];
  Vec sums[6][kTiles];
  PTERON_UNROLL for (int j = 0; j < 6; ++j) {
    PTERON_UNROLL for (int t = 0; t < kTiles; ++t) sums[j][t] =
        at.adds ? hn::Load(kFloats, out + j * at.sums_stride + t * kStrip) : Splat(0);
  }
  for (int64_t k = 0; k < block.depth; ++k) {
    PTERON_UNROLL for (int tap = kRow * 3 / 2; tap < (kRow + 1) * 3 / 2; ++tap)
        __builtin_prefetch(ahead.start + tap * ahead.tap_stride + k * kPanelWidth, 0, 2);
    ForPositionsOfRow<kRow>(
        taps + k * kPanelWidth, block.tap_stride, [&](int j, Vec weights) HWY_ATTR {
          PTERON_UNROLL for (int t = 0; t < kTiles; ++t) sums[j][t] = hn::MulAdd(
              Splat(left[j * at.left_stride + t * kWinogradDepth + k]), weights, sums[j][t]);
        });
  }
  PTERON_UNROLL for (int j = 0; j < 6; ++j) {
    PTERON_UNROLL for (int t = 0; t < kTiles; ++t)
        hn::Store(sums[j][t], kFloats, out + j * at.sums_stride + t * kStrip);
  }
}

template <int kTiles = kMostFusedTiles>
void MultiplyFewTiles(int64_t tiles, const WeightBlock& block, const Operands& at,
                      const NextBlock& next) {
  if constexpr (kTiles > 0) {
    if (tiles < kTiles) return MultiplyFewTiles<kTiles - 1>(tiles, block, at, next);
    for (int panel = 0; panel < block.panel_count; ++panel) {
      for (const auto row : {TransformAndMultiply<kTiles, 0>, TransformAndMultiply<kTiles, 1>,
                             TransformAndMultiply<kTiles, 2>, TransformAndMultiply<kTiles, 3>,
                             TransformAndMultiply<kTiles, 4>, TransformAndMultiply<kTiles, 5>})
        row(block, panel, at,
            panel + 1 < block.panel_count ? NextBlock{block.panels[panel + 1], block.tap_stride, 0}
                                          : next);
    }
  }
}

// Gets the cache lines that finishing a strip will touch, a few at a time during its products.
class ResultFetcher {
 public:
  ResultFetcher(const WinogradLayer& layer, const WinogradTiles& tiles, int64_t column,
                int64_t steps)
      : layer_(layer), tiles_(tiles), column_(column), steps_(steps) {}

  void Step() {
    for (credit_ += tiles_.count * kWinogradTile; credit_ >= steps_; credit_ -= steps_, ++done_) {
      const int64_t row = done_ % kWinogradTile;
      if (row == 0) tile_ = ResultsOf(layer_, tiles_.first + done_ / kWinogradTile, column_);
      for (int64_t x = 0; row < tile_.rows && x < tile_.columns; ++x) {
        const int64_t at = tile_.first + (row * layer_.row_dilation * layer_.out_width +
                                          x * layer_.column_dilation) *
                                             layer_.outputs;
        for (int64_t c = 0; c < tile_.channels; c += kPanelWidth) {
          ClaimLine(layer_.out + at + c);
          if (layer_.residual != nullptr) __builtin_prefetch(layer_.residual + at + c, 0, 2);
        }
      }
    }
  }

 private:
  const WinogradLayer& layer_;
  const WinogradTiles& tiles_;
  int64_t column_;
  int64_t steps_;
  int64_t credit_ = 0;
  int64_t done_ = 0;  // rows of tiles
  TileResults tile_{};
};

// `next` is the block whose weights arrive from memory, at an even pace, while this one is in use.
void MultiplyTiles(int64_t tiles, const WeightBlock& block, const Operands& at,
                   const NextBlock& next, float* transformed, ResultFetcher& results) {
  constexpr void (*kTransforms[])(WeightBlock, float*) = {TransformWeights<0>, TransformWeights<1>,
                                                          TransformWeights<2>, TransformWeights<3>,
                                                          TransformWeights<4>, TransformWeights<5>};
  const int64_t groups = GroupsOf(tiles);
  const int64_t fewest_rows = tiles / groups;
  const int64_t taller_groups = tiles % groups;
  const auto shorter = MultiplierOf(fewest_rows, block.panel_count);
  const auto taller = MultiplierOf(fewest_rows + 1, block.panel_count);
  for (int64_t position = 0; position < kWinogradPositions; ++position) {
    if (position % 6 == 0) kTransforms[position / 6](block, transformed);
    const float* const right = transformed + position % 6 * kWeightStride;
    const float* left = at.left + position * at.left_stride;
    float* out = at.sums + position * at.sums_stride;
    const int64_t share = position % 4 * kStrip / 4;
    const float* ahead = next.start + position / 4 * next.tap_stride +
                         share / kPanelWidth * next.panel_stride +
                         share % kPanelWidth * kWinogradDepth;
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t rows = fewest_rows + (group < taller_groups ? 1 : 0);
      results.Step();
      (group < taller_groups ? taller : shorter)(left, right, block.depth, at.adds, out,
                                                 std::exchange(ahead, right));
      left += rows * kWinogradDepth;
      out += rows * kStrip;
    }
  }
}

// The weights of one strip, a block at a time.
class StripWeights {
 public:
  StripWeights(const WinogradLayer& layer, int64_t column, float* widened)
      : layer_(layer),
        small_(layer.small_weights),
        panel_(column / kPanelWidth),
        second_(kStrip > kPanelWidth && column + kPanelWidth < layer.outputs ? 1 : 0),
        widened_(widened) {}

  // From input channel `first` on.
  WeightBlock Take(int64_t first) const {
    const int64_t depth = std::min(kWinogradDepth, layer_.inputs - first);
    if (small_ == nullptr) {
      return {{Stored(panel_, first), Stored(panel_ + second_, first)},
              layer_.inputs * kPanelWidth,
              depth,
              1 + second_};
    }
    for (int64_t i = 0; i < int64_t{9} * (1 + second_); ++i) {
      WidenPanel(*small_, panel_ + i / 9, i % 9 * layer_.inputs + first, depth,
                 widened_ + i * kPanelStride);
    }
    return {{widened_, widened_ + kPanelStride * 9 * second_}, kPanelStride, depth, 1 + second_};
  }

  NextBlock After(int64_t first) const {
    return {first + kWinogradDepth < layer_.inputs ? Stored(panel_, first + kWinogradDepth)
                                                   : Stored(panel_ + kPanels, 0),
            Stored(0, layer_.inputs) - Stored(0, 0), Stored(second_, 0) - Stored(0, 0)};
  }

 private:
  const float* Stored(int64_t panel, int64_t step) const {
    if (small_ != nullptr) return reinterpret_cast<const float*>(small_->ElementsAt(panel, step));
    return layer_.weights + (panel * 9 * layer_.inputs + step) * kPanelWidth;
  }

  const WinogradLayer& layer_;
  const SmallMatrix* small_;
  int64_t panel_;
  int second_;  // 0 for a strip that lacks its second panel
  float* widened_;
};

const float* MultiplyStrip(const WinogradLayer& layer, const WinogradTiles& tiles, int64_t column,
                           float* scratch) {
  const int64_t count = tiles.count;
  const int64_t sums_stride = SumsStride(count);
  float* const transformed = layer.small_weights != nullptr
                                 ? ApartFrom(scratch, scratch + kWinogradWidenedFloats)
                                 : ApartFrom(layer.weights, scratch);
  float* const sums = transformed + 6 * kWeightStride;
  const StripWeights weights(layer, column, scratch);

  const int64_t blocks = (layer.inputs + kWinogradDepth - 1) / kWinogradDepth;
  ResultFetcher results(layer, tiles, column, blocks * kWinogradPositions * GroupsOf(count));
  for (int64_t first = 0; first < layer.inputs; first += kWinogradDepth) {
    const WeightBlock block = weights.Take(first);
    const NextBlock next = weights.After(first);
    const Operands at{
        tiles.data + first / kWinogradDepth * kWinogradPositions * tiles.position_stride(),
        tiles.position_stride(), sums, sums_stride, first > 0};
    if (count <= kMostFusedTiles) {
      MultiplyFewTiles(count, block, at, next);
    } else {
      MultiplyTiles(count, block, at, next, transformed, results);
    }
  }
  return sums;
}

int64_t StripWidth() { return kStrip; }

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(StripWidth);
HWY_EXPORT(MultiplyStrip);

int64_t WinogradStripWidth() { return HWY_DYNAMIC_DISPATCH(StripWidth)(); }

const float* MultiplyWinogradStrip(const WinogradLayer& layer, const WinogradTiles& tiles,
                                   int64_t column, float* scratch) {
  return HWY_DYNAMIC_DISPATCH(MultiplyStrip)(layer, tiles, column, scratch);
}

}  // namespace pteron::kernels::simd
#endif
