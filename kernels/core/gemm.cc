#include "kernels/core/gemm.h"

#include "base/arithmetic.h"
#include "threadpool/platform.h"

namespace pteron::kernels {
namespace {

// Tasks are cut at multiples of the widest register tile.
constexpr int64_t kTileRows = 6;
constexpr int64_t kStripColumns = 64;
constexpr int64_t kFewestRows = 4 * kTileRows;
// Multiply-adds in about three microseconds.
constexpr double kLeastWorkPerTask = 300e3;
// Fetching a weight costs about as much as using it for this many rows.
constexpr int64_t kRowsPerFetch = 8;
constexpr int64_t kBlocksPerThread = 8;

// Whether each thread should take rows of its own, and so read all the weights. Most operators
// divide by rows, and a result that another core has read is slow to overwrite, so this pays as
// soon as a thread has enough rows to hide the fetching.
bool KeepsRowsApart(const GemmShape& shape, int64_t threads) {
  const bool is_cached = shape.depth <= CachedFloats() / std::max<int64_t>(shape.columns, 1);
  return shape.batches == 1 && shape.rows >= threads * kFewestRows * (is_cached ? 1 : 2);
}

// An even number if there are several, and with the strips enough for a few threads.
int64_t FixedRowBlocks(const GemmShape& shape, int64_t strips) {
  const int64_t wanted = CeilDiv(kBlocksPerThread, shape.batches * strips);
  const int64_t blocks = std::max(CeilDiv(shape.rows, shape.most_rows),
                                  std::min(wanted, shape.rows / (2 * kFewestRows)));
  return blocks == 1 ? 1 : RoundUp(blocks, 2);
}

}  // namespace

int64_t CachedFloats() {
  constexpr int64_t kUsualBytes = 512 << 10;
  static const int64_t kBytes = platform::CoreCacheBytes();
  return (kBytes > 0 ? kBytes : kUsualBytes) / int64_t{sizeof(float)};
}

simd::GemmBlock GemmTask::PartOf(simd::GemmBlock whole) const {
  const int64_t first = row * whole.out_stride + column;
  whole.rows = rows;
  whole.columns = columns;
  if (whole.left != nullptr) whole.left += row * whole.left_stride;
  if (whole.right != nullptr) whole.right += column / simd::kPanelWidth * whole.panel_stride;
  if (whole.bias != nullptr) whole.bias += column;
  if (whole.residual != nullptr) whole.residual += first;
  whole.out += first;
  return whole;
}

// Cuts each product's result into row_blocks by column_blocks tasks, and never its depth, so the
// cut cannot change a sum. A thread takes neighbouring tasks, which share an operand:
//
//     tall, or rows kept apart        wide, with few rows
//        +-----+-----+                 +---+---+---+---+
//        |  0  |  1  |                 | 0 | 2 | 4 | 6 |
//        |  2  |  3  |                 | 1 | 3 | 5 | 7 |
//        +-----+-----+                 +---+---+---+---+
void ForEachGemmTask(const Call& call, const GemmShape& shape,
                     absl::FunctionRef<void(const GemmTask&, int)> body) {
  const double work = static_cast<double>(shape.batches * shape.columns) *
                      static_cast<double>(shape.rows + kRowsPerFetch) *
                      static_cast<double>(shape.depth);
  const int64_t threads = call.thread_count();
  const auto wanted = static_cast<int64_t>(
      std::clamp(work / kLeastWorkPerTask, 1.0,
                 static_cast<double>(threads == 1 ? 1 : threads * kBlocksPerThread)));
  const int64_t per_batch = CeilDiv(wanted, shape.batches);
  const int64_t strips = CeilDiv(shape.columns, kStripColumns);
  const int64_t most_row_blocks = std::max<int64_t>(shape.rows / kFewestRows, 1);

  // Otherwise threads share whichever operand is smaller, and divide the other.
  const bool rows_apart = wanted > 1 && KeepsRowsApart(shape, threads);
  const bool is_wide = shape.columns > shape.rows;
  const bool divide_weights = is_wide && !rows_apart;
  const auto at_least = [&](int64_t blocks, int64_t more) {
    return RoundUp(std::max(blocks, std::min(more, most_row_blocks)), rows_apart ? threads : 1);
  };
  int64_t row_blocks =
      shape.has_fixed_cut ? FixedRowBlocks(shape, strips)
                          : at_least(CeilDiv(shape.rows, shape.most_rows), is_wide ? 1 : per_batch);
  const int64_t column_blocks = std::min(CeilDiv(per_batch, row_blocks), strips);
  if (!shape.has_fixed_cut) row_blocks = at_least(row_blocks, CeilDiv(per_batch, column_blocks));

  const int64_t unit =
      (shape.has_fixed_cut || !rows_apart) && shape.most_rows % kTileRows == 0 ? kTileRows : 1;
  const int64_t units = CeilDiv(shape.rows, unit);
  const auto run = [&](int64_t index, int slot) {
    const int64_t inner = index % (row_blocks * column_blocks);
    const int64_t r = divide_weights ? inner % row_blocks : inner / column_blocks;
    const int64_t c = divide_weights ? inner / row_blocks : inner % column_blocks;
    GemmTask task;
    task.batch = index / (row_blocks * column_blocks);
    task.row = units * r / row_blocks * unit;
    task.rows = std::min(units * (r + 1) / row_blocks * unit, shape.rows) - task.row;
    task.column = strips * c / column_blocks * kStripColumns;
    task.columns =
        std::min(strips * (c + 1) / column_blocks * kStripColumns, shape.columns) - task.column;
    body(task, slot);
  };
  const int64_t tasks = shape.batches * row_blocks * column_blocks;
  const int64_t groups = tasks > 4 * wanted || wanted == 1 ? wanted : tasks;
  call.ForEach(groups, [&](int64_t group, int slot) {
    for (int64_t i = tasks * group / groups; i < tasks * (group + 1) / groups; ++i) run(i, slot);
  });
}

simd::GemmBlock DenseGemm(const float* left, const float* packed, float* out, int64_t rows,
                          int64_t columns, int64_t depth) {
  simd::GemmBlock block;
  block.rows = rows;
  block.columns = columns;
  block.segment_length = depth;
  block.left = left;
  block.left_stride = depth;
  block.right = packed;
  block.panel_stride = depth * simd::kPanelWidth;
  block.out = out;
  block.out_stride = columns;
  return block;
}

void RunGemm(const Call& call, const simd::GemmBlock& whole,
             void (*compute)(const simd::GemmBlock&)) {
  ForEachGemmTask(call, {1, whole.rows, whole.columns, whole.segment_length},
                  [&](const GemmTask& task, int) { compute(task.PartOf(whole)); });
}

absl::Status CheckBiasAndResidual(const Tensor* bias, const Tensor* residual, const Shape& result) {
  PTERON_REQUIRE(bias == nullptr || bias->shape == Shape({result.back()}), "a bias of shape ",
                 bias->shape, " does not fit a result of shape ", result);
  PTERON_REQUIRE(residual == nullptr || residual->shape == result, "cannot add shape ",
                 residual->shape, " to a result of shape ", result);
  return absl::OkStatus();
}

}  // namespace pteron::kernels
