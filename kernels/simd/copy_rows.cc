// Where a length is no multiple of a vector, the last one overlaps its neighbour.
#include "kernels/simd/targets.h"

#include <algorithm>
#include <cstring>

#include "kernels/simd/copy_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/copy_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pteron::kernels::simd::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<Floats> kWords;
constexpr int64_t kVectorBytes = std::max<int64_t>(kLanes * 4, 16);
// The C library's ways with long runs repay its call.
constexpr int64_t kLongestShortRun = 2048;

template <int64_t kPiece>
void CopyInPieces(const std::byte* source, int64_t source_stride, std::byte* target,
                  int64_t target_stride, int64_t rows, int64_t bytes) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece)
      return CopyInPieces<kPiece / 2>(source, source_stride, target, target_stride, rows, bytes);
  }
  const auto copy = [](const std::byte* from, std::byte* to) PTERON_INLINED {
    if constexpr (kPiece > 16) {
      const hn::CappedTag<uint8_t, kPiece> piece;
      hn::StoreU(hn::LoadU(piece, reinterpret_cast<const uint8_t*>(from)), piece,
                 reinterpret_cast<uint8_t*>(to));
    } else {
      std::memcpy(to, from, kPiece);
    }
  };
  const int64_t last = bytes - kPiece;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* const from = source + row * source_stride;
    std::byte* const to = target + row * target_stride;
    for (int64_t i = 0; kPiece == kVectorBytes && i < last; i += kPiece) copy(from + i, to + i);
    if (kPiece < kVectorBytes) copy(from, to);
    copy(from + last, to + last);
  }
}

void CopyEachRow(const std::byte* source, int64_t source_stride, std::byte* target,
                 int64_t target_stride, int64_t rows, int64_t bytes) {
  if (bytes == 0) return;
  if (bytes <= kLongestShortRun)
    return CopyInPieces<kVectorBytes>(source, source_stride, target, target_stride, rows, bytes);
  for (int64_t row = 0; row < rows; ++row)
    std::memcpy(target + row * target_stride, source + row * source_stride, bytes);
}

// A row's last vector spills into the next row, which is filled after it.
void RepeatEachWord(const std::byte* source, int64_t source_stride, std::byte* target, int64_t rows,
                    int64_t count) {
  const int64_t total = rows * count;
  for (int64_t row = 0; row < rows; ++row) {
    uint32_t word;
    std::memcpy(&word, source + row * source_stride, 4);
    const int64_t end = (row + 1) * count;
    int64_t i = row * count;
    for (const auto copies = hn::Set(kWords, word); i < end && i + kLanes <= total; i += kLanes)
      std::memcpy(target + i * 4, &copies, kLanes * 4);
    for (; i < end; ++i) std::memcpy(target + i * 4, &word, 4);
  }
}

template <typename T>
void PairEach(const std::byte* first, const std::byte* second, int64_t count, std::byte* target) {
  const hn::ScalableTag<T> tag;
  constexpr auto kSize = int64_t{sizeof(T)};
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreInterleaved2(hn::LoadU(tag, reinterpret_cast<const T*>(first) + i),
                          hn::LoadU(tag, reinterpret_cast<const T*>(second) + i), tag,
                          reinterpret_cast<T*>(target) + 2 * i);
  }
  _Pragma("GCC unroll 1") for (; i < count; ++i) {
    std::memcpy(target + 2 * i * kSize, first + i * kSize, kSize);
    std::memcpy(target + (2 * i + 1) * kSize, second + i * kSize, kSize);
    asm("" : "+r"(i));  // too short a loop to vectorise
  }
}

void PairEachElement(const std::byte* first, const std::byte* second, int64_t size, int64_t count,
                     std::byte* target) {
  (size == 1 ? PairEach<uint8_t> : PairEach<uint32_t>)(first, second, count, target);
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

// Four words from each of several rows, side by side.
template <size_t kCount>
HWY_INLINE auto LoadQuarters(const uint32_t* source, int64_t stride) {
  const hn::FixedTag<uint32_t, kCount> tag;
  if constexpr (kCount == 4) {
    return hn::LoadU(tag, source);
  } else {
    return hn::Combine(tag, LoadQuarters<kCount / 2>(source + int64_t{kCount / 8} * stride, stride),
                       LoadQuarters<kCount / 2>(source, stride));
  }
}

// A tile is kRows by 4. The loads exchange its squares, and shuffles transpose each of those.
template <int64_t kRows, int64_t kStacked = 1>
void TransposeTiles(const uint32_t* source, int64_t source_stride, int64_t rows, int64_t columns,
                    uint32_t* target, int64_t target_stride) {
  const hn::FixedTag<uint32_t, kRows> tag;
  for (int64_t r = 0; r < rows; r += kStacked * kRows) {
    for (int64_t tile = 0; tile < (columns + 3) / 4 * kStacked; ++tile) {
      const int64_t row = std::min(r + (tile & (kStacked - 1)) * kRows, rows - kRows);
      const int64_t column = std::min(tile / kStacked * 4, columns - 4);
      const auto load = [&](int64_t i) PTERON_INLINED {
        return LoadQuarters<kRows>(source + (row + i) * source_stride + column, 4 * source_stride);
      };
      const auto store = [&](int64_t i, auto a, auto b) PTERON_INLINED {
        uint32_t* const to = target + (column + i) * target_stride + row;
        hn::StoreU(hn::InterleaveLower(tag, a, b), tag, to);
        hn::StoreU(hn::InterleaveUpper(tag, a, b), tag, to + target_stride);
      };
      const decltype(load(0)) in[] = {load(0), load(1), load(2), load(3)};
      store(0, hn::InterleaveLower(tag, in[0], in[2]), hn::InterleaveLower(tag, in[1], in[3]));
      store(2, hn::InterleaveUpper(tag, in[0], in[2]), hn::InterleaveUpper(tag, in[1], in[3]));
    }
  }
}

// For the 2 to 4 channels of an image, or the groups of a channel shuffle.
template <int kPlanes>
void Interleave(const uint32_t* planes, int64_t stride, int64_t count, uint32_t* target) {
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t i = std::min(next, count - kLanes);
    const auto at = [&](int plane)
                        PTERON_INLINED { return hn::LoadU(kWords, planes + plane * stride + i); };
    uint32_t* const to = target + i * kPlanes;
    if constexpr (kPlanes == 2) hn::StoreInterleaved2(at(0), at(1), kWords, to);
    if constexpr (kPlanes == 3) hn::StoreInterleaved3(at(0), at(1), at(2), kWords, to);
    if constexpr (kPlanes == 4) hn::StoreInterleaved4(at(0), at(1), at(2), at(3), kWords, to);
  }
}

template <int kPlanes>
void Separate(const uint32_t* source, int64_t count, uint32_t* planes, int64_t stride) {
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t i = std::min(next, count - kLanes);
    hn::Vec<decltype(kWords)> parts[kPlanes];
    const uint32_t* const from = source + i * kPlanes;
    if constexpr (kPlanes == 2) hn::LoadInterleaved2(kWords, from, parts[0], parts[1]);
    if constexpr (kPlanes == 3) hn::LoadInterleaved3(kWords, from, parts[0], parts[1], parts[2]);
    for (int plane = 0; plane < kPlanes; ++plane)
      hn::StoreU(parts[plane], kWords, planes + plane * stride + i);
  }
}

bool TransposeBlock(const void* source, int64_t source_stride, int64_t rows, int64_t columns,
                    void* target, int64_t target_stride) {
  const auto* const from = static_cast<const uint32_t*>(source);
  auto* const to = static_cast<uint32_t*>(target);
  // Target lines that compete for a few sets of the cache must be filled at one visit.
  if (kLanes == 8 && rows >= 16 && columns >= 4 && target_stride % 512 == 0 &&
      source_stride % 512 != 0) {
    TransposeTiles<8, 2>(from, source_stride, rows, columns, to, target_stride);
  } else if (rows >= 8 && columns >= 4) {
    (rows >= kLanes ? TransposeTiles<kLanes> : TransposeTiles<8>)(from, source_stride, rows,
                                                                  columns, to, target_stride);
  } else if (rows >= 2 && rows <= 4 && target_stride == rows && columns >= kLanes) {
    (rows == 2 ? Interleave<2> : (rows == 3 ? Interleave<3> : Interleave<4>))(from, source_stride,
                                                                              columns, to);
  } else if (columns >= 2 && source_stride == columns && rows >= kLanes) {
    (columns == 2 ? Separate<2> : Separate<3>)(from, rows, to, target_stride);
  } else {
    return false;
  }
  return true;
}

#else

bool TransposeBlock(const void*, int64_t, int64_t, int64_t, void*, int64_t) { return false; }

#endif

}  // namespace
}  // namespace pteron::kernels::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron::kernels::simd {

HWY_EXPORT(CopyEachRow);
HWY_EXPORT(PairEachElement);
HWY_EXPORT(RepeatEachWord);
HWY_EXPORT(TransposeBlock);

void CopyRows(const std::byte* source, int64_t source_stride, std::byte* target,
              int64_t target_stride, int64_t rows, int64_t bytes) {
  HWY_DYNAMIC_DISPATCH(CopyEachRow)(source, source_stride, target, target_stride, rows, bytes);
}

void RepeatWords(const std::byte* source, int64_t source_stride, std::byte* target, int64_t rows,
                 int64_t count) {
  HWY_DYNAMIC_DISPATCH(RepeatEachWord)(source, source_stride, target, rows, count);
}

void PairElements(const std::byte* first, const std::byte* second, int64_t size, int64_t count,
                  std::byte* target) {
  HWY_DYNAMIC_DISPATCH(PairEachElement)(first, second, size, count, target);
}

bool TransposeWords(const void* source, int64_t source_stride, int64_t rows, int64_t columns,
                    void* target, int64_t target_stride) {
  return HWY_DYNAMIC_DISPATCH(TransposeBlock)(source, source_stride, rows, columns, target,
                                              target_stride);
}

}  // namespace pteron::kernels::simd
#endif
