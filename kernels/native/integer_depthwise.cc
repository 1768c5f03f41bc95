// Convolution of channels-last bytes with one filter for each channel.
#include "base/arithmetic.h"
#include "kernels/core/integer_product.h"
#include "kernels/core/table.h"
#include "kernels/core/window.h"
#include "kernels/simd/depthwise_strip.h"

namespace pteron::kernels {
namespace {

// The output lines whose strips are all done before the next ones', while their input is in cache.
constexpr int64_t kBandLines = 16;
// Multiply-adds that repay another thread.
constexpr int64_t kProductsPerTask = 1 << 16;

struct Range {
  // One of `parts` nearly equal parts, cut at multiples of `unit`.
  Range Part(int64_t part, int64_t parts, int64_t unit) const {
    const int64_t units = CeilDiv(end, unit);
    return {std::min(units * part / parts * unit, end),
            std::min(units * (part + 1) / parts * unit, end)};
  }

  int64_t begin = 0;
  int64_t end = 0;
};

// A box of the result.
struct Share {
  // Threads divide by lines where each gets enough, as the operators around this one do.
  Share Part(int64_t part, int64_t parts) const {
    constexpr int64_t kFewestLines = 3;
    constexpr int64_t kCacheLine = 64;
    if (lines.end < kFewestLines * parts) {
      if (channels.end >= kCacheLine * parts)
        return {lines, columns, channels.Part(part, parts, kCacheLine)};
      if (columns.end > lines.end) return {lines, columns.Part(part, parts, 1), channels};
    }
    return {lines.Part(part, parts, 1), columns, channels};
  }

  Range lines;  // over the batch
  Range columns;
  Range channels;
};

simd::DepthwiseWindow StripWindowOf(const Window& window) {
  const auto& [depth, height, width] = window.axes();
  const int64_t rows = depth.kernel * height.kernel;
  return {.rows = rows,
          .rows_passed = height.stride / height.dilation % rows,
          .kernel_width = width.kernel,
          .stride = width.stride,
          .dilation = width.dilation,
          .pad_left = width.pad_before,
          .in_width = width.input,
          .out_width = width.output,
          .channels = window.channels()};
}

// Lists the input lines that the windows of some output lines read, with null for padding.
void ListInputLines(const Window& window, const uint8_t* input, Range lines, const uint8_t** list) {
  const auto& [depth, height, width] = window.axes();
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    const int64_t plane = line / height.output;
    const int64_t front = plane % depth.output * depth.stride - depth.pad_before;
    const int64_t top = line % height.output * height.stride - height.pad_before;
    const int64_t first_plane = plane / depth.output * depth.input;
    for (int64_t d = 0, z = front; d < depth.kernel; ++d, z += depth.dilation) {
      for (int64_t h = 0, y = top; h < height.kernel; ++h, y += height.dilation) {
        *list++ =
            z < 0 || z >= depth.input || y < 0 || y >= height.input
                ? nullptr
                : input + ((first_plane + z) * height.input + y) * width.input * window.channels();
      }
    }
  }
}

// `strip` has what all strips have in common.
void ConvolveShare(const Window& window, const Tensor& input, const simd::IntegerEpilogue& epilogue,
                   const Share& share, simd::DepthwiseStrip strip) {
  const simd::DepthwiseWindow form = StripWindowOf(window);
  const int64_t most_width = form.StripWidth();
  const int64_t most_channels = form.StripChannels();
  const int64_t image_lines = window.axes()[0].output * window.axes()[1].output;
  auto* const list = reinterpret_cast<const uint8_t**>(strip.scratch + form.ScratchBytes());
  strip.input_lines = list;
  for (strip.line = share.lines.begin; strip.line < share.lines.end; strip.line += strip.lines) {
    const int64_t left =
        std::min(share.lines.end - strip.line, image_lines - strip.line % image_lines);
    strip.lines = CeilDiv(left, CeilDiv(left, kBandLines));
    ListInputLines(window, input.as<uint8_t>(), {strip.line, strip.line + strip.lines}, list);
    for (strip.x = share.columns.begin; strip.x < share.columns.end; strip.x += strip.width) {
      strip.width = std::min(most_width, share.columns.end - strip.x);
      for (strip.channel = share.channels.begin; strip.channel < share.channels.end;
           strip.channel += strip.channels) {
        strip.channels = std::min(most_channels, share.channels.end - strip.channel);
        simd::ConvolveStrip(form, epilogue, strip);
      }
    }
  }
}

absl::Status IntegerDepthwise(Call& call, const Args<native::IntegerDepthwise>& args) {
  PTERON_ASSIGN_OR_RETURN(const Window window, Window::Of(args, Window::Mode::kFloor));
  PTERON_ASSIGN_OR_RETURN(const IntegerProduct product, IntegerProduct::Of(args));
  const int64_t channels = window.channels();
  if (call.planning()) {
    PTERON_REQUIRE(args.weights.shape == Shape({channels, window.taps()}), "the input has ",
                   channels, " channels and the window ", window.taps(),
                   " taps, but the weights are ", args.weights.shape);
    PTERON_REQUIRE(product.matrix().format.bits == 8, "the weights must have 8 bits, not ",
                   product.matrix().format.bits);
    const simd::DepthwiseWindow form = StripWindowOf(window);
    return product.Declare(
        call, window.OutputShape(channels), 1,
        {.per_thread = form.ScratchBytes() + kBandLines * form.rows * int64_t{sizeof(uint8_t*)}});
  }
  const int64_t width = window.axes()[2].output;
  const Share whole{{0, window.output_pixels() / width}, {0, width}, {0, channels}};
  const simd::IntegerEpilogue epilogue = product.EpilogueOf(call.output());
  const int64_t tasks = std::clamp<int64_t>(
      call.output().element_count() * window.taps() / kProductsPerTask, 1, call.thread_count());
  call.ForEach(tasks, [&](int64_t task, int slot) {
    ConvolveShare(window, args.input, epilogue, whole.Part(task, tasks),
                  {.input_end = args.input.as<uint8_t>() + args.input.element_count(),
                   .elements = product.ElementsOf(),
                   .scratch = call.thread_scratch<std::byte>(slot)});
  });
  return absl::OkStatus();
}

constexpr Kernel kIntegerDepthwiseKernels[] = {
    PTERON_KERNEL(native::kIntegerDepthwise, IntegerDepthwise(call, args)),
};

}  // namespace

KernelList IntegerDepthwiseKernels() { return {kLinked<kIntegerDepthwiseKernels>}; }

}  // namespace pteron::kernels
