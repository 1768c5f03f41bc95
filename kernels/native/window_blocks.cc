#include "kernels/native/window_blocks.h"

#include "base/arithmetic.h"

namespace pteron::kernels {
namespace {

bool PaysToGoByReaches(const Window& window) {
  constexpr int64_t kAtOnce = simd::WindowReach::kFewestChannels;
  constexpr int64_t kMostTapsOfSmallWindow = 9;
  constexpr double kMostWork = 1.25;  // beside a row table's
  const int64_t channels = window.channels();
  if (channels < kAtOnce || (window.taps() <= kMostTapsOfSmallWindow && !window.IsDilated()))
    return false;
  return window.ShareInside() * static_cast<double>(RoundUp(channels, kAtOnce)) <=
         kMostWork * static_cast<double>(channels);
}

}  // namespace

WindowBlocks::WindowBlocks(const Window& window, bool needs_table)
    : window_(window), by_reaches_(!needs_table && PaysToGoByReaches(window)) {}

int64_t WindowBlocks::padding_bytes() const { return RoundUp(window_.channels(), 16) * 4; }

ScratchSize WindowBlocks::scratch() const {
  const int64_t reaches = by_reaches_ ? window_.axes()[2].output : 0;
  return {padding_bytes() + reaches * int64_t{sizeof(simd::WindowReach)},
          window_.PixelsPerTable() * window_.taps() * int64_t{sizeof(float*)}};
}

void WindowBlocks::ForEach(const Call& call, const float* input, const float* padding,
                           absl::FunctionRef<void(const simd::WindowBlock&, int64_t)> body) const {
  const Window::Axis& width = window_.axes()[2];
  const int64_t channels = window_.channels();
  auto* const reaches =
      reinterpret_cast<simd::WindowReach*>(call.shared_scratch<std::byte>() + padding_bytes());
  for (int64_t x = 0; by_reaches_ && x < width.output; ++x) {
    const auto [begin, end] = width.TapsInside(x);
    const int64_t start = x * width.stride - width.pad_before + begin * width.dilation;
    reaches[x] = {begin < end ? start * channels : 0, begin, end - begin};
  }
  const int64_t most_pixels = window_.PixelsPerTable();
  const auto combine = [&](int64_t begin, int64_t end, int slot) {
    auto* const table = call.thread_scratch<const float*>(slot);
    simd::WindowBlock block{table, 0, window_.taps(), channels};
    for (int64_t first = begin; first < end; first += block.pixels) {
      block.pixels = std::min(most_pixels, end - first);
      block.out = call.output().as<float>() + first * channels;
      if (by_reaches_) {
        block.pixels = std::min(block.pixels, width.output - first % width.output);
        block.reaches = reaches + first % width.output;
        block.kernel_width = width.kernel;
        block.dilation = width.dilation;
        window_.FindLines(input, first, table);
      } else {
        window_.FillRowTable(input, padding, first, block.pixels, table);
      }
      body(block, first);
    }
  };
  call.ForRanges(window_.output_pixels(), channels * window_.taps() / 8, combine);
}

}  // namespace pteron::kernels
