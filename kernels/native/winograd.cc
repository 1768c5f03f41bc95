#include "kernels/native/winograd.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"

namespace pteron::kernels {
namespace {

// Transforming a weight costs about as much as using it for this many tiles, and transforming a
// tile's channel as much as this many products.
constexpr double kTilesPerWeightTransform = 3;
constexpr double kProductsPerTransform = 24;

// The weights are transformed again for each block of tiles, and a block stays in cache.
constexpr int64_t kTilesPerBlock = 36;
constexpr int64_t kMostTilesOfOnlyBlock = 64;
// With fewer tiles than this for each, threads divide the weights instead.
constexpr int64_t kFewestTilesPerThread = 12;

// The start of a thread's scratch space.
struct alignas(64) ThreadState {
  int64_t block = -1;  // whose transformed tiles it holds
};

int64_t TilesAlong(const Window::Axis& axis) { return axis.TilesOf(simd::kWinogradTile); }

}  // namespace

Winograd::Winograd(const Window& window, int64_t outputs) : window_(window), outputs_(outputs) {
  const int64_t height = window.axes()[1].output;
  const int64_t width = window.axes()[2].output;
  tiles_per_image_ = TilesAlong(window.axes()[1]) * TilesAlong(window.axes()[2]);
  tiles_ = tiles_per_image_ * (window.output_pixels() / std::max<int64_t>(height * width, 1));
}

double Winograd::Cost() const {
  const auto& [depth, height, width] = window_.axes();
  const auto fits = [](const Window::Axis& axis) { return axis.kernel == 3 && axis.stride == 1; };
  if (!fits(height) || !fits(width) || depth.kernel != 1 || depth.stride != 1 ||
      depth.pad_before != 0 || depth.pad_after != 0)
    return INFINITY;
  const auto inputs = static_cast<double>(window_.channels());
  const auto outputs = static_cast<double>(RoundUp(outputs_, 16));
  const auto tiles = static_cast<double>(tiles_per_image_);
  const double products =
      (tiles + kTilesPerWeightTransform * std::max(1.0, tiles / kTilesPerBlock)) * inputs * outputs;
  return simd::kWinogradPositions * static_cast<double>(depth.output) *
         (products + kProductsPerTransform * tiles * (std::max(inputs, 16.0) + outputs) / 2);
}

int64_t Winograd::MostTilesPerBlock() const {
  return tiles_ <= kMostTilesOfOnlyBlock ? tiles_ : kTilesPerBlock;
}

int64_t Winograd::scratch_per_thread(bool has_small_weights) const {
  const simd::WinogradTiles most{0, MostTilesPerBlock()};
  return int64_t{sizeof(ThreadState)} +
         (simd::WinogradScratchFloats(most.count, has_small_weights) +
          most.Floats(window_.channels())) *
             4;
}

void Winograd::Run(const Call& call, simd::WinogradLayer layer) const {
  const auto& [depth, height, width] = window_.axes();
  layer.height = height.input;
  layer.width = width.input;
  layer.inputs = window_.channels();
  layer.pad_top = height.pad_before;
  layer.pad_left = width.pad_before;
  layer.row_dilation = height.dilation;
  layer.column_dilation = width.dilation;
  layer.tiles_down = TilesAlong(height);
  layer.tiles_across = TilesAlong(width);
  layer.out_height = height.output;
  layer.out_width = width.output;
  layer.outputs = outputs_;
  const int64_t strip = simd::WinogradStripWidth();
  const int64_t strips = CeilDiv(outputs_, strip);

  const int threads = call.thread_count();
  int64_t blocks = CeilDiv(tiles_, MostTilesPerBlock());
  const int64_t most_blocks = std::max(tiles_ / kFewestTilesPerThread, blocks);
  blocks =
      RoundUp(blocks, threads) <= most_blocks
          ? RoundUp(blocks, threads)
          : std::clamp<int64_t>(CeilDiv(threads, strips), blocks, std::max(blocks, tiles_ / 4));

  // Threads that work on one block each transform it: that costs less than handing it between
  // cores.
  for (int slot = 0; slot < threads; ++slot) *call.thread_scratch<ThreadState>(slot) = {};
  call.ForEach(blocks * strips, [&](int64_t task, int slot) {
    auto* const state = call.thread_scratch<ThreadState>(slot);
    auto* const scratch = reinterpret_cast<float*>(state + 1);
    const int64_t block = task / strips;
    const int64_t first = tiles_ * block / blocks;
    const simd::WinogradTiles tiles{
        first, tiles_ * (block + 1) / blocks - first,
        scratch + simd::WinogradScratchFloats(MostTilesPerBlock(), layer.small_weights != nullptr)};
    if (std::exchange(state->block, block) != block) simd::TransformWinogradInput(layer, tiles);
    const int64_t column = task % strips * strip;
    simd::FinishWinogradStrip(layer, tiles, column,
                              simd::MultiplyWinogradStrip(layer, tiles, column, scratch));
  });
}

}  // namespace pteron::kernels
