#include "kernels/core/strided.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/core/transpose.h"
#include "kernels/simd/copy_rows.h"

namespace pteron::kernels {
namespace {

// A square of this many elements fits in the level 1 cache from both sides of a transposition.
constexpr int64_t kTransposeBlock = 64;
constexpr int64_t kLongestRun = 4096;
constexpr int64_t kSmallestPlane = 64;
constexpr int64_t kShortestVectorRun = 16;

template <size_t kSize>
void CopyRunOf(const std::byte* source, int64_t source_stride, std::byte* target,
               int64_t target_stride, int64_t count) {
  constexpr auto kStep = static_cast<int64_t>(kSize);
  if (source_stride == 0 && target_stride == 1) {
    std::byte value[kSize];
    std::memcpy(value, source, kSize);
    for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * kStep, value, kSize);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * target_stride * kStep, source + i * source_stride * kStep, kSize);
  }
}

inline void CopyRun(int64_t size, const std::byte* source, int64_t source_stride, std::byte* target,
                    int64_t target_stride, int64_t count) {
  if (source_stride == 1 && target_stride == 1 && count > 4) {
    std::memcpy(target, source, count * size);
  } else if (size == 4) {
    CopyRunOf<4>(source, source_stride, target, target_stride, count);
  } else if (size == 8) {
    CopyRunOf<8>(source, source_stride, target, target_stride, count);
  } else if (size == 16) {
    CopyRunOf<16>(source, source_stride, target, target_stride, count);
  } else if (size == 2) {
    CopyRunOf<2>(source, source_stride, target, target_stride, count);
  } else {
    CopyRunOf<1>(source, source_stride, target, target_stride, count);
  }
}

struct Axis {
  int64_t size = 1;
  int64_t source = 0;
  int64_t target = 0;
};

// A copy as planes, each cut into blocks of rows by columns.
class BlockedCopy {
 public:
  explicit BlockedCopy(const StridedCopy& copy) : copy_(copy) {
    for (int dim = 0; dim < copy.sizes.rank(); ++dim) {
      Add({copy.sizes[dim], copy.source_strides[dim], copy.target_strides[dim]});
    }
    if (count_ > 0) columns_ = Take(count_ - 1);
    // Rows go along the source's densest dimension if the columns do not.
    const bool transposes = std::abs(columns_.source) > 1;
    int rows = count_ - 1;
    for (int i = 0; transposes && i < count_; ++i) {
      if (std::abs(axes_[i].source) < std::abs(axes_[rows].source)) rows = i;
    }
    if (count_ > 0) rows_ = Take(EnoughRows(rows));
    const bool has_runs = columns_.source == 1 && columns_.target == 1;
    if (!has_runs && columns_.size < 8 && rows_.size > columns_.size) std::swap(rows_, columns_);
    const bool square = transposes && rows_.size >= 8;
    // A few rows may be interleaved, so a block takes all of them.
    const int64_t longest = rows_.size < 8 ? kLongestRun / rows_.size : kLongestRun;
    const int64_t side = copy.element_size > 4 ? kTransposeBlock / 2 : kTransposeBlock;
    block_columns_ = std::min(columns_.size, square ? side : longest);
    block_rows_ = std::min(rows_.size, square ? side : kLongestRun / block_columns_);
    row_blocks_ = CeilDiv(rows_.size, block_rows_);
    column_blocks_ = CeilDiv(columns_.size, block_columns_);
  }

  int64_t block_count() const {
    int64_t count = row_blocks_ * column_blocks_;
    for (int i = 0; i < count_; ++i) count *= axes_[i].size;
    return count;
  }
  int64_t block_size() const { return block_rows_ * block_columns_; }

  void CopyBlocks(int64_t begin, int64_t end) const {
    for (int64_t block = begin; block < end; ++block) CopyBlock(block);
  }

 private:
  void Add(Axis axis) {
    if (axis.size == 1) return;
    Axis* outer = count_ > 0 ? &axes_[count_ - 1] : nullptr;
    if (outer != nullptr && outer->source == axis.source * axis.size &&
        outer->target == axis.target * axis.size) {
      *outer = {outer->size * axis.size, axis.source, axis.target};
    } else {
      axes_[count_++] = axis;
    }
  }

  // Where a plane would be done sooner than it is found, the nearest longer axis gives the rows.
  int EnoughRows(int rows) const {
    if (axes_[rows].size >= kShortestVectorRun) return rows;
    for (int i = count_ - 1; i >= 0 && axes_[rows].size * columns_.size < kSmallestPlane; --i) {
      if (axes_[i].size > 2 * axes_[rows].size) rows = i;
    }
    return rows;
  }

  Axis Take(int index) {
    const Axis axis = axes_[index];
    for (--count_; index < count_; ++index) axes_[index] = axes_[index + 1];
    return axis;
  }

  void CopyBlock(int64_t block) const {
    // A division takes as long as copying a small block.
    const auto next_index = [&block](int64_t count) -> int64_t {
      if (count == 1) return 0;
      return block < count ? std::exchange(block, 0) : std::exchange(block, block / count) % count;
    };
    const int64_t column = next_index(column_blocks_) * block_columns_;
    const int64_t row = next_index(row_blocks_) * block_rows_;
    int64_t source = row * rows_.source + column * columns_.source;
    int64_t target = row * rows_.target + column * columns_.target;
    for (int i = count_ - 1; i >= 0; --i) {
      const int64_t index = next_index(axes_[i].size);
      source += index * axes_[i].source;
      target += index * axes_[i].target;
    }
    const int64_t size = copy_.element_size;
    const int64_t rows = std::min(block_rows_, rows_.size - row);
    const int64_t columns = std::min(block_columns_, columns_.size - column);
    const std::byte* const from = copy_.source + source * size;
    std::byte* const to = copy_.target + target * size;
    if (columns_.source == 1 && columns_.target == 1)
      return simd::CopyRows(from, rows_.source * size, to, rows_.target * size, rows,
                            columns * size);
    if (size == 4 && columns_.source == 1 && rows_.target == 1)
      return Transpose32(from, rows_.source, rows, columns, to, columns_.target);
    if (size == 4 && rows_.source == 1 && columns_.target == 1 && rows >= 2)
      return Transpose32(from, columns_.source, columns, rows, to, rows_.target);
    if (size == 1 && columns_.source == 1 && rows_.target == 1)
      return Transpose8(from, rows_.source, rows, columns, to, columns_.target);
    if (size == 1 && rows_.source == 1 && columns_.target == 1)
      return Transpose8(from, columns_.source, columns, rows, to, rows_.target);
    for (int64_t r = 0; r < rows; ++r) {
      CopyRun(size, from + r * rows_.source * size, columns_.source, to + r * rows_.target * size,
              columns_.target, columns);
    }
  }

  const StridedCopy& copy_;
  Axis axes_[kMaxRank];
  int count_ = 0;
  Axis rows_;
  Axis columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t row_blocks_;
  int64_t column_blocks_;
};

}  // namespace

Walk Walk::Merged() const {
  Walk merged;
  for (int dim = 0; dim < sizes.rank(); ++dim) {
    if (sizes[dim] == 1) continue;
    if (merged.sizes.rank() > 0 && merged.strides.back() == strides[dim] * sizes[dim]) {
      merged.sizes.back() *= sizes[dim];
      merged.strides.back() = strides[dim];
    } else {
      merged.sizes.push_back(sizes[dim]);
      merged.strides.push_back(strides[dim]);
    }
  }
  if (merged.sizes.rank() == 0) return {{1}, {1}};
  return merged;
}

int64_t Walk::OffsetOf(int64_t index) const {
  int64_t offset = 0;
  for (int dim = sizes.rank() - 1; index > 0 && dim >= 0; index /= sizes[dim--]) {
    offset += index % sizes[dim] * strides[dim];
  }
  return offset;
}

void GatherRange(const Walk& walk, int64_t element_size, const std::byte* source, int64_t first,
                 int64_t count, std::byte* target) {
  const int last = walk.sizes.rank() - 1;
  int64_t index[kMaxRank];
  int64_t offset = 0;
  for (int dim = last; dim >= 0; first /= walk.sizes[dim--]) {
    index[dim] = first % walk.sizes[dim];
    offset += index[dim] * walk.strides[dim];
  }
  while (count > 0) {
    const int64_t run = std::min(count, walk.sizes[last] - index[last]);
    const std::byte* const from = source + offset * element_size;
    const int64_t stride = walk.strides[last];
    // Whole runs go many at a time.
    int64_t rows = 1;
    if (last > 0 && index[last] == 0 && (stride == 1 || (stride == 0 && element_size == 4))) {
      rows = std::min(count / run, walk.sizes[last - 1] - index[last - 1]);
      const int64_t step = walk.strides[last - 1] * element_size;
      if (stride == 0) simd::RepeatWords(from, step, target, rows, run);
      if (stride == 1)
        simd::CopyRows(from, step, target, run * element_size, rows, run * element_size);
      index[last - 1] += rows - 1;
      offset += (rows - 1) * walk.strides[last - 1];
    } else if (stride == 0 && element_size == 4) {
      simd::RepeatWords(from, 0, target, 1, run);
    } else {
      CopyRun(element_size, from, stride, target, 1, run);
    }
    target += rows * run * element_size;
    count -= rows * run;
    offset -= index[last] * stride;
    index[last] = 0;
    for (int dim = last - 1; dim >= 0; --dim) {
      offset += walk.strides[dim];
      if (++index[dim] < walk.sizes[dim]) break;
      offset -= index[dim] * walk.strides[dim];
      index[dim] = 0;
    }
  }
}

void StridedCopy::Run(const Call* call) const {
  if (sizes.element_count() == 0) return;
  const BlockedCopy blocks(*this);
  if (call == nullptr) return blocks.CopyBlocks(0, blocks.block_count());
  call->ForRanges(blocks.block_count(), blocks.block_size(),
                  [&](int64_t begin, int64_t end, int) { blocks.CopyBlocks(begin, end); });
}

absl::StatusOr<Shape> ResolveReshape(const Shape& from, std::span<const int64_t> sizes) {
  PTERON_REQUIRE(sizes.size() <= kMaxRank, "rank ", sizes.size(), " is above the limit of ",
                 kMaxRank);
  Shape shape(sizes);
  const auto free = static_cast<int>(std::ranges::find(sizes, -1) - sizes.begin());
  if (free < shape.rank()) {
    shape[free] = 1;
    const int64_t rest = CheckedByteSize(DType::kUInt8, shape.span()).value_or(0);
    shape[free] = rest > 0 ? from.element_count() / rest : -1;
  }
  PTERON_REQUIRE(CheckedByteSize(DType::kUInt8, shape.span()) == from.element_count(),
                 "cannot reshape ", from, " to ", sizes);
  return shape;
}

absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int dim = 0; dim < shorter.rank(); ++dim) {
    int64_t& size = result[result.rank() - shorter.rank() + dim];
    PTERON_REQUIRE(size == shorter[dim] || size == 1 || shorter[dim] == 1, "the shapes ", a,
                   " and ", b, " cannot be broadcast together");
    if (size == 1) size = shorter[dim];
  }
  return result;
}

Shape BroadcastStrides(const Shape& from, int rank) {
  Shape strides = Shape::Filled(rank, 0);
  int64_t stride = 1;
  for (int dim = from.rank() - 1; dim >= 0; stride *= from[dim--]) {
    if (from[dim] != 1) strides[rank - from.rank() + dim] = stride;
  }
  return strides;
}

absl::StatusOr<Walk> Permuted(const Shape& shape, std::span<const int64_t> dims) {
  PTERON_REQUIRE(std::ssize(dims) == shape.rank(), dims, " does not permute the shape ", shape);
  const Shape strides = shape.Strides();
  Walk walk;
  uint32_t seen = 0;
  for (const int64_t given : dims) {
    PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(given, shape.rank()));
    PTERON_REQUIRE((seen >> dim & 1) == 0, dims, " names a dimension twice");
    seen |= 1U << dim;
    walk.sizes.push_back(shape[dim]);
    walk.strides.push_back(strides[dim]);
  }
  return walk;
}

}  // namespace pteron::kernels
