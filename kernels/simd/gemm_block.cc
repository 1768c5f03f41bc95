// The matrix product: register tiles, and their order within a block.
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
#include <cstring>

#include "kernels/simd/simd.h"
#include "kernels/simd/small_matrix.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm_block.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// 24 sums with 32 vector registers, 12 with AVX2's 16, and 8 with SSE4's.
constexpr int kTileRows = kLanes == 1 ? 1 : (kFewSums ? 2 : 6);
// For a strip of one vector, six sums could not hide the latency of a multiply-add.
constexpr int kNarrowTileRows = kLanes >= 8 ? 10 : kTileRows;
// Columns that fill only half a vector take two steps of the depth at once.
constexpr int64_t kMostPairedColumns = HWY_TARGET == HWY_AVX3 ? 8 : 0;
constexpr int kVectorsPerPanel = kPanelWidth / kLanes;
constexpr int kTileVectors = kLanes == kPanelWidth ? 4 : kVectorsPerPanel;
// Whether ComputePanelTiles repays its size.
constexpr bool kGoesByPanels = kLanes == 8;
// Each pass sums its products apart, since rounding error grows with the length of a sum. A strip
// of weights this deep, and the next one, also stay in cache.
constexpr int64_t kDepthPerPass = 384;
// Results get their activation in groups of this many columns, while they are still in cache.
constexpr int64_t kColumnsPerActivation = 128;
// A dense block of up to this many gets it all at once, as one run.
constexpr int64_t kMostActivatedAtOnce = 96 << 10;
// A shorter tile is done before another core can give up a line.
constexpr int64_t kLeastDepthToClaim = 48;
// From here on, a vector and a half of columns are faster as two narrow strips.
constexpr int64_t kLeastDepthToSplit = 48;
constexpr int64_t kCacheLine = 64;

// A part of the depth whose elements lie together in each row.
struct DepthRun {
  int64_t begin;
  int64_t end;
  int64_t table_entry;  // of the first row
};

// One pass over the depth, for some columns.
struct Strip {
  int64_t column = 0;
  int64_t columns = 0;
  // Of each panel, a column in a cache line that the strip before did not touch.
  int64_t new_line = 0;
  const DepthRun* runs = nullptr;
  const DepthRun* runs_end = nullptr;
  bool has_rows_for_each_run = false;
  int64_t depth = 0;
  const float* right = nullptr;
  const float* bias = nullptr;      // in whole vectors
  const float* residual = nullptr;  // after the first pass, the output so far
  InlineClamp clamp{Activation()};
  bool has_low = false;
  bool has_high = false;
};

// The builtin needs a flag for this on x86, though every CPU with AVX2 accepts the instruction.
inline void PrefetchToWrite(const float* line) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

// The widest tile is one register short on x86, and the compiler would borrow a vector one.
HWY_INLINE void AdvanceFromMemory(const char*& pointer, const int64_t& bytes) {
#if HWY_ARCH_X86_64
  asm("add %1, %0" : "+r"(pointer) : "m"(bytes) : "cc");
#else
  pointer += bytes;
#endif
}

#define PTERON_FOR_R_AND_V \
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) PTERON_UNROLL for (int v = 0; v < kVectors; ++v)

// Calls sum(left, begin, end) for each run of the strip's depth, whose elements are left[r][k].
// That moves `right` past the run's weights.
template <int kRows, typename Sum>
HWY_INLINE void ForEachRun(const GemmBlock& block, const Strip& strip, int64_t row,
                           const float*& right, Sum sum) {
  const float* left[kRows];
  if (block.row_table == nullptr) {
    const float* start = block.left + row * block.left_stride;
    PTERON_UNROLL for (int r = 0; r < kRows; ++r, Advance(start, block.left_stride)) left[r] =
        start;
  } else {
    PTERON_UNROLL for (int r = 0; r < kRows; ++r) left[r] = block.row_table[row + r];
  }
  for (const DepthRun* run = strip.runs; run != strip.runs_end; ++run) {
    if (HWY_UNLIKELY(strip.has_rows_for_each_run)) {
      const int64_t entry = run->table_entry + row;
      if (block.zero_rows != nullptr && block.zero_rows[entry] >= kRows) {
        right += (run->end - run->begin) * block.depth_stride;
        continue;
      }
      PTERON_UNROLL for (int r = 0; r < kRows; ++r) left[r] = block.row_table[entry + r];
    }
    sum(left, run->begin, run->end);
  }
}

// Only the last vector of each row may be short, with `last_lanes`.
template <int kRows, int kVectors>
HWY_INLINE void FinishTile(Vec (&sums)[kRows][kVectors], const GemmBlock& block, const Strip& strip,
                           int64_t first, int64_t last_lanes) {
  const int64_t out_stride = block.out_stride;
  if (strip.residual != nullptr) {
    const float* residual = strip.residual + first;
    PTERON_UNROLL for (int r = 0; r < kRows; ++r, Advance(residual, out_stride)) {
      PTERON_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Add(
          sums[r][v], LoadUpTo(residual + v * kLanes, v + 1 < kVectors ? kLanes : last_lanes));
    }
  }
  // On some CPUs each bound takes the place of a multiply-add, so an infinite one is left out.
  if (strip.has_low) {
    const Vec low = Splat(strip.clamp.low);
    PTERON_FOR_R_AND_V sums[r][v] = AtLeast(sums[r][v], low);
  }
  if (strip.has_high) {
    const Vec high = Splat(strip.clamp.high);
    PTERON_FOR_R_AND_V sums[r][v] = AtMost(sums[r][v], high);
  }
  float* out = block.out + first;
  PTERON_UNROLL for (int r = 0; r < kRows; ++r, Advance(out, out_stride)) {
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v)
        StoreUpTo(sums[r][v], out + v * kLanes, v + 1 < kVectors ? kLanes : last_lanes);
  }
}

// A strip touches too little of each row for the CPU to see what is coming, so this gets the lines
// that FinishTile will.
template <int kRows, int kVectors>
HWY_INLINE void StartTile(Vec (&sums)[kRows][kVectors], const GemmBlock& block, const Strip& strip,
                          int64_t first) {
  const int64_t out_stride = block.out_stride;
  PTERON_FOR_R_AND_V sums[r][v] = hn::LoadU(kFloats, strip.bias + v * kLanes);
  const auto for_lines = [&](auto* rows, auto fetch) {
    PTERON_UNROLL for (int r = 0; r < kRows; ++r, Advance(rows, out_stride)) {
      PTERON_UNROLL for (int v = 0; v < kVectors; v += kVectorsPerPanel) fetch(rows + v * kLanes);
    }
  };
  if (strip.residual == block.out) return;
  first += strip.new_line;
  if (strip.residual != nullptr)
    for_lines(strip.residual + first, [](const float* line) { __builtin_prefetch(line); });
  if (block.out_is_near) return;
  if (strip.depth >= kLeastDepthToClaim) {
    for_lines(block.out + first, [](float* line) HWY_ATTR { ClaimLine(line); });
  } else {
    for_lines(block.out + first, [](const float* line) { PrefetchToWrite(line); });
  }
}

// Adds left[r][k] times the weights of one step.
template <int kRows, int kVectors>
HWY_INLINE void AddStep(Vec (&sums)[kRows][kVectors], const float* const (&left)[kRows], int64_t k,
                        const float* right, int64_t panel_stride) {
  Vec weights[kVectors];
  PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
    weights[v] = hn::LoadU(
        kFloats, right + v / kVectorsPerPanel * panel_stride + v % kVectorsPerPanel * kLanes);
  }
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vec x = Splat(left[r][k]);
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
        hn::MulAdd(x, weights[v], sums[r][v]);
  }
}

// For each step in depth, fetches from `ahead` and moves that on by `pace` bytes. A strip of one
// vector is the last, and has nothing to fetch.
template <int kRows, int kVectors>
HWY_NOINLINE void ComputeTile(const GemmBlock& block, const Strip& strip, int64_t row,
                              const char* ahead, int64_t pace) {
  const int64_t first = row * block.out_stride + strip.column;
  Vec sums[kRows][kVectors];
  StartTile(sums, block, strip, first);
  const int64_t panel_stride = block.panel_stride;
  const int64_t depth_stride = block.depth_stride;
  const float* right = strip.right;
  ForEachRun<kRows>(block, strip, row, right,
                    [&](const auto& left, int64_t k, int64_t end) PTERON_INLINED {
                      do {
                        if constexpr (kVectors > 1) {
                          __builtin_prefetch(ahead, 0, 2);
                          AdvanceFromMemory(ahead, pace);
                        }
                        AddStep(sums, left, k, right, panel_stride);
                        Advance(right, depth_stride);
                      } while (++k != end);
                    });

  if (HWY_LIKELY(kLanes == 1 || strip.columns == kVectors * kLanes))
    return FinishTile(sums, block, strip, first, kLanes);
  FinishTile(sums, block, strip, first, strip.columns % kLanes);
}

// The same for `count` tiles of one whole packed panel. With so few sums in a tile, the multipliers
// would run dry during a call, or any other work between two tiles.
template <int kRows, bool kHasTable>
HWY_NOINLINE void ComputePanelTiles(const GemmBlock& block, const Strip& strip, int64_t row,
                                    int64_t count, const char* ahead, int64_t pace) {
  const float* row_end =
      kHasTable ? nullptr : block.left + row * block.left_stride + strip.runs->end;
  int64_t first = row * block.out_stride + strip.column;
  for (; count > 0; --count, row += kRows, first += kRows * block.out_stride) {
    Vec sums[kRows][kVectorsPerPanel];
    StartTile(sums, block, strip, first);
    const float* right = strip.right;
    const auto add_run = [&](const auto& left, int64_t k, int64_t end) PTERON_INLINED {
      do {
        __builtin_prefetch(ahead, 0, 2);
        ahead += pace;
        AddStep(sums, left, k, right, 0);
        right += kPanelWidth;
      } while (++k != end);
    };
    if constexpr (kHasTable) {
      ForEachRun<kRows>(block, strip, row, right, add_run);
    } else {
      const float* left[kRows];
      PTERON_UNROLL for (int r = 0; r < kRows; ++r, Advance(row_end, block.left_stride)) left[r] =
          row_end;
      add_run(left, -strip.depth, 0);
    }
    FinishTile(sums, block, strip, first, kLanes);
  }
}

#undef PTERON_FOR_R_AND_V

using TileFunction = void (*)(const GemmBlock&, const Strip&, int64_t, const char*, int64_t);

#if HWY_TARGET == HWY_AVX3
// Lanes 2c and 2c + 1 sum the even and the odd steps of column c.
template <int kRows>
HWY_NOINLINE void ComputePairedTile(const GemmBlock& block, const Strip& strip, int64_t row,
                                    const char* /*ahead*/, int64_t /*pace*/) {
  const __m512i mix = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const auto paired = [&](const float* even, Vec odd) PTERON_INLINED {
    return Vec{_mm512_permutex2var_ps(hn::LoadU(kFloats, even).raw, mix, odd.raw)};
  };
  Vec sums[kRows][1];
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) sums[r][0] = paired(strip.bias, Splat(0));
  const int64_t depth_stride = block.depth_stride;
  const float* right = strip.right;
  ForEachRun<kRows>(
      block, strip, row, right, [&](const auto& left, int64_t k, int64_t end) PTERON_INLINED {
        for (--end; k < end; k += 2, right += 2 * depth_stride) {
          const Vec weights = paired(right, hn::LoadU(kFloats, right + depth_stride));
          PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
            double both;
            std::memcpy(&both, left[r] + k, sizeof(both));
            sums[r][0] =
                hn::MulAdd(Vec{_mm512_castpd_ps(_mm512_set1_pd(both))}, weights, sums[r][0]);
          }
        }
        if (k > end) return;
        const Vec weights = paired(right, Splat(0));
        PTERON_UNROLL for (int r = 0; r < kRows; ++r) sums[r][0].raw =
            _mm512_mask3_fmadd_ps(Splat(left[r][k]).raw, weights.raw, sums[r][0].raw, 0x5555);
        right += depth_stride;
      });
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vec totals = hn::Add(sums[r][0], hn::Shuffle2301(sums[r][0]));
    sums[r][0] = hn::ConcatEven(kFloats, totals, totals);
  }
  FinishTile(sums, block, strip, row * block.out_stride + strip.column, strip.columns % kLanes);
}
#endif

template <int kRows = kNarrowTileRows>
HWY_INLINE TileFunction NarrowTile(int64_t rows, [[maybe_unused]] int64_t columns) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return NarrowTile<kRows - 1>(rows, columns);
  }
#if HWY_TARGET == HWY_AVX3
  if (columns <= kMostPairedColumns) return ComputePairedTile<kRows>;
#endif
  return ComputeTile<kRows, 1>;
}

// A block of few rows takes wider strips, to have enough sums in flight.
constexpr int WidestStrip(int64_t rows) {
  if (kLanes != 8 || rows > 3) return kTileVectors;
  return rows == 1 ? 8 : 4;
}

template <int kRows = kTileRows, int kVectors = kTileVectors>
HWY_INLINE TileFunction TileOfSize(int64_t rows, int64_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return TileOfSize<kRows - 1, kVectors>(rows, vectors);
  }
  if (vectors > kTileVectors) return ComputeTile<kRows, WidestStrip(kRows)>;
  if constexpr (kVectors > 2) {
    if (vectors < kVectors) return TileOfSize<kRows, kVectors - 1>(rows, vectors);
  }
  return ComputeTile<kRows, kVectors>;
}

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
