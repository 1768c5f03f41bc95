// The product by blocks: register tiles, and their order.
//
// A tile is a few rows of one strip of two vectors. For each block of the depth it sums in
// integers, and then scales those sums into float32 totals. Many rows are bound by arithmetic, so
// they share a strip that is unpacked once. A few are bound by memory, and read the weights where
// they lie. Either way the tiles of a strip fetch the next one, at an even pace.
#include "kernels/simd/targets.h"

#include "kernels/simd/block_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/block_product.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/block_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = kLanes == 1 || kFewSums ? 2 : (kLanes == 8 ? 4 : 6);
constexpr int64_t kFewestRowsToUnpack = 8;
// Results get their activation in groups of this many columns, while they are still in cache.
constexpr int64_t kColumnsPerActivation = 256;

struct Strip {
  const GemmBlock& block;
  const BlockRows& rows;
  const SmallMatrix& matrix;
  int64_t origin;
  int64_t blocks;
  int64_t column = 0;
  std::byte* unpacked = nullptr;
  Vec bias[kStripVectors] = {};
  Vec weight_sums[kStripVectors] = {};  // only with shifts
};

// The sums of the weights of kLanes rows.
Vec WeightSums(const SmallMatrix& matrix, int64_t row) {
  const IntegerMatrix& layout = *matrix.integers;
  const WordVec stored = LoadWords(matrix.data + layout.sums_at + row * 4);
  if (!layout.format.sums_elements()) return hn::BitCast(kFloats, stored);
  Vec sums = hn::ConvertTo(kFloats, stored);
  if (layout.format.has_zero_points) {
    const auto load = matrix.bits == 4 ? LoadZeroPoints<4> : LoadZeroPoints<8>;
    sums = hn::NegMulAdd(load(matrix.data + layout.zero_points_at, row),
                         Splat(static_cast<float>(layout.depth)), sums);
  }
  return hn::Mul(sums, LoadScales(layout.format, matrix.data, row));
}

HWY_INLINE Vec BroadcastFloat(const std::byte* from) {
  float value;
  std::memcpy(&value, from, sizeof(value));
  return Splat(value);
}

#define PTERON_FOR_V PTERON_UNROLL for (int v = 0; v < kStripVectors; ++v)
#define PTERON_FOR_R PTERON_UNROLL for (int r = 0; r < kRows; ++r)

// Adds the four quads from kFirst on.
template <typename Q, int kFirst, int kRows, typename Weights>
HWY_INLINE void AddQuads(const Weights& weights, int plane, const std::byte* const (&left)[kRows],
                         WordVec (&sums)[kRows][kStripVectors]) {
  PTERON_UNROLL for (int quad = kFirst; quad < kFirst + 4; ++quad) {
    WordVec right[kStripVectors];
    PTERON_FOR_V right[v] = weights.Quad(v, quad, plane);
    PTERON_FOR_R {
      const WordVec x = BroadcastWord(left[r] + kBlockHeadBytes + quad * int64_t{4});
      PTERON_FOR_V sums[r][v] = Q::Add(sums[r][v], right[v], x, quad == 0);
    }
  }
}

// Adds the integer sums of a block to the totals, and moves each row on to its next block.
template <bool kHasOffsets, int kRows, typename Weights>
HWY_INLINE void AddScaled(const Weights& weights, const WordVec (&dots)[kRows][kStripVectors],
                          int64_t stride, const std::byte* (&left)[kRows],
                          Vec (&totals)[kRows][kStripVectors]) {
  Vec scales[kStripVectors];
  Vec offsets[kStripVectors];
  PTERON_FOR_V scales[v] = weights.Scales(v);
  PTERON_FOR_V offsets[v] = kHasOffsets ? weights.Offsets(v) : Splat(1);
  PTERON_FOR_R {
    const Vec scale = BroadcastFloat(left[r]);
    const Vec offset = BroadcastFloat(left[r] + sizeof(float));
    PTERON_FOR_V {
      const Vec sum = hn::MulAdd(hn::ConvertTo(kFloats, dots[r][v]), scale,
                                 kHasOffsets ? hn::Mul(offset, offsets[v]) : offset);
      totals[r][v] = hn::MulAdd(sum, scales[v], totals[r][v]);
    }
    Advance(left[r], stride);
  }
}

// For each block, fetches kFetches lines from `ahead` and moves that on by `pace` bytes.
template <typename Q, int kRows, int kFetches, typename Weights>
HWY_INLINE void ComputeTile(const Strip& strip, Weights weights, int64_t row,
                            const std::byte* ahead, int64_t pace) {
  const int64_t size = strip.rows.block;
  const int64_t stride = size + kBlockHeadBytes;
  const bool has_offsets = StoredStrip<Q>::HasOffsets(strip.matrix.integers->format);
  const std::byte* left[kRows];
  Vec totals[kRows][kStripVectors];
  PTERON_FOR_R {
    left[r] = strip.rows.data + (row + r) * strip.blocks * stride;
    const float shift = strip.rows.shifts != nullptr ? strip.rows.shifts[row + r] : 0;
    PTERON_FOR_V totals[r][v] = hn::MulAdd(Splat(shift), strip.weight_sums[v], strip.bias[v]);
    const int64_t at = (row + r) * strip.block.out_stride + strip.column;
    PTERON_UNROLL for (int64_t i = at; i < at + kStripColumns; i += kPanelWidth) {
      __builtin_prefetch(strip.block.out + i, 1);
      if (strip.block.residual != nullptr) __builtin_prefetch(strip.block.residual + i);
    }
  }
  for (int64_t rest = strip.blocks; rest > 0; --rest, weights.Next(), ahead += pace) {
    PTERON_UNROLL for (int i = 0; i < kFetches; ++i)
        __builtin_prefetch(ahead + i * kLineBytes, 0, 2);
    WordVec dots[kRows][kStripVectors];
    PTERON_UNROLL for (int plane = 0; plane < Q::kPlanes; ++plane) {
      WordVec sums[kRows][kStripVectors];
      PTERON_FOR_R PTERON_FOR_V sums[r][v] = SplatWord(0);
      // Loading the inputs again costs less than keeping them.
      PTERON_FOR_R if (plane > 0) Advance(left[r], 0);
      AddQuads<Q, 0>(weights, plane, left, sums);
      if (HWY_LIKELY(size == 32)) AddQuads<Q, 4>(weights, plane, left, sums);
      PTERON_FOR_R PTERON_FOR_V dots[r][v] =
          Q::Total(plane == 0 ? sums[r][v] : dots[r][v], sums[r][v], plane);
    }
    has_offsets ? AddScaled<true>(weights, dots, stride, left, totals)
                : AddScaled<false>(weights, dots, stride, left, totals);
  }
  PTERON_FOR_R PTERON_FOR_V StoreSum(totals[r][v], strip.block, row + r, strip.column + v * kLanes);
}

#undef PTERON_FOR_R

template <typename Q>
HWY_INLINE StoredStrip<Q> StoredWeights(const Strip& strip) {
  return {strip.matrix, strip.origin, strip.column, strip.block.columns, strip.rows.block};
}

template <typename Q, int kRows>
HWY_NOINLINE void StoredTile(const Strip& strip, int64_t row, const std::byte* ahead,
                             int64_t pace) {
  constexpr int kFetches = CeilDiv(kStripColumns * 32 * Q::kBits / 8, kLineBytes);
  ComputeTile<Q, kRows, kFetches>(strip, StoredWeights<Q>(strip), row, ahead, pace);
}

template <typename Q>
HWY_NOINLINE void UnpackedTile(const Strip& strip, int64_t row, const std::byte* ahead,
                               int64_t pace) {
  ComputeTile<Q, kTileRows, 1>(strip, UnpackedStrip<Q>(strip.unpacked, strip.rows.block), row,
                               ahead, pace);
}

// The scales and zero points of the next strip. They lie apart from its elements, in runs too short
// for the hardware to fetch ahead. Without this, one row is a quarter slower.
HWY_INLINE void FetchNextScales(const Strip& strip) {
  const IntegerMatrix& layout = *strip.matrix.integers;
  const int64_t first = (strip.origin + strip.column + kStripColumns) * layout.groups;
  const auto fetch = [&](int64_t start, int64_t size) PTERON_INLINED {
    const std::byte* const from = strip.matrix.data + start + first * size;
    for (int64_t at = 0; at < kStripColumns * layout.groups * size; at += kLineBytes)
      __builtin_prefetch(from + at, 0, 2);
  };
  fetch(0, layout.format.scale_size());
  fetch(layout.zero_points_at, layout.format.zero_point_size());
}

template <typename Q>
void ComputeStrip(const Strip& strip) {
  const int64_t rows = strip.block.rows;
  const int64_t block_bytes = kStripColumns * strip.rows.block * Q::kBits / 8;
  const std::byte* const next = strip.matrix.ShareOf(strip.origin + strip.column + kStripColumns);
  FetchNextScales(strip);
  int64_t row = 0;
  if (rows >= kFewestRowsToUnpack) {
    UnpackedStrip<Q>(strip.unpacked, strip.rows.block).Fill(StoredWeights<Q>(strip), strip.blocks);
    const int64_t tiles = rows / kTileRows;
    const int64_t pace = std::min(CeilDiv(block_bytes, tiles), kLineBytes);
    for (int64_t i = 0; i < tiles; ++i, row += kTileRows)
      UnpackedTile<Q>(strip, row, next + i * pace * strip.blocks, pace);
  }
  for (; row + 2 <= rows; row += 2) StoredTile<Q, 2>(strip, row, next, row == 0 ? block_bytes : 0);
  if (row < rows) StoredTile<Q, 1>(strip, row, next, row == 0 ? block_bytes : 0);
}

template <Dot kDot>
void ComputeStripOf(const Strip& strip) {
  (strip.matrix.bits == 4 ? ComputeStrip<Quads<kDot, 4>> : ComputeStrip<Quads<kDot, 8>>)(strip);
}

// One row and nibbles in groups of 32 set the pace of a language model's next token. Taking a panel
// at a time reads each part of the matrix strictly in order, and that token is about 6% faster than
// with strips. The sums are the same.
template <typename Q, bool kHasZeroPoints>
HWY_NOINLINE void ComputeRow(const GemmBlock& block, const BlockRows& rows,
                             const SmallMatrix& matrix, int64_t origin) {
  constexpr int kVectors = kPanelWidth / kLanes;
  constexpr int kLines = 4;  // of a group
  // How far ahead to fetch. Further is no faster.
  constexpr int64_t kElementBytesAhead = 4096;
  constexpr int64_t kScalesAhead = 32 * kPanelWidth;
  const IntegerMatrix layout = *matrix.integers;
  const std::byte* const scales = matrix.data;
  const std::byte* const zero_points = matrix.data + layout.zero_points_at;
  const std::byte* lines = matrix.ElementsAt(origin / kPanelWidth);
  int64_t index = FirstGroupOf(layout, origin);
  for (int64_t column = 0; column < block.columns; column += kPanelWidth) {
    Vec totals[kVectors];
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
      totals[v] = BiasAt(block, column + v * kLanes);
      if (rows.shifts == nullptr) continue;
      const Vec weight_sums = WeightSums(matrix, origin + column + v * kLanes);
      totals[v] = hn::MulAdd(Splat(rows.shifts[0]), weight_sums, totals[v]);
    }
    const std::byte* left = rows.data;
    for (int64_t rest = layout.groups; rest > 0; --rest) {
      __builtin_prefetch(scales + (index + kScalesAhead) * layout.format.scale_size());
      if constexpr (kHasZeroPoints) __builtin_prefetch(zero_points + index + kScalesAhead);
      PTERON_UNROLL for (int line = 0; line < kLines; ++line)
          __builtin_prefetch(lines + kElementBytesAhead + line * kLineBytes);
      PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
        // Two chains of sums, as one would wait for itself.
        WordVec sums[] = {SplatWord(0), SplatWord(0)};
        PTERON_UNROLL for (int quad = 0; quad < 2 * kLines; ++quad) {
          const WordVec words = LoadWords(lines + quad / 2 * kLineBytes + v * kVectorBytes);
          const WordVec x = BroadcastWord(left + kBlockHeadBytes + quad * int64_t{4});
          sums[quad % 2] = Q::Add(sums[quad % 2], Q::Extract(words, quad, 0), x, quad < 2);
        }
        const WordVec dots = hn::Add(Q::Total(sums[0], sums[0], 0), Q::Total(sums[1], sums[1], 0));
        Vec offset = BroadcastFloat(left + sizeof(float));
        if constexpr (kHasZeroPoints)
          offset = hn::Mul(offset, OffsetsAt<Q>(zero_points, index + v * kLanes));
        const Vec sum = hn::MulAdd(hn::ConvertTo(kFloats, dots), BroadcastFloat(left), offset);
        totals[v] =
            hn::MulAdd(sum, LoadScales(layout.format, scales, index + v * kLanes), totals[v]);
      }
      lines += kLines * kLineBytes;
      left += 32 + kBlockHeadBytes;
      index += kPanelWidth;
    }
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v)
        StoreSum(totals[v], block, 0, column + v * kLanes);
  }
  ActivateColumns(block, 0, block.columns);
}

template <Dot kDot>
void ComputeRowOf(const GemmBlock& block, const BlockRows& rows, const SmallMatrix& matrix,
                  int64_t origin) {
  using Q = Quads<kDot, 4>;
  const bool has_zero_points = matrix.integers->format.has_zero_points;
  (has_zero_points ? ComputeRow<Q, true> : ComputeRow<Q, false>)(block, rows, matrix, origin);
}

void ComputeBlocks(const GemmBlock& block, const BlockRows& rows, const SmallMatrix& matrix,
                   int64_t origin, std::byte* scratch) {
  // Narrower vectors have not been measured.
  if constexpr (kLanes >= 8) {
    if (block.rows == 1 && matrix.bits == 4 && matrix.integers->format.group == 32 &&
        rows.block == 32)
      return PTERON_FOR_ACTIVE_DOT(ComputeRowOf)(block, rows, matrix, origin);
  }
  const auto compute = PTERON_FOR_ACTIVE_DOT(ComputeStripOf);
  Strip strip{block, rows, matrix, origin, CeilDiv(block.segment_length, rows.block), 0, scratch};
  for (int64_t first = 0; first < block.columns; first += kColumnsPerActivation) {
    const int64_t end = std::min(first + kColumnsPerActivation, block.columns);
    for (; strip.column < end; strip.column += kStripColumns) {
      PTERON_FOR_V {
        const int64_t column = ColumnOf(strip.column, v, block.columns);
        strip.bias[v] = BiasAt(block, column);
        strip.weight_sums[v] =
            rows.shifts != nullptr ? WeightSums(matrix, origin + column) : Splat(0);
      }
      compute(strip);
    }
    ActivateColumns(block, first, end);
  }
}

#undef PTERON_FOR_V

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(ComputeBlocks);

void MultiplyBlocks(const GemmBlock& block, const BlockRows& rows, const SmallMatrix& matrix,
                    int64_t column, std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(ComputeBlocks)(block, rows, matrix, column, scratch);
}

// For the widest vectors, and a byte for each nibble.
int64_t BlockScratchBytes(const IntegerMatrix& matrix, int64_t rows, int64_t block) {
  if (rows < HWY_NAMESPACE::kFewestRowsToUnpack) return 0;
  return CeilDiv(matrix.depth, block) * (2 + block * matrix.format.bits / 16) *
         HWY_NAMESPACE::kStripVectors * kLineBytes;
}

}  // namespace pteron::kernels::simd
#endif
