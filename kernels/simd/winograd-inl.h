// What the steps of Winograd's method share. Included once for each Highway target.
#if defined(PTERON_KERNELS_SIMD_WINOGRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PTERON_KERNELS_SIMD_WINOGRAD_INL_H_
#undef PTERON_KERNELS_SIMD_WINOGRAD_INL_H_
#else
#define PTERON_KERNELS_SIMD_WINOGRAD_INL_H_
#endif

#include <algorithm>

#include "kernels/simd/vector-inl.h"
#include "kernels/simd/winograd.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {

// The polynomials are evaluated at 0, +-a, +-b and infinity. These points round several times less
// than 1 and 2 do.
inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;

inline constexpr int64_t kStrip = std::max(kPanelWidth, 2 * kLanes);

// From the sums of one position to those of the next. The extra tile keeps them out of each other's
// cache sets.
constexpr int64_t SumsStride(int64_t tiles) { return (tiles + 1) * kStrip; }

struct Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

inline Corner CornerOf(const WinogradLayer& layer, int64_t tile) {
  const auto start = [](int64_t index, int64_t dilation) {
    const int64_t turn = dilation == 1 ? 0 : index % dilation;
    return (index - turn) * kWinogradTile + turn;
  };
  const int64_t row = tile / layer.tiles_across;
  return {row / layer.tiles_down, start(row % layer.tiles_down, layer.row_dilation),
          start(tile % layer.tiles_across, layer.column_dilation)};
}

// The part of the output that one strip of a tile makes.
struct TileResults {
  int64_t first;
  int64_t rows;
  int64_t columns;
  int64_t channels;
};

inline TileResults ResultsOf(const WinogradLayer& layer, int64_t tile, int64_t column) {
  const auto [image, y, x] = CornerOf(layer, tile);
  const auto count = [](int64_t rest, int64_t dilation) {
    return std::min(kWinogradTile, dilation == 1 ? rest : (rest + dilation - 1) / dilation);
  };
  return {((image * layer.out_height + y) * layer.out_width + x) * layer.outputs + column,
          count(layer.out_height - y, layer.row_dilation),
          count(layer.out_width - x, layer.column_dilation),
          std::min(kStrip, layer.outputs - column)};
}

HWY_INLINE Vec Plus(Vec sum, float factor, Vec x) { return hn::MulAdd(Splat(factor), x, sum); }
HWY_INLINE Vec Minus(Vec sum, float factor, Vec x) { return hn::NegMulAdd(Splat(factor), x, sum); }

}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
