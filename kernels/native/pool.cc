// Pooling of channels-last tensors with one to three spatial dimensions.
#include "kernels/native/pool.h"

#include <cmath>

#include "kernels/core/table.h"
#include "kernels/native/window_blocks.h"

namespace pteron::kernels {
namespace {

struct PoolBlock {
  const Window& window;
  const float* padding;
  int64_t first_pixel;
  simd::WindowBlock rows;
};

absl::Status Pool(Call& call, const Args<native::Pool>& args, DType result, float padding_value,
                  absl::FunctionRef<void(const PoolBlock&)> combine) {
  PTERON_ASSIGN_OR_RETURN(
      const Window window,
      Window::Of(args, args.ceil_mode ? Window::Mode::kCeil : Window::Mode::kFloor));
  const int64_t channels = window.channels();
  const WindowBlocks blocks(window, result != DType::kFloat32);
  if (call.planning()) return call.Declare(result, window.OutputShape(channels), blocks.scratch());
  auto* const padding = call.shared_scratch<float>();
  std::fill_n(padding, channels, padding_value);
  blocks.ForEach(call, args.input.as<float>(), padding,
                 [&](const simd::WindowBlock& rows, int64_t first) {
                   combine({window, padding, first, rows});
                 });
  return absl::OkStatus();
}

absl::Status MaxPool(Call& call, const Args<native::Pool>& args) {
  return Pool(call, args, DType::kFloat32, -Activation::kInfinity,
              [](const PoolBlock& block) { simd::WindowMax(block.rows); });
}

absl::Status MaxPoolIndices(Call& call, const Args<native::MaxPoolIndices>& args) {
  return Pool(call, PoolArgumentsOf(args), DType::kInt64, -Activation::kInfinity,
              [&](const PoolBlock& block) {
                const Shape& shape = args.input.shape;
                const simd::WindowBlock& rows = block.rows;
                int64_t* out = call.output().as<int64_t>() + block.first_pixel * rows.channels;
                for (int64_t i = 0; i < rows.pixels * rows.channels; ++i) {
                  const int64_t channel = i % rows.channels;
                  const float* best = nullptr;
                  for (int64_t tap = 0; tap < rows.taps; ++tap) {
                    const float* row = rows.row_table[tap * rows.pixels + i / rows.channels];
                    if (row != block.padding && (best == nullptr || row[channel] > best[channel] ||
                                                 std::isnan(row[channel])))
                      best = row;
                  }
                  out[i] = best == nullptr ? -1
                                           : (best - args.input.as<float>()) / rows.channels %
                                                 shape.Product(1, shape.rank() - 1);
                }
              });
}

void DivideByTaps(const PoolBlock& block, bool count_pads) {
  const Window::Axis& width = block.window.axes()[2];
  const int64_t channels = block.rows.channels;
  const auto is_inside = [&](int64_t x) {
    const int64_t left = x * width.stride - width.pad_before;
    return left >= 0 && left + width.Extent(1) <= width.input;
  };
  // Neighbours whose windows cross neither end of the line have the same count.
  for (int64_t i = 0, alike = 1; i < block.rows.pixels; i += alike) {
    const int64_t x = (block.first_pixel + i) % width.output;
    const int64_t most = is_inside(x) ? std::min(block.rows.pixels - i, width.output - x) : 1;
    for (alike = 1; alike < most && is_inside(x + alike);) ++alike;
    const int64_t taps = CountTaps(block.window, block.first_pixel + i, count_pads);
    const float share = 1 / static_cast<float>(std::max<int64_t>(taps, 1));
    for (float& sum : std::span(block.rows.out + i * channels, alike * channels)) sum *= share;
  }
}

absl::Status AveragePool(Call& call, const Args<native::AveragePool>& args) {
  return Pool(call, PoolArgumentsOf(args), DType::kFloat32, 0, [&](const PoolBlock& block) {
    const bool is_unpadded = std::ranges::count(args.pads, 0) == std::ssize(args.pads);
    if (!args.ceil_mode && (args.count_pads || is_unpadded))
      return simd::WindowSum(block.rows, 1 / static_cast<float>(block.rows.taps));
    simd::WindowSum(block.rows);
    DivideByTaps(block, args.count_pads);
  });
}

absl::Status SumPool(Call& call, const Args<native::Pool>& args) {
  return Pool(call, args, DType::kFloat32, 0,
              [](const PoolBlock& block) { simd::WindowSum(block.rows); });
}

constexpr Kernel kPoolKernels[] = {
    PTERON_KERNEL(native::kMaxPool, MaxPool(call, args)),
    PTERON_KERNEL(native::kMaxPoolIndices, MaxPoolIndices(call, args)),
    PTERON_KERNEL(native::kAveragePool, AveragePool(call, args)),
    PTERON_KERNEL(native::kSumPool, SumPool(call, args)),
};

}  // namespace

int64_t CountTaps(const Window& window, int64_t pixel, bool count_pads) {
  int64_t total = 1;
  for (int i = 2; i >= 0; pixel /= window.axes()[i--].output) {
    Window::Axis axis = window.axes()[i];
    if (count_pads) {
      axis.input += axis.pad_before + axis.pad_after;
      axis.pad_before = 0;
    }
    const auto [begin, end] = axis.TapsInside(pixel % axis.output);
    total *= end - begin;
  }
  return total;
}

KernelList PoolKernels() { return {kLinked<kPoolKernels>}; }

}  // namespace pteron::kernels
