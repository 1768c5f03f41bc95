#include "kernels/core/chunk_reader.h"

#include "kernels/simd/elements.h"

namespace pteron::kernels {

ChunkReader::ChunkReader(const Tensor& operand, const Shape& result, DType dtype)
    : operand_(operand),
      dtype_(dtype),
      size_(static_cast<int64_t>(ElementSize(dtype))),
      is_dense_(operand.element_count() == result.element_count()) {
  if (is_dense_) return;
  walk_ = Walk{result, BroadcastStrides(operand.shape, result.rank())}.Merged();
  const int last = walk_.sizes.rank() - 1;
  // The strides of a merged broadcast are zero and not zero in turn.
  const bool ends_with_run = walk_.strides[last] != 0;
  period_ = ends_with_run ? walk_.sizes[last] : 1;
  span_ = period_ * walk_.sizes[ends_with_run ? last - 1 : last];
}

ChunkReader::ChunkReader(const Tensor& operand, const Walk& walk, int64_t start, DType dtype)
    : operand_(operand),
      dtype_(dtype),
      size_(static_cast<int64_t>(ElementSize(dtype))),
      is_dense_(false),
      walk_(walk.Merged()),
      start_(start) {}

const void* ChunkReader::Convert(const std::byte* elements, int64_t count,
                                 std::byte* target) const {
  if (operand_.dtype == dtype_) return elements;
  simd::Cast(operand_.dtype, elements, dtype_, target, count);
  return target;
}

const void* ChunkReader::Gather(int64_t first, int64_t count, std::byte* target) const {
  alignas(64) std::byte unconverted[sizeof(buffer_)];
  std::byte* const gathered = operand_.dtype == dtype_ ? target : unconverted;
  GatherRange(walk_, operand_.element_size(), operand_.at(start_), first, count, gathered);
  if (gathered != target) simd::Cast(operand_.dtype, gathered, dtype_, target, count);
  return target;
}

const void* ChunkReader::Prepare(int64_t first, int64_t count) {
  if (is_dense_) return Convert(operand_.at(first), count, buffer_);
  if (period_ == 0) {
    const int64_t run = walk_.sizes.back();
    return walk_.strides.back() == 1 && first % run + count <= run
               ? Convert(operand_.at(start_ + walk_.OffsetOf(first)), count, buffer_)
               : Gather(first, count, buffer_);
  }
  const int64_t span = first / span_;
  const int64_t phase = first % period_;
  if (phase + count <= period_ && period_ > kElementsPerChunk)
    return Convert(operand_.at(walk_.OffsetOf(first)), count, buffer_);
  if (period_ > kElementsPerChunk || first + count > (span + 1) * span_) {
    held_span_ = -1;
    return Gather(first, count, buffer_);
  }
  if (held_span_ != span)
    Gather(span * span_, std::min(span_, kElementsPerChunk + period_ - 1), buffer_);
  held_span_ = span;
  return buffer_ + phase * size_;
}

}  // namespace pteron::kernels
