// The matrix product: register tiles, and their order within a block.
#include "kernels/simd/targets.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm_block.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// 24 sums with 32 vector registers, and 12 with AVX2's 16.
constexpr int kTileRows = kLanes >= 4 ? 6 : 2;
constexpr int kTilePanels = kLanes == kPanelWidth ? 4 : 1;
constexpr int kVectorsPerPanel = kPanelWidth / kLanes;
constexpr int64_t kTileColumns = kTilePanels * kPanelWidth;
// A strip of weights this deep, and the next one, stay in a level 2 cache of 512 KiB.
constexpr int64_t kDepthPerPass = 768;

struct Tile {
  int64_t row = 0;
  int64_t column = 0;
  int64_t depth_begin = 0;
  int64_t depth_end = 0;
  int64_t first_segment = 0;
  // One cache line is fetched from here on for each step in depth.
  const float* prefetch = nullptr;
};

template <int kRows, int kPanels>
HWY_NOINLINE void ComputeTile(const GemmBlock& block, const Tile& tile) {
  constexpr int kVectors = kPanels * kVectorsPerPanel;
  const int64_t columns = block.columns - tile.column;
  const int64_t out_stride = block.out_stride;
  const int64_t first = tile.row * out_stride + tile.column;
  float* const out = block.out + first;

  // A later pass goes on from the sums that the one before left in the output.
  Vec sums[kRows][kVectors];
  PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
    const int64_t at = v * kLanes;
    const Vec bias =
        block.bias == nullptr ? Splat(0) : LoadUpTo(block.bias + tile.column + at, columns - at);
    PTERON_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
  }
  if (tile.depth_begin > 0) {
    PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
      PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = LoadUpTo(out + r * out_stride + v * kLanes, columns - v * kLanes);
      }
    }
  }

  const int64_t panel_stride = block.panel_stride;
  const int64_t depth_stride = block.depth_stride;
  const float* right =
      block.right + tile.column / kPanelWidth * panel_stride + tile.depth_begin * depth_stride;
  const int64_t ahead =
      reinterpret_cast<intptr_t>(tile.prefetch) - reinterpret_cast<intptr_t>(right);
  for (int64_t segment = tile.first_segment; segment * block.segment_length < tile.depth_end;
       ++segment) {
    const float* left[kRows];
    PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
      left[r] = block.row_table != nullptr ? block.row_table[segment * block.rows + tile.row + r]
                                           : block.left + (tile.row + r) * block.left_stride;
    }
    const int64_t start = segment * block.segment_length;
    const int64_t end = std::min(block.segment_length, tile.depth_end - start);
    for (int64_t k = std::max<int64_t>(tile.depth_begin - start, 0); k < end; ++k) {
      __builtin_prefetch(reinterpret_cast<const char*>(right) + ahead, 0, 2);
      Vec weights[kVectors];
      PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
        weights[v] = hn::LoadU(
            kFloats, right + v / kVectorsPerPanel * panel_stride + v % kVectorsPerPanel * kLanes);
      }
      PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec x = Splat(left[r][k]);
        PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
        }
      }
      right += depth_stride;
    }
  }

  const bool last = tile.depth_end == block.segments * block.segment_length;
  const InlineClamp clamp(last ? block.activation : Activation());
  const float* const residual =
      last && block.residual != nullptr ? block.residual + first : nullptr;
  PTERON_UNROLL for (int r = 0; r < kRows; ++r) {
    PTERON_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t at = r * out_stride + v * kLanes;
      // Only the last panel can be short.
      const int64_t lanes = v < kVectors - kVectorsPerPanel ? kLanes : columns - v * kLanes;
      Vec sum = sums[r][v];
      if (residual != nullptr) sum = hn::Add(sum, LoadUpTo(residual + at, lanes));
      StoreUpTo(ClampTo(sum, Splat(clamp.low), Splat(clamp.high)), out + at, lanes);
    }
  }
  if (clamp.needs_pass) {
    for (int r = 0; r < kRows; ++r) {
      float* const row = out + r * out_stride;
      Activate(block.activation, row, row, std::min(columns, kPanels * kPanelWidth));
    }
  }
}

template <int kRows = kTileRows, int kPanels = kTilePanels>
HWY_INLINE void ComputeTileOfSize(int64_t rows, int64_t panels, const GemmBlock& block,
                                  const Tile& tile) {
  if constexpr (kPanels > 1) {
    if (panels < kPanels) return ComputeTileOfSize<kRows, kPanels - 1>(rows, panels, block, tile);
  }
  if constexpr (kRows > 1) {
    if (rows < kRows) return ComputeTileOfSize<kRows - 1, kPanels>(rows, panels, block, tile);
  }
  ComputeTile<kRows, kPanels>(block, tile);
}

// All rows against one strip of weights. The first tiles each fetch a panel of the next strip, so
// that weights arrive from memory while the arithmetic goes on.
void ComputeStrip(const GemmBlock& block, Tile tile, const float* next_strip) {
  const int64_t panels = (block.columns - tile.column + kPanelWidth - 1) / kPanelWidth;
  const int64_t tiles = (block.rows + kTileRows - 1) / kTileRows;
  const float* const own = block.right + tile.column / kPanelWidth * block.panel_stride +
                           tile.depth_begin * block.depth_stride;
  // Rows are spread evenly, since a tile of one or two cannot keep the multipliers busy.
  const int64_t fewest_rows = block.rows / tiles;
  const int64_t taller_tiles = block.rows % tiles;
  for (int64_t i = 0; i < tiles; ++i) {
    const int64_t rows = fewest_rows + (i < taller_tiles ? 1 : 0);
    tile.prefetch = i < kTilePanels && tiles > 1 ? next_strip + i * block.panel_stride : own;
    ComputeTileOfSize(rows, panels, block, tile);
    tile.row += rows;
  }
}

void ComputeBlock(const GemmBlock& block) {
  const int64_t depth = block.segments * block.segment_length;
  // With a single tile of rows no weight is used twice, so there is nothing to keep in cache.
  const int64_t passes = block.rows <= kTileRows
                             ? 1
                             : std::max<int64_t>((depth + kDepthPerPass - 1) / kDepthPerPass, 1);
  Tile tile;
  for (; block.rows > 0 && tile.column < block.columns; tile.column += kTileColumns) {
    const float* const strip = block.right + tile.column / kPanelWidth * block.panel_stride;
    for (int64_t pass = 0; pass < passes; ++pass) {
      tile.depth_begin = depth * pass / passes;
      tile.depth_end = depth * (pass + 1) / passes;
      tile.first_segment = pass == 0 ? 0 : tile.depth_begin / block.segment_length;
      ComputeStrip(block, tile,
                   pass + 1 < passes ? strip + tile.depth_end * block.depth_stride
                                     : strip + kTilePanels * block.panel_stride);
    }
  }
}

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(ComputeBlock);

void Gemm(const GemmBlock& block) { HWY_DYNAMIC_DISPATCH(ComputeBlock)(block); }

}  // namespace pteron::kernels::simd
#endif
