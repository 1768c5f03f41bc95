#include "kernels/winograd.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace pteron::kernels {
namespace {

// Transforming a weight costs about as much as using it for this many tiles, and transforming a
// tile's channel as much as this many products.
constexpr double kTilesPerWeightTransform = 3;
constexpr double kProductsPerTransform = 24;
constexpr double kLeastGain = 1.15;

// Up to this many tiles are transformed once for all threads, which then divide the weights. With
// more, each thread takes blocks of tiles of its own.
constexpr int64_t kMostSharedTiles = 64;
constexpr int64_t kTilesPerBlock = 36;

}  // namespace

Winograd::Winograd(const Window& window, int64_t outputs) : window_(window), outputs_(outputs) {
  const int64_t height = window.axes()[1].output;
  const int64_t width = window.axes()[2].output;
  tiles_per_image_ = CeilDiv(height, simd::kWinogradTile) * CeilDiv(width, simd::kWinogradTile);
  tiles_ = tiles_per_image_ * (window.output_pixels() / std::max<int64_t>(height * width, 1));
}

bool Winograd::pays() const {
  const auto& [depth, height, width] = window_.axes();
  const auto fits = [](const Window::Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!fits(height) || !fits(width) || depth.kernel != 1 || depth.stride != 1 ||
      depth.pad_before != 0 || depth.pad_after != 0)
    return false;
  const auto inputs = static_cast<double>(window_.channels());
  const auto outputs = static_cast<double>(RoundUp(outputs_, 16));
  const auto tiles = static_cast<double>(tiles_per_image_);
  const double direct = 9.0 * static_cast<double>(height.output * width.output) * inputs * outputs;
  const double products =
      (tiles + kTilesPerWeightTransform * std::max(1.0, tiles / kTilesPerBlock)) * inputs * outputs;
  return kLeastGain * simd::kWinogradPositions *
             (products + kProductsPerTransform * tiles * (inputs + outputs) / 2) <
         direct;
}

int64_t Winograd::TileBytes(int64_t count) const {
  return simd::WinogradTiles{0, count}.Floats(window_.channels()) * 4;
}

ScratchSize Winograd::scratch() const {
  if (tiles_ <= kMostSharedTiles)
    return {TileBytes(tiles_), simd::WinogradScratchFloats(tiles_) * 4};
  return {0, TileBytes(kTilesPerBlock) + simd::WinogradScratchFloats(kTilesPerBlock) * 4};
}

void Winograd::Run(const Call& call, simd::WinogradLayer layer, float* shared) const {
  const auto& [depth, height, width] = window_.axes();
  layer.height = height.input;
  layer.width = width.input;
  layer.inputs = window_.channels();
  layer.pad_top = height.pad_before;
  layer.pad_left = width.pad_before;
  layer.out_height = height.output;
  layer.out_width = width.output;
  layer.outputs = outputs_;
  const int64_t strip = simd::WinogradStripWidth();
  const int64_t strips = CeilDiv(outputs_, strip);

  if (tiles_ <= kMostSharedTiles) {
    const simd::WinogradTiles tiles{0, tiles_, shared};
    call.ForRanges(tiles_, simd::kWinogradPositions * layer.inputs,
                   [&](int64_t begin, int64_t end, int) {
                     simd::TransformWinogradInput(layer, tiles, begin, end);
                   });
    const int64_t parts = std::min(CeilDiv(call.thread_count(), strips), CeilDiv(tiles_, 12));
    return call.ForEach(strips * parts, [&](int64_t task, int slot) {
      const int64_t part = task % parts;
      simd::ComputeWinogradStrip(layer, tiles, tiles_ * part / parts, tiles_ * (part + 1) / parts,
                                 task / parts * strip, call.thread_scratch<float>(slot));
    });
  }
  const int64_t blocks =
      std::min(RoundUp(CeilDiv(tiles_, kTilesPerBlock), call.thread_count()), CeilDiv(tiles_, 6));
  call.ForEach(blocks, [&](int64_t block, int slot) {
    auto* const scratch = call.thread_scratch<float>(slot);
    const int64_t first = tiles_ * block / blocks;
    const simd::WinogradTiles tiles{first, tiles_ * (block + 1) / blocks - first,
                                    scratch + simd::WinogradScratchFloats(kTilesPerBlock)};
    simd::TransformWinogradInput(layer, tiles, 0, tiles.count);
    for (int64_t column = 0; column < outputs_; column += strip)
      simd::ComputeWinogradStrip(layer, tiles, 0, tiles.count, column, scratch);
  });
}

}  // namespace pteron::kernels
