// An operand of an elementwise operator, broadcast and converted a short chunk at a time.
#pragma once

#include <cstdint>

#include "kernels/core/strided.h"

namespace pteron::kernels {

// The buffers of one chunk fit in the level 1 cache together.
inline constexpr int64_t kElementsPerChunk = 512;

// For one thread. It borrows the tensor.
class ChunkReader {
 public:
  // `operand` broadcasts to `result`, which is not empty.
  ChunkReader(const Tensor& operand, const Shape& result, DType dtype);
  // For the elements of `operand` that the walk reaches from `start`, of which there are some.
  ChunkReader(const Tensor& operand, const Walk& walk, int64_t start, DType dtype);

  // Up to kElementsPerChunk elements of the result's order. They last until the next call.
  const void* Read(int64_t first, int64_t count) {
    return is_dense_ && operand_.dtype == dtype_ ? operand_.as<std::byte>() + first * size_
                                                 : Prepare(first, count);
  }

 private:
  const void* Prepare(int64_t first, int64_t count);
  const void* Convert(const std::byte* elements, int64_t count, std::byte* target) const;
  const void* Gather(int64_t first, int64_t count, std::byte* target) const;

  const Tensor& operand_;
  DType dtype_;
  int64_t size_;
  bool is_dense_;
  Walk walk_;
  int64_t start_ = 0;
  // A scalar or a short vector repeats: with this period, through each span of the result. One
  // buffer of repeats then serves all the chunks within a span.
  int64_t period_ = 0;
  int64_t span_ = 0;
  int64_t held_span_ = -1;
  alignas(64) std::byte buffer_[2 * kElementsPerChunk * sizeof(int64_t)];
};

}  // namespace pteron::kernels
