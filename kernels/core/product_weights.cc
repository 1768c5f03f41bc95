#include "kernels/core/product_weights.h"

#include "kernels/core/packing.h"
#include "kernels/core/weight_format.h"
#include "kernels/simd/extensions.h"
#include "kernels/simd/simd.h"

namespace pteron::kernels {
namespace {

// For weights of depth 0, within whose panels the tiles still find their places.
alignas(kLineBytes) constexpr std::byte kEmptyLine[kLineBytes] = {};

// Of weights. With the rows and their results, they then fit the smallest second-level caches.
constexpr int64_t kMostCachedBytes = 256 << 10;

// What the next task most likely reads, unless this is the first or has only some of the columns.
std::span<const float> RowsAfter(const GemmTask& task, const simd::GemmBlock& whole) {
  if (task.row == 0 || task.columns < whole.columns || whole.left_stride != whole.segment_length)
    return {};
  const int64_t next = task.row + task.rows;
  return {whole.left + next * whole.left_stride,
          static_cast<size_t>(std::min(task.rows, whole.rows - next) * whole.left_stride)};
}

}  // namespace

ScratchSize ProductWeights::ScratchFor(const Tensor& weights, int64_t dense_rows) {
  const int64_t depth = weights.shape.back();
  if (AreSmall(weights)) {
    const bool may_round = weights.layout == Layout::kBFloat16Panels && !AreFew(dense_rows);
    return {may_round ? dense_rows * simd::BFloat16RowBytes(depth) : 0,
            simd::WideningScratchFloats(depth) * 4};
  }
  if (weights.layout == Layout::kPanels16) return {};
  return {.shared = FormatOf(Layout::kPanels16).StoredForm(weights).byte_size()};
}

bool ProductWeights::AreSmall(const Tensor& weights) {
  return weights.layout != Layout::kRowMajor && weights.layout != Layout::kPanels16;
}

bool ProductWeights::AreFew(int64_t rows) { return rows <= 8; }

ProductWeights::ProductWeights(const Call& call, const Tensor& weights, float* shared_scratch)
    : scratch_(reinterpret_cast<std::byte*>(shared_scratch)),
      data_(weights.data != nullptr ? weights.as<std::byte>() : kEmptyLine),
      depth_(weights.shape.back()) {
  if (weights.layout == Layout::kRowMajor) {
    PackWeights(call, weights, layout_, scratch_);
    data_ = scratch_;
  } else if (AreSmall(weights)) {
    layout_ = weights.layout;
    integers_ = IntegerMatrixOf(weights);
  }
  const int64_t panels = CeilDiv(weights.shape[weights.rank() - 2], simd::kPanelWidth);
  const std::optional<simd::SmallMatrix> first = small();
  matrix_bytes_ = first ? first->ElementsAt(panels) - data_ : panels * depth_ * kLineBytes;
}

const float* ProductWeights::panels(int64_t matrix) const {
  if (layout_ != Layout::kPanels16) return nullptr;
  return reinterpret_cast<const float*>(data_ + matrix * matrix_bytes_);
}

std::optional<simd::SmallMatrix> ProductWeights::small(int64_t matrix) const {
  if (layout_ == Layout::kPanels16) return std::nullopt;
  const std::byte* const stored = data_ + matrix * matrix_bytes_;
  if (integers_) return simd::SmallMatrix(stored, *integers_);
  return simd::SmallMatrix(
      stored, layout_ == Layout::kFloat16Panels ? DType::kFloat16 : DType::kBFloat16, depth_);
}

void ProductWeights::Multiply(simd::GemmBlock block, int64_t all_rows, int64_t matrix,
                              int64_t column, float* thread_scratch,
                              std::span<const float> upcoming) const {
  const std::optional<simd::SmallMatrix> weights = small(matrix);
  if (!weights) {
    block.right = panels(matrix) + column * depth_;
    block.panel_stride = depth_ * simd::kPanelWidth;
    const bool stay_cached = matrix_bytes_ <= kMostCachedBytes;
    simd::GemmWhileFetching(block, stay_cached ? upcoming : std::span<const float>());
  } else if (AreFew(all_rows) && block.row_table == nullptr) {
    simd::MultiplyFewRows(block, *weights, column);
  } else {
    simd::WideningGemm(block, *weights, column, thread_scratch);
  }
}

void ProductWeights::MultiplyAll(const Call& call, simd::GemmBlock block, int64_t column) const {
  block.out_is_near = call.thread_count() == 1 && block.rows * block.columns <= CachedFloats();
  ForEachGemmTask(call, {1, block.rows, block.columns, depth_},
                  [&](const GemmTask& task, int slot) {
                    Multiply(task.PartOf(block), block.rows, 0, column + task.column,
                             call.thread_scratch<float>(slot), RowsAfter(task, block));
                  });
}

void ProductWeights::MultiplyDense(const Call& call, const simd::GemmBlock& block) const {
  const bool rounds = layout_ == Layout::kBFloat16Panels && !AreFew(block.rows) &&
                      simd::ActiveExtensions().bfloat16;
  rounds ? MultiplyInBFloat16(call, block) : MultiplyAll(call, block);
}

void ProductWeights::MultiplyInBFloat16(const Call& call, const simd::GemmBlock& block) const {
  const int64_t row_bytes = simd::BFloat16RowBytes(depth_);
  call.ForRanges(block.rows, depth_, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row)
      simd::RoundToBFloat16(block.left + row * block.left_stride, depth_,
                            scratch_ + row * row_bytes);
  });
  const simd::SmallMatrix matrix(data_, DType::kBFloat16, depth_);
  ForEachGemmTask(call, {1, block.rows, block.columns, CeilDiv(depth_, 2)},
                  [&](const GemmTask& task, int) {
                    simd::MultiplyBFloat16(task.PartOf(block), scratch_ + task.row * row_bytes,
                                           matrix, task.column);
                  });
}

}  // namespace pteron::kernels
