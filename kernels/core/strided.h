// Walking and copying elements that do not lie side by side.
#pragma once

#include <cstdint>
#include <cstring>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "kernels/core/kernel.h"

namespace pteron::kernels {

// As memcpy, but without a call for the few bytes of an element or a small pixel.
inline void CopyElements(void* target, const void* source, int64_t bytes) {
  const auto copy_ends = [&](int64_t piece) {
    std::memcpy(target, source, piece);
    std::memcpy(static_cast<std::byte*>(target) + bytes - piece,
                static_cast<const std::byte*>(source) + bytes - piece, piece);
  };
  if (bytes == 4) return copy_ends(4);
  if (bytes == 1) return copy_ends(1);
  if (bytes == 0 || bytes > 16) return static_cast<void>(std::memcpy(target, source, bytes));
  if (bytes >= 8) return copy_ends(8);
  bytes > 4 ? copy_ends(4) : copy_ends(2);
}

// Where the elements of a shape are. Strides count elements, and may be zero or negative.
struct Walk {
  Shape sizes;
  Shape strides;

  // The same elements in the same order with the fewest dimensions, but at least one.
  Walk Merged() const;
  // The position of the element with this row-major index.
  int64_t OffsetOf(int64_t index) const;
};

// Copies the `count` elements from row-major index `first` on to `target`. The walk is merged.
void GatherRange(const Walk& walk, int64_t element_size, const std::byte* source, int64_t first,
                 int64_t count, std::byte* target);

// A copy between two walks over one shape. Neither side needs to be aligned.
struct StridedCopy {
  int64_t element_size = 0;
  Shape sizes;
  const std::byte* source = nullptr;
  Shape source_strides;
  std::byte* target = nullptr;
  Shape target_strides;

  // On the call's threads, or with null on this one.
  void Run(const Call* call) const;
};

// `sizes` as a shape with the elements of `from`. One of them may be -1, for whatever is left.
absl::StatusOr<Shape> ResolveReshape(const Shape& from, std::span<const int64_t> sizes);

absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);
// The strides with which a dense tensor of shape `from` is read as one of `rank` dimensions that it
// broadcasts to.
Shape BroadcastStrides(const Shape& from, int rank);

// Dimension i of the result is dimension dims[i] of `tensor`.
absl::StatusOr<Walk> Permuted(const Shape& shape, std::span<const int64_t> dims);

// A tensor as [outer, size, inner] around one dimension.
struct Around {
  Around(const Shape& shape, int dim)
      : outer(shape.Product(0, dim)),
        size(dim < shape.rank() ? shape[dim] : 1),
        inner(shape.Product(dim + 1, shape.rank())) {}

  // The lines that run along the dimension, and where each starts.
  int64_t lines() const { return outer * inner; }
  int64_t StartOf(int64_t line) const { return line / inner * size * inner + line % inner; }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

}  // namespace pteron::kernels
