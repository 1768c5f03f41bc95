// Operators that take positions from a tensor. Every position is checked before it is used.
#include <algorithm>
#include <cstring>

#include "base/cast.h"
#include "kernels/core/elementwise.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/core/weight_format.h"
#include "ops/index.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

int64_t IndexAt(const Tensor& indices, int64_t i) {
  return indices.dtype == DType::kInt64 ? indices.as<int64_t>()[i] : indices.as<int32_t>()[i];
}

absl::Status OutOfRange(int64_t index, int64_t size) {
  return Invalid("index ", index, " is out of range for a dimension of size ", size);
}

// Calls visit(a pointer to the indices), so that a loop need not ask for their type.
auto WithIndices(const Tensor& indices, auto visit) {
  return indices.dtype == DType::kInt64 ? visit(indices.as<const int64_t>())
                                        : visit(indices.as<const int32_t>());
}

absl::Status CheckIndices(const Tensor& indices, int64_t size) {
  return WithIndices(indices, [&](const auto* first) {
    const auto* const end = first + indices.element_count();
    const auto* const bad = std::find_if(first, end, [=](int64_t index) {
      return static_cast<uint64_t>(index) >= static_cast<uint64_t>(size);
    });
    return bad == end ? absl::OkStatus() : OutOfRange(*bad, size);
  });
}

absl::Status FlatIndex(Call& call, const Args<native::FlatIndex>& args) {
  const Tensor& indices = args.coordinates;
  const std::span<const int64_t> sizes = args.sizes;
  PTERON_REQUIRE(indices.rank() > 0 && indices.shape.back() == std::ssize(sizes) &&
                     CheckedByteSize(DType::kInt8, sizes),
                 "indices of shape ", indices.shape, " do not address the sizes ", sizes);
  if (call.planning())
    return call.Declare(DType::kInt64, indices.shape.Slice(0, indices.rank() - 1));
  auto* const positions = call.output().as<int64_t>();
  const int64_t count = call.output().element_count();
  const int64_t axes = std::ssize(sizes);
  if (axes == 0) std::fill_n(positions, count, 0);
  return WithIndices(indices, [&](const auto* coordinates) {
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t size = sizes[axis];
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = coordinates[i * axes + axis];
        const int64_t wrapped = index < 0 ? index + size : index;
        if (static_cast<uint64_t>(wrapped) >= static_cast<uint64_t>(size))
          return OutOfRange(index, size);
        positions[i] = axis == 0 ? wrapped : positions[i] * size + wrapped;
      }
    }
    return absl::OkStatus();
  });
}

// Reading packed rows lets a tied embedding be stored once.
absl::Status IndexSelect(Call& call, const Args<aten::IndexSelect>& args) {
  const Tensor& x = args.self;
  const Tensor& indices = args.index;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, x.rank()));
  const bool packed = x.layout != Layout::kRowMajor;
  PTERON_REQUIRE(indices.rank() <= 1, "the indices have the shape ", indices.shape);
  PTERON_REQUIRE(!packed || (x.rank() == 2 && dim == 0),
                 "only rows of a packed matrix can be taken");
  const int64_t count = indices.element_count();
  if (call.planning()) {
    Shape shape = x.shape;
    shape[dim] = count;
    return call.Declare(x.dtype, shape);
  }
  const Around from(x.shape, dim);
  PTERON_RETURN_IF_ERROR(CheckIndices(indices, from.size));
  const int64_t bytes = from.inner * x.element_size();
  call.ForRanges(from.outer * count, from.inner, [&](int64_t begin, int64_t end, int) {
    const std::byte* plane = x.at(begin / count * from.size * from.inner);
    std::byte* target = call.output().at(begin * from.inner);
    for (int64_t row = begin, i = begin % count; row < end; ++row, target += bytes) {
      if (packed) {
        FormatOf(x.layout).Read(x, IndexAt(indices, i) * from.inner, from.inner, target);
      } else {
        CopyElements(target, plane + IndexAt(indices, i) * bytes, bytes);
      }
      if (++i == count) {
        i = 0;
        plane += from.size * bytes;
      }
    }
  });
  return absl::OkStatus();
}

// The elements of x that `indices` lines up with, leaving out the move along `dim`.
absl::StatusOr<Walk> AlignedWalk(const Tensor& x, const Tensor& indices, int dim) {
  Walk walk{indices.shape, x.shape.Strides().Slice(0, std::min(indices.rank(), x.rank()))};
  bool fits = indices.rank() <= x.rank() && dim < indices.rank();
  for (int d = 0; fits && d < indices.rank(); ++d)
    fits = d == dim || indices.shape[d] <= x.shape[d];
  PTERON_REQUIRE(fits, "indices of shape ", indices.shape, " do not fit data of shape ", x.shape);
  walk.strides[dim] = 0;
  return walk.Merged();
}

// Calls visit(i, position) for the indices in [begin, end), each of which moves by `stride`.
void ForEachPosition(const Walk& walk, const Tensor& indices, int64_t stride, int64_t begin,
                     int64_t end, auto visit) {
  const int64_t length = walk.sizes.back();
  const int64_t step = walk.strides.back();
  WithIndices(indices, [&](const auto* index) {
    for (int64_t i = begin; i < end;) {
      const int64_t stop = std::min(end, (i / length + 1) * length);
      for (int64_t offset = walk.OffsetOf(i); i < stop; ++i, offset += step)
        visit(i, offset + index[i] * stride);
    }
  });
}

absl::Status Gather(Call& call, const Args<aten::Gather>& args) {
  const Tensor& x = args.self;
  const Tensor& indices = args.index;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, x.rank()));
  PTERON_REQUIRE(indices.rank() == x.rank(), "the indices and the data differ in rank");
  PTERON_ASSIGN_OR_RETURN(const Walk walk, AlignedWalk(x, indices, dim));
  if (call.planning()) return call.Declare(x.dtype, indices.shape);
  const Around from(x.shape, dim);
  PTERON_RETURN_IF_ERROR(CheckIndices(indices, from.size));
  const int64_t size = x.element_size();
  call.ForRanges(indices.element_count(), 8, [&](int64_t begin, int64_t end, int) {
    ForEachPosition(
        walk, indices, from.inner, begin, end,
        [size, targets = call.output().at(0), sources = x.at(0)](int64_t i, int64_t position) {
          CopyElements(targets + i * size, sources + position * size, size);
        });
  });
  return absl::OkStatus();
}

template <typename T>
void CombineScattered(std::string_view reduction, DType dtype, std::byte* target,
                      const std::byte* source, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T a = LoadAs<T>(dtype, target, i);
    const T b = LoadAs<T>(dtype, source, i);
    T result = reduction == "max" ? std::max(a, b) : std::min(a, b);
    if (reduction == "add") result = static_cast<T>(Wrapping(a) + Wrapping(b));
    if (reduction == "mul") result = static_cast<T>(Wrapping(a) * Wrapping(b));
    StoreAs(dtype, target, i, result);
  }
}

// Overlapping frames are added up this way.
void AddScatteredFloats(std::string_view /*reduction*/, DType /*dtype*/, std::byte* target,
                        const std::byte* source, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    reinterpret_cast<float*>(target)[i] += reinterpret_cast<const float*>(source)[i];
}

absl::Status Scatter(Call& call, const Args<native::Scatter>& args) {
  const Tensor& x = args.input;
  const Tensor& indices = args.indices;
  const Tensor& updates = args.updates;
  const std::string_view reduction = args.reduction;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, x.rank()));
  PTERON_ASSIGN_OR_RETURN(const Walk walk, AlignedWalk(x, indices, dim));
  if (call.planning()) {
    Shape expected = indices.shape;
    for (int d = indices.rank(); d < x.rank(); ++d) expected.push_back(x.shape[d]);
    PTERON_REQUIRE(updates.dtype == x.dtype && updates.shape == expected, "the updates are ",
                   updates.dtype, updates.shape, ", and must be ", x.dtype, expected);
    PTERON_REQUIRE(reduction == "none" || reduction == "add" || reduction == "mul" ||
                       reduction == "max" || reduction == "min",
                   "unknown reduction ", Quoted(reduction));
    return call.Declare(x.dtype, x.shape);
  }
  const Around to(x.shape, dim);
  PTERON_RETURN_IF_ERROR(CheckIndices(indices, to.size));
  const Tensor& out = call.output();
  if (out.data != x.data) std::memcpy(out.data, x.data, x.byte_size());
  const int64_t slice = x.shape.Product(indices.rank(), x.rank());
  const int64_t size = x.element_size();
  const bool replaces = reduction == "none";
  auto* combine =
      x.dtype == DType::kUInt64 ? CombineScattered<uint64_t> : CombineScattered<int64_t>;
  if (IsFloating(x.dtype)) combine = CombineScattered<double>;
  if (x.dtype == DType::kFloat32 && reduction == "add") combine = AddScatteredFloats;
  ForEachPosition(walk, indices, to.inner, 0, indices.element_count(),
                  [&, targets = out.at(0), sources = updates.at(0)](int64_t i, int64_t position) {
                    std::byte* const target = targets + position * size;
                    const std::byte* const source = sources + i * slice * size;
                    if (replaces) {
                      CopyElements(target, source, slice * size);
                    } else {
                      combine(reduction, x.dtype, target, source, slice);
                    }
                  });
  return absl::OkStatus();
}

constexpr Kernel kIndexKernels[] = {
    PTERON_KERNEL(native::kFlatIndex, FlatIndex(call, args)),
    PTERON_KERNEL(aten::kIndexSelect, IndexSelect(call, args)),
    PTERON_KERNEL(aten::kGather, Gather(call, args)),
    PTERON_KERNEL(native::kScatter, Scatter(call, args)),
};

}  // namespace

KernelList IndexKernels() { return {kLinked<kIndexKernels>}; }

}  // namespace pteron::kernels
