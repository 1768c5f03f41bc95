// Pooling of channels-last bytes.
#include <numeric>

#include "base/arithmetic.h"
#include "kernels/core/byte_grid.h"
#include "kernels/core/table.h"
#include "kernels/native/pool.h"
#include "kernels/simd/byte_windows.h"
#include "ops/integer.h"

namespace pteron::kernels {
namespace {

using simd::ByteGrid;
using simd::ByteWindows;

struct BytePoolBlock {
  const Window& window;
  int64_t first_pixel;
  ByteWindows rows;
  float* sums;  // room for one for each result, if that was asked for
  uint8_t* out;
};

absl::Status PoolBytes(Call& call, const Args<native::Pool>& args, bool needs_sums,
                       int32_t padding_value,
                       absl::FunctionRef<void(const BytePoolBlock&)> combine) {
  PTERON_ASSIGN_OR_RETURN(
      const Window window,
      Window::Of(args, args.ceil_mode ? Window::Mode::kCeil : Window::Mode::kFloor));
  constexpr int64_t kResultsAtOnce = 4096;
  const int64_t channels = window.channels();
  const int64_t step = std::clamp<int64_t>(kResultsAtOnce / std::max<int64_t>(channels, 1), 1,
                                           window.PixelsPerTable());
  const int64_t entries = step * window.taps();
  if (call.planning()) {
    PTERON_REQUIRE(window.taps() <= ByteWindows::kMostTaps, "a window of ", args.kernel,
                   " is out of range");
    return call.Declare(
        DType::kUInt8, window.OutputShape(channels),
        {channels, entries * int64_t{sizeof(uint8_t*)} + (needs_sums ? step * channels * 4 : 0)});
  }
  auto* const padding = call.shared_scratch<uint8_t>();
  std::fill_n(padding, channels, padding_value);
  const auto pool = [&](int64_t begin, int64_t end, int slot) {
    auto* const table = call.thread_scratch<const uint8_t*>(slot);
    for (int64_t first = begin; first < end; first += step) {
      const int64_t count = std::min(step, end - first);
      window.FillRowTable<uint8_t>(args.input.as<uint8_t>(), padding, first, count, table);
      combine({window,
               first,
               {table, count, window.taps(), channels},
               reinterpret_cast<float*>(table + entries),
               call.output().as<uint8_t>() + first * channels});
    }
  };
  call.ForRanges(window.output_pixels(), CeilDiv(channels, 16) * window.taps(), pool);
  return absl::OkStatus();
}

absl::Status MaxPool(Call& call, const Args<native::IntegerMaxPool>& args) {
  return PoolBytes(call, PoolArgumentsOf(args), false, 0,
                   [](const BytePoolBlock& block) { simd::MaxOfWindows(block.rows, block.out); });
}

absl::Status AveragePool(Call& call, const Args<native::IntegerAveragePool>& args) {
  PTERON_RETURN_IF_ERROR(CheckSingleGrid(&args.input_grid));
  PTERON_RETURN_IF_ERROR(CheckSingleGrid(&args.output_grid));
  const ByteGrid from = call.planning() ? ByteGrid() : ByteGridOf(args.input_grid);
  return PoolBytes(
      call, PoolArgumentsOf(args), true, from.zero_point, [&](const BytePoolBlock& block) {
        const ByteGrid to = ByteGridOf(args.output_grid);
        simd::SumOfWindows(block.rows, from.zero_point, block.sums);
        float* sum = block.sums;
        for (int64_t i = 0; i < block.rows.pixels; ++i) {
          const int64_t taps = CountTaps(block.window, block.first_pixel + i, args.count_pads);
          const float steps =
              from.scale / to.scale / static_cast<float>(std::max<int64_t>(taps, 1));
          for (int64_t c = 0; c < block.rows.channels; ++c) *sum++ *= steps;
        }
        simd::QuantizeRow(block.sums, {1, to.zero_point}, {}, block.out, sum - block.sums);
      });
}

// A mean takes this many columns at a time, and this many rows of them, which fit the nearest
// cache.
constexpr int64_t kColumns = 128;
constexpr int64_t kRows = 128;

// Sums each of `columns` columns, less the zero point, exactly.
void SumColumns(const uint8_t* input, int64_t rows, int64_t stride, int64_t columns,
                int32_t zero_point, double* totals) {
  if (stride == 1) {
    *totals = static_cast<double>(std::accumulate(input, input + rows, -rows * zero_point));
    return;
  }
  std::fill_n(totals, columns, 0);
  for (int64_t first = 0; first < rows; first += kRows) {
    const int64_t count = std::min(kRows, rows - first);
    const uint8_t* table[kRows];
    for (int64_t i = 0; i < count; ++i) table[i] = input + (first + i) * stride;
    float sums[kColumns];
    simd::SumOfWindows({table, 1, count, columns}, zero_point, sums);
    for (int64_t c = 0; c < columns; ++c) totals[c] += sums[c];
  }
}

absl::Status Mean(Call& call, const Args<native::IntegerMean>& args) {
  const Shape& shape = args.input.shape;
  if (call.planning()) {
    PTERON_REQUIRE(shape.rank() == 3, "the input must be [outer, count, inner], not ", shape);
    PTERON_RETURN_IF_ERROR(CheckSingleGrid(&args.input_grid));
    PTERON_RETURN_IF_ERROR(CheckSingleGrid(args.output_grid));
    return call.Declare(args.output_grid ? DType::kUInt8 : DType::kFloat32,
                        {shape[0], 1, shape[2]});
  }
  const int64_t rows = shape[1];
  const int64_t inner = shape[2];
  const int64_t pieces = CeilDiv(inner, kColumns);
  const ByteGrid from = ByteGridOf(args.input_grid);
  const ByteGrid to = args.output_grid ? ByteGridOf(*args.output_grid) : ByteGrid();
  const double steps = double{from.scale} / to.scale / static_cast<double>(rows);
  const auto average = [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t column = i % pieces * kColumns;
      const int64_t columns = std::min(kColumns, inner - column);
      const int64_t result = i / pieces * inner + column;
      double totals[kColumns];
      const int64_t start = rows == 0 ? 0 : i / pieces * rows * inner + column;
      SumColumns(args.input.as<uint8_t>() + start, rows, inner, columns, from.zero_point, totals);
      float staged[kColumns];
      float* const means = args.output_grid ? staged : call.output().as<float>() + result;
      for (int64_t c = 0; c < columns; ++c) means[c] = static_cast<float>(totals[c] * steps);
      if (args.output_grid)
        simd::QuantizeRow(means, {1, to.zero_point}, {}, call.output().as<uint8_t>() + result,
                          columns);
    }
  };
  call.ForRanges(shape[0] * pieces, rows * std::min(inner, kColumns) / 4, average);
  return absl::OkStatus();
}

constexpr Kernel kIntegerPoolKernels[] = {
    PTERON_KERNEL(native::kIntegerMaxPool, MaxPool(call, args)),
    PTERON_KERNEL(native::kIntegerAveragePool, AveragePool(call, args)),
    PTERON_KERNEL(native::kIntegerMean, Mean(call, args)),
};

}  // namespace

KernelList IntegerPoolKernels() { return {kLinked<kIntegerPoolKernels>}; }

}  // namespace pteron::kernels
