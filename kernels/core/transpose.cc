#include "kernels/core/transpose.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>

#include "kernels/simd/copy_rows.h"

namespace pteron::kernels {
namespace {

// Every supported CPU has vectors of this size, so nothing is chosen at run time.
using Four = uint32_t __attribute__((vector_size(16)));
constexpr int64_t kElementBytes = sizeof(uint32_t);

Four Low(Four a, Four b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); }
Four High(Four a, Four b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); }

// The strides are in bytes.
template <int kRows>
void TransposeRows(const std::byte* source, int64_t source_stride, int64_t columns,
                   std::byte* target, int64_t target_stride) {
  int64_t c = 0;
  for (; c + 4 <= columns; c += 4) {
    Four in[4] = {};
    for (int r = 0; r < kRows; ++r)
      std::memcpy(&in[r], source + r * source_stride + c * kElementBytes, sizeof(Four));
    const Four mixed[4] = {Low(in[0], in[2]), Low(in[1], in[3]), High(in[0], in[2]),
                           High(in[1], in[3])};
    const Four out[4] = {Low(mixed[0], mixed[1]), High(mixed[0], mixed[1]), Low(mixed[2], mixed[3]),
                         High(mixed[2], mixed[3])};
    for (int i = 0; i < 4; ++i)
      std::memcpy(target + (c + i) * target_stride, &out[i], kRows * kElementBytes);
  }
  for (; c < columns; ++c) {
    for (int r = 0; r < kRows; ++r)
      std::memcpy(target + c * target_stride + r * kElementBytes,
                  source + r * source_stride + c * kElementBytes, kElementBytes);
  }
}

using Sixteen = uint8_t __attribute__((vector_size(16)));
constexpr int64_t kLanes = sizeof(Sixteen);

// Interleaves the two halves of all the bytes, as a pack of cards is riffled. That moves the top
// bit of each position to the bottom, so a few riffles exchange rows and columns.
template <size_t kCount>
void Riffle(Sixteen (&vectors)[kCount]) {
  Sixteen old[kCount];
  std::memcpy(old, vectors, sizeof(old));
  for (size_t i = 0; i < kCount / 2; ++i) {
    const Sixteen a = old[i];
    const Sixteen b = old[kCount / 2 + i];
    vectors[2 * i] =
        __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    vectors[2 * i + 1] =
        __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  }
}

template <size_t kCount>
void UndoRiffle(Sixteen (&vectors)[kCount]) {
  Sixteen old[kCount];
  std::memcpy(old, vectors, sizeof(old));
  for (size_t i = 0; i < kCount / 2; ++i) {
    const Sixteen a = old[2 * i];
    const Sixteen b = old[2 * i + 1];
    vectors[i] =
        __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    vectors[kCount / 2 + i] =
        __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
  }
}

// One side of each tile is a power of two. If the other is short, its lines must be dense.
template <size_t kRows, size_t kColumns>
void TransposeTiles(const std::byte* source, int64_t source_stride, int64_t rows, int64_t columns,
                    std::byte* target, int64_t target_stride) {
  constexpr size_t kCount = kRows * kColumns / kLanes;
  const auto place = [](int64_t vector, int64_t line, int64_t stride) {
    return line < kLanes ? vector * kLanes
                         : vector * kLanes / line * stride + vector * kLanes % line;
  };
  for (int64_t r = 0; r < rows; r += kRows) {
    for (int64_t c = 0; c < columns; c += kColumns) {
      // The last tiles overlap their neighbours.
      const int64_t row = std::min<int64_t>(r, rows - kRows);
      const int64_t column = std::min<int64_t>(c, columns - kColumns);
      const std::byte* const from = source + row * source_stride + column;
      std::byte* const to = target + column * target_stride + row;
      Sixteen tile[kCount];
      for (size_t i = 0; i < kCount; ++i)
        std::memcpy(&tile[i], from + place(i, kColumns, source_stride), kLanes);
      if constexpr (std::has_single_bit(kRows)) {
        for (int i = 0; i < std::countr_zero(kRows); ++i) Riffle(tile);
      } else {
        for (int i = 0; i < std::countr_zero(kColumns); ++i) UndoRiffle(tile);
      }
      for (size_t i = 0; i < kCount; ++i)
        std::memcpy(to + place(i, kRows, target_stride), &tile[i], kLanes);
    }
  }
}

void TransposeBytes(const std::byte* source, int64_t source_stride, int64_t rows, int64_t columns,
                    std::byte* target, int64_t target_stride) {
  if (rows > columns) {
    for (int64_t c = 0; c < columns; ++c)
      for (int64_t r = 0; r < rows; ++r)
        target[c * target_stride + r] = source[r * source_stride + c];
  } else {
    for (int64_t r = 0; r < rows; ++r)
      for (int64_t c = 0; c < columns; ++c)
        target[c * target_stride + r] = source[r * source_stride + c];
  }
}

}  // namespace

void Transpose8(const void* source, int64_t source_stride, int64_t rows, int64_t columns,
                void* target, int64_t target_stride) {
  // For the 2 to 4 channels of an image, or groups of a channel shuffle.
  constexpr std::array kInterleave = {TransposeTiles<2, 16>, TransposeTiles<3, 32>,
                                      TransposeTiles<4, 16>};
  constexpr std::array kSeparate = {TransposeTiles<32, 2>, TransposeTiles<32, 3>,
                                    TransposeTiles<32, 4>};
  auto* transpose = std::min(rows, columns) >= 16 ? TransposeTiles<16, 16> : TransposeBytes;
  if (rows >= 2 && rows <= 4 && target_stride == rows && columns >= (rows == 3 ? 32 : 16))
    transpose = kInterleave[rows - 2];
  if (columns >= 2 && columns <= 4 && source_stride == columns && rows >= 32)
    transpose = kSeparate[columns - 2];
  transpose(static_cast<const std::byte*>(source), source_stride, rows, columns,
            static_cast<std::byte*>(target), target_stride);
}

void Transpose32(const void* source, int64_t source_stride, int64_t rows, int64_t columns,
                 void* target, int64_t target_stride) {
  if (simd::TransposeWords(source, source_stride, rows, columns, target, target_stride)) return;
  for (int64_t r = 0; r < rows; r += 4) {
    const int64_t rest = rows - r;
    const auto transpose = rest >= 4   ? TransposeRows<4>
                           : rest == 3 ? TransposeRows<3>
                           : rest == 2 ? TransposeRows<2>
                                       : TransposeRows<1>;
    transpose(static_cast<const std::byte*>(source) + r * source_stride * kElementBytes,
              source_stride * kElementBytes, columns,
              static_cast<std::byte*>(target) + r * kElementBytes, target_stride * kElementBytes);
  }
}

}  // namespace pteron::kernels
