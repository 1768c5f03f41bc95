// The register tiles of gemm_block.cc, in each size. Included once for each Highway target.
#if defined(PTERON_KERNELS_SIMD_GEMM_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PTERON_KERNELS_SIMD_GEMM_TILES_INL_H_
#undef PTERON_KERNELS_SIMD_GEMM_TILES_INL_H_
#else
#define PTERON_KERNELS_SIMD_GEMM_TILES_INL_H_
#endif

#include <cstring>

#include "kernels/simd/simd.h"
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
// A shorter tile is done before another core can give up a line.
constexpr int64_t kLeastDepthToClaim = 48;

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

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
