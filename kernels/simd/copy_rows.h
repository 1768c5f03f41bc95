// Moving rows of bytes, at any alignment. Source and target may not overlap.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pteron::kernels::simd {

// `rows` runs of `bytes`, whose starts are the strides apart.
void CopyRows(const std::byte* source, int64_t source_stride, std::byte* target,
              int64_t target_stride, int64_t rows, int64_t bytes);

// Fills each of `rows` dense rows with `count` copies of its own four bytes.
void RepeatWords(const std::byte* source, int64_t source_stride, std::byte* target, int64_t rows,
                 int64_t count);

// Takes an element from each source in turn, `count` times. Its `size` is 1 or 4.
void PairElements(const std::byte* first, const std::byte* second, int64_t size, int64_t count,
                  std::byte* target);

// As Transpose32. It does nothing and is false unless wide vectors suit the shape.
bool TransposeWords(const void* source, int64_t source_stride, int64_t rows, int64_t columns,
                    void* target, int64_t target_stride);

}  // namespace pteron::kernels::simd
