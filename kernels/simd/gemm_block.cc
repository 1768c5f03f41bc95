// The matrix product: the order of the register tiles within a block.
//
//               strip
//             +-------+-------+--      A tile is a few rows of one strip, summed in registers: each
//      pass 0 |weights|       |        step along the depth loads the strip's weights, and
//      pass 1 |       |       |        multiplies them by one element of each row.
//             +-------+-------+--
//   +-------+ +-------+-------+--      The loops, outermost first, are strips, passes and tiles. So
//   | left  | | tile  |       |        the weights of one pass of one strip come from memory once,
//   | rows  | | tile  |       |        and serve every row from cache.
//   +-------+ +-------+-------+--
#include "kernels/simd/targets.h"

#include <algorithm>

#include "kernels/simd/simd.h"
#include "kernels/simd/small_matrix.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm_block.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/gemm_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// Whether ComputePanelTiles repays its size.
constexpr bool kGoesByPanels = kLanes == 8;
// Each pass sums its products apart, since rounding error grows with the length of a sum. A strip
// of weights this deep, and the next one, also stay in cache.
constexpr int64_t kDepthPerPass = 384;
// Results get their activation in groups of this many columns, while they are still in cache.
constexpr int64_t kColumnsPerActivation = 128;
// A dense block of up to this many gets it all at once, as one run.
constexpr int64_t kMostActivatedAtOnce = 96 << 10;
// From here on, a vector and a half of columns are faster as two narrow strips.
constexpr int64_t kLeastDepthToSplit = 48;
constexpr int64_t kCacheLine = 64;

// What a pass fetches: the weights of the next, or else one run of so many bytes.
struct NextPass {
  const void* start;
  int64_t panel_bytes = 0;
  int64_t run_bytes = 0;
};

// Rows are spread evenly over the tiles, since one or two cannot keep the multipliers busy. Each
// tile fetches a share of the next strip, so that weights arrive from memory at an even pace.
class Tiling {
 public:
  Tiling(const GemmBlock& block, int64_t step_bytes, bool is_narrow)
      : block_(&block),
        tiles_(is_narrow ? (block.rows + kNarrowTileRows - 1) / kNarrowTileRows
                         : (block.rows + kTileRows - 1) / kTileRows),
        fewest_rows_(block.rows / tiles_),
        taller_tiles_(block.rows % tiles_),
        by_panels_(kGoesByPanels && !is_narrow && fewest_rows_ >= kShorterRows &&
                   block.segment_length > 0 && block.depth_stride == kPanelWidth),
        shares_(by_panels_ ? tiles_ : std::clamp<int64_t>(tiles_ / kPanels, 1, 16)),
        pace_(tiles_ == 1 ? 0 : (step_bytes + shares_ - 1) / shares_) {}

  void ComputeStrip(const Strip& strip, NextPass next) const {
    const int64_t steps = std::max<int64_t>(tiles_ * strip.depth, 1);
    const int64_t run_pace =
        next.run_bytes == 0 ? 0 : std::min((next.run_bytes + steps - 1) / steps, kCacheLine);
    const auto* const ahead = static_cast<const char*>(next.start);
    if constexpr (kGoesByPanels) {
      if (by_panels_ && strip.columns == kPanelWidth) {
        const int64_t pace = run_pace != 0 ? run_pace : pace_;
        return block_->row_table != nullptr ? ComputePanel<true>(strip, ahead, pace)
                                            : ComputePanel<false>(strip, ahead, pace);
      }
    }
    const auto tile_of = [&](int64_t rows) PTERON_INLINED {
      return strip.columns <= kLanes ? NarrowTile(rows, strip.columns)
                                     : TileOfSize(rows, (strip.columns + kLanes - 1) / kLanes);
    };
    const TileFunction shorter = tile_of(fewest_rows_);
    const TileFunction taller = taller_tiles_ > 0 ? tile_of(fewest_rows_ + 1) : nullptr;
    for (int64_t i = 0, row = 0; i < tiles_; row += fewest_rows_ + (i++ < taller_tiles_ ? 1 : 0)) {
      int64_t pace = i < shares_ * kPanels ? pace_ : 0;
      int64_t offset = i % kPanels * next.panel_bytes + i / kPanels * pace * strip.depth;
      if (run_pace != 0) {
        pace = run_pace;
        offset = i * pace * strip.depth;
      }
      (i < taller_tiles_ ? taller : shorter)(*block_, strip, row, ahead + offset, pace);
    }
  }

 private:
  static constexpr int kShorterRows = std::max(kTileRows - 1, 1);
  static constexpr int64_t kPanels = kTileVectors / kVectorsPerPanel;

  template <bool kHasTable>
  void ComputePanel(const Strip& strip, const char* ahead, int64_t pace) const {
    const int64_t full = fewest_rows_ == kTileRows ? tiles_ : taller_tiles_;
    ComputePanelTiles<kTileRows, kHasTable>(*block_, strip, 0, full, ahead, pace);
    if (full == tiles_) return;
    ComputePanelTiles<kShorterRows, kHasTable>(*block_, strip, full * kTileRows, tiles_ - full,
                                               ahead + full * pace * strip.depth, pace);
  }

  const GemmBlock* block_;
  int64_t tiles_;
  int64_t fewest_rows_;
  int64_t taller_tiles_;
  bool by_panels_;
  int64_t shares_;
  int64_t pace_;
};

// Float32 panels, which are read where they lie.
struct PlainWeights {
  static int64_t step_bytes() { return kCacheLine; }
  const float* ForPass(int64_t column, int64_t /*columns*/, int64_t step, int64_t /*steps*/) const {
    return block.right + column / kPanelWidth * block.panel_stride + step * block.depth_stride;
  }
  NextPass During(const Strip& strip, int64_t next_column, int64_t next_step) const {
    if (upcoming.empty() || next_step != 0)
      return {ForPass(next_column, 0, next_step, 0), block.panel_stride * int64_t{sizeof(float)}};
    const int64_t share = std::ssize(upcoming) / block.columns;
    return {.start = upcoming.data() + strip.column * share,
            .run_bytes = strip.columns * share * int64_t{sizeof(float)}};
  }

  const GemmBlock& block;
  std::span<const float> upcoming;
};

// Small ones, of which each pass is widened just before it is used.
struct WidenedWeights {
  int64_t step_bytes() const { return matrix.step_bytes(); }
  const float* ForPass(int64_t column, int64_t columns, int64_t step, int64_t steps) const {
    for (int64_t panel = 0; panel * kPanelWidth < columns; ++panel) {
      WidenPanel(matrix, (origin + column) / kPanelWidth + panel, step, steps,
                 scratch + panel * panel_stride);
    }
    return scratch;
  }
  NextPass During(const Strip& /*strip*/, int64_t next_column, int64_t next_step) const {
    return {matrix.ElementsAt((origin + next_column) / kPanelWidth, next_step), matrix.panel_bytes};
  }

  const SmallMatrix& matrix;
  int64_t origin;
  float* scratch;
  int64_t panel_stride;
};

// Those of so many steps from `step` on. Returns their end.
HWY_INLINE DepthRun* ListRuns(const GemmBlock& block, int64_t step, int64_t steps, DepthRun* runs) {
  int64_t segment = step == 0 ? 0 : step / block.segment_length;
  for (int64_t begin = step - segment * block.segment_length; steps > 0; ++segment, begin = 0) {
    const int64_t length = std::min(block.segment_length - begin, steps);
    steps -= length;
    if (block.segment_offsets != nullptr) begin += block.segment_offsets[segment];
    *runs++ = {begin, begin + length, segment * block.rows};
  }
  return runs;
}

alignas(64) constexpr float kNoBias[4 * kPanelWidth] = {};

template <typename Weights>
HWY_INLINE void ComputeStrips(const GemmBlock& block, const Weights& weights) {
  if (block.rows == 0) return;
  const int64_t depth = block.segments * block.segment_length;
  const int64_t passes = std::max<int64_t>((depth + kDepthPerPass - 1) / kDepthPerPass, 1);
  const int64_t pass_depth = passes == 1 ? depth : (depth + passes - 1) / passes;
  const InlineClamp clamp(block.activation);
  const bool is_one_run =
      block.columns == block.out_stride && block.rows * block.columns <= kMostActivatedAtOnce;
  const int64_t activation_columns = is_one_run ? block.columns : kColumnsPerActivation;
  DepthRun runs[kDepthPerPass];
  float last_bias[4 * kPanelWidth];
  Strip strip{
      .runs = runs,
      .has_rows_for_each_run = block.row_table != nullptr && block.segment_offsets == nullptr,
      .clamp = clamp};
  // Only the last strips can be narrow.
  Tiling tiling(block, weights.step_bytes(), false);
  for (int64_t activated = 0; strip.column < block.columns;) {
    const int64_t rest = block.columns - strip.column;
    const int64_t widest = WidestStrip(block.rows) * kLanes;
    int64_t columns = rest >= widest ? widest : std::min(rest, kTileVectors * kLanes);
    if (columns <= kLanes + kMostPairedColumns && depth >= kLeastDepthToSplit)
      columns = std::min(columns, kLanes);
    if (columns <= kLanes) tiling = Tiling(block, weights.step_bytes(), true);
    strip.columns = columns;
    strip.new_line = strip.column == 0 ? 0 : (columns - 1) % kPanelWidth;
    strip.bias = block.bias == nullptr ? kNoBias : block.bias + strip.column;
    for (int64_t c = 0; block.bias != nullptr && c < columns; c += kLanes) {
      __builtin_prefetch(strip.bias + columns + c);
      if (columns % kLanes != 0)
        hn::StoreU(LoadUpTo(strip.bias + c, columns - c), kFloats, last_bias + c);
    }
    if (block.bias != nullptr && columns % kLanes != 0) strip.bias = last_bias;
    for (int64_t pass = 0; pass < passes; ++pass) {
      const int64_t begin = pass * pass_depth;
      const bool is_last = pass + 1 == passes;
      if (pass == 1) strip.bias = kNoBias;
      strip.depth = std::min(pass_depth, depth - begin);
      if (passes > 1 || strip.column == 0)
        strip.runs_end = ListRuns(block, begin, strip.depth, runs);
      strip.right = weights.ForPass(strip.column, columns, begin, strip.depth);
      strip.residual = pass == 0 ? block.residual : block.out;
      strip.has_low = is_last && clamp.low != -Activation::kInfinity;
      strip.has_high = is_last && clamp.high != Activation::kInfinity;
      tiling.ComputeStrip(strip, is_last
                                     ? weights.During(strip, strip.column + columns, 0)
                                     : weights.During(strip, strip.column, begin + strip.depth));
    }
    strip.column += columns;
    if (!clamp.needs_pass ||
        (strip.column - activated < activation_columns && strip.column < block.columns))
      continue;
    const bool is_dense = strip.column - activated == block.out_stride;
    for (int64_t row = 0; row < (is_dense ? 1 : block.rows); ++row) {
      float* const results = block.out + row * block.out_stride + activated;
      Activate(block.activation, results, results,
               (strip.column - activated) * (is_dense ? block.rows : 1));
    }
    activated = strip.column;
  }
}

void ComputeBlock(const GemmBlock& block, std::span<const float> upcoming) {
  ComputeStrips(block, PlainWeights{block, upcoming});
}

// The extra step keeps the panels out of each other's cache sets.
constexpr int64_t WidenedPanelFloats(int64_t depth) {
  return (std::min(depth, kDepthPerPass) + 1) * kPanelWidth;
}

void WidenAndCompute(GemmBlock block, const SmallMatrix& matrix, int64_t column, float* scratch) {
  block.panel_stride = WidenedPanelFloats(block.segments * block.segment_length);
  block.depth_stride = kPanelWidth;
  ComputeStrips(block, WidenedWeights{matrix, column, scratch, block.panel_stride});
}

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(ComputeBlock);
HWY_EXPORT(WidenAndCompute);

void Gemm(const GemmBlock& block) { GemmWhileFetching(block, {}); }

void GemmWhileFetching(const GemmBlock& block, std::span<const float> upcoming) {
  HWY_DYNAMIC_DISPATCH(ComputeBlock)(block, upcoming);
}

void WideningGemm(const GemmBlock& block, const SmallMatrix& matrix, int64_t column,
                  float* scratch) {
  HWY_DYNAMIC_DISPATCH(WidenAndCompute)(block, matrix, column, scratch);
}

// No target's strip has more than four panels.
int64_t WideningScratchFloats(int64_t depth) {
  return 4 * HWY_NAMESPACE::WidenedPanelFloats(depth);
}

}  // namespace pteron::kernels::simd
#endif
