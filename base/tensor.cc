#include "base/tensor.h"

#include "base/arithmetic.h"

namespace pteron {

Shape Shape::Filled(int rank, int64_t size) {
  Shape shape;
  for (int dim = 0; dim < rank; ++dim) shape.push_back(size);
  return shape;
}

Shape Shape::StridesInOrder(std::span<const uint8_t> order) const {
  Shape strides = *this;
  int64_t stride = 1;
  for (int i = rank_ - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= sizes_[order[i]];
  }
  return strides;
}

Shape Shape::Strides() const {
  Shape strides = *this;
  int64_t stride = 1;
  for (int dim = rank_ - 1; dim >= 0; --dim) {
    strides[dim] = stride;
    stride *= sizes_[dim];
  }
  return strides;
}

std::optional<int64_t> CheckedByteSize(DType dtype, std::span<const int64_t> shape) {
  auto bytes = static_cast<int64_t>(ElementSize(dtype));
  bool empty = false;
  for (const int64_t size : shape) {
    empty |= size == 0;
    const std::optional<int64_t> product = CheckedMul(bytes, std::max<int64_t>(size, 1));
    if (size < 0 || !product || *product > kMaxTensorBytes) return std::nullopt;
    bytes = *product;
  }
  return empty ? 0 : bytes;
}

}  // namespace pteron
