#include "kernels/native/window_blocks.h"

#include "base/arithmetic.h"
#include "kernels/simd/simd.h"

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

// For joined pixels, a line of the result is cut into pieces. Where their windows cross its ends,
// they read padded copies of the input's lines.
constexpr int64_t kPixelsOfJoinedPiece = 128;

int64_t PiecesOf(const Window::Axis& width) {
  return std::max<int64_t>(width.output / kPixelsOfJoinedPiece, 1);
}

int64_t LinesOf(const Window& window) { return window.axes()[0].kernel * window.axes()[1].kernel; }

int64_t TableBytes(const Window& window) {
  return RoundUp(LinesOf(window) * int64_t{sizeof(float*)}, 64);
}

// Of one line's copy.
int64_t CopiedPixels(const Window::Axis& width) {
  return width.Extent(CeilDiv(width.output, PiecesOf(width)));
}

// With many channels, only a large window repays the copies.
bool PaysToJoin(const Window& window) {
  constexpr int64_t kFewChannels = 24;
  constexpr int64_t kWideWindow = 9;
  constexpr double kLeastShareInside = 0.6;
  constexpr double kMostFloatsInCopies = 1 << 16;
  const Window::Axis& width = window.axes()[2];
  const bool is_large = width.kernel >= kWideWindow && LinesOf(window) > 1 &&
                        window.ShareInside() >= kLeastShareInside;
  return width.stride == 1 && (window.channels() <= kFewChannels || is_large) &&
         static_cast<double>(LinesOf(window)) * static_cast<double>(CopiedPixels(width)) *
                 static_cast<double>(window.channels()) <=
             kMostFloatsInCopies;
}

// The fewest that fill their vectors well, or 0 for none.
int64_t PixelsToJoin(const Window& window) {
  using Block = simd::WindowBlock;
  constexpr int64_t kVector = simd::kPanelWidth;
  const int64_t channels = window.channels();
  const int64_t most =
      std::min(window.axes()[2].output, kPixelsOfJoinedPiece) / Block::kFewestJoined;
  if (most * channels < Block::kNarrowestJoined || !PaysToJoin(window)) return 0;
  int64_t joined = 1;
  while (joined < most && 5 * joined * channels < 4 * RoundUp(joined * channels, kVector)) ++joined;
  return joined;
}

}  // namespace

WindowBlocks::WindowBlocks(const Window& window, bool needs_table)
    : window_(window),
      joined_(needs_table ? 0 : PixelsToJoin(window)),
      by_reaches_(!needs_table && joined_ == 0 && PaysToGoByReaches(window)) {}

int64_t WindowBlocks::padding_bytes() const { return RoundUp(window_.channels(), 16) * 4; }

ScratchSize WindowBlocks::scratch() const {
  if (joined_ > 0) {
    const int64_t copied = CopiedPixels(window_.axes()[2]) * window_.channels();
    return {padding_bytes(), TableBytes(window_) + LinesOf(window_) * copied * 4};
  }
  const int64_t reaches = by_reaches_ ? window_.axes()[2].output : 0;
  return {padding_bytes() + reaches * int64_t{sizeof(simd::WindowReach)},
          window_.PixelsPerTable() * window_.taps() * int64_t{sizeof(float*)}};
}

void WindowBlocks::ForEachPiece(const Call& call, const float* input, float padding,
                                Body body) const {
  const Window::Axis& width = window_.axes()[2];
  const int64_t channels = window_.channels();
  const int64_t pieces = PiecesOf(width);
  const auto combine = [&](int64_t begin, int64_t end, int slot) {
    const std::span lines(call.thread_scratch<const float*>(slot), LinesOf(window_));
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t x = piece % pieces * width.output / pieces;
      const int64_t pixels = (piece % pieces + 1) * width.output / pieces - x;
      const int64_t first = piece / pieces * width.output + x;
      const int64_t left = x - width.pad_before;
      const int64_t extent = width.Extent(pixels);
      const auto [before, inside] = BeforeAndInside(left, extent, width.input);
      window_.FindLines(input, first, lines.data());
      auto* copy =
          reinterpret_cast<float*>(call.thread_scratch<std::byte>(slot) + TableBytes(window_));
      for (const float*& line : lines) {
        if (line == nullptr) continue;
        if (inside > 0) line += (left + before) * channels;
        if (inside == extent) continue;
        float* const rest =
            std::copy_n(line, inside * channels, std::fill_n(copy, before * channels, padding));
        line = copy;
        copy = std::fill_n(rest, (extent - before - inside) * channels, padding);
      }
      body({.row_table = lines.data(),
            .pixels = pixels,
            .taps = window_.taps(),
            .channels = channels,
            .out = call.output().as<float>() + first * channels,
            .joined = joined_,
            .kernel_width = width.kernel,
            .dilation = width.dilation},
           first);
    }
  };
  call.ForRanges(window_.output_pixels() / width.output * pieces,
                 width.output / pieces * channels * window_.taps() / 8, combine);
}

void WindowBlocks::ForEach(const Call& call, const float* input, const float* padding,
                           Body body) const {
  if (joined_ > 0) return ForEachPiece(call, input, *padding, body);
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
