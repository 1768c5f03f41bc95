// Operators that rearrange elements, or make them from their arguments.
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "kernels/strided.h"
#include "kernels/table.h"

namespace pteron::kernels {
namespace {

// The output is the elements of `walk` over argument 0, from element `start` on.
absl::Status CopyWalk(Call& call, const Walk& walk, int64_t start = 0) {
  const Tensor& x = call.tensor(0);
  if (call.planning()) return call.Declare(x.dtype, walk.sizes);
  StridedCopy{x.element_size(), walk.sizes,          x.at(start),
              walk.strides,     call.output().at(0), walk.sizes.Strides()}
      .Run(&call);
  return absl::OkStatus();
}

absl::StatusOr<Shape> ShapeFrom(std::span<const int64_t> sizes) {
  PTERON_REQUIRE(sizes.size() <= kMaxRank, "rank ", sizes.size(), " is above the limit of ",
                 kMaxRank);
  return Shape(sizes);
}

// Sets every element of the output to a scalar argument.
void FillWith(const Call& call, size_t argument) {
  const Tensor& out = call.output();
  std::byte value[8] = {};
  if (call.argument(argument).kind == Argument::Kind::kDouble) {
    StoreAs(out.dtype, value, 0, call.real(argument));
  } else {
    StoreAs(out.dtype, value, 0, call.integer(argument));
  }
  StridedCopy{out.element_size(), {out.element_count()}, value, {0}, out.at(0), {1}}.Run(&call);
}

// Argument 0's bytes, as the output's dtype and `sizes`, of which one may be -1.
absl::Status Reinterpret(Call& call, std::span<const int64_t> sizes) {
  const Tensor& x = call.tensor(0);
  const Tensor& out = call.output();
  if (!call.planning()) {
    std::memmove(out.data, x.data, x.byte_size());
    return absl::OkStatus();
  }
  PTERON_ASSIGN_OR_RETURN(const Shape shape, ResolveReshape(x.shape, sizes));
  PTERON_REQUIRE(x.element_size() == out.element_size(), x.dtype, " and ", out.dtype,
                 " differ in size");
  return call.Declare(out.dtype, shape);
}

// (x, sizes)
absl::Status View(Call& call) {
  PTERON_REQUIRE(call.tensor(0).dtype == call.output().dtype, "a view keeps its dtype");
  return Reinterpret(call, call.integers(1));
}

// (x): the same bits as another dtype of the same size.
absl::Status BitCast(Call& call) { return Reinterpret(call, call.tensor(0).shape.span()); }

// (x, dims)
absl::Status Permute(Call& call) {
  PTERON_ASSIGN_OR_RETURN(const Walk walk, Permuted(call.tensor(0).shape, call.integers(1)));
  return CopyWalk(call, walk);
}

// (x, dim, start, end, step)
absl::Status Slice(Call& call) {
  const Shape& shape = call.tensor(0).shape;
  PTERON_ASSIGN_OR_RETURN(const int dim, call.dim(1, shape.rank()));
  const int64_t size = shape[dim];
  const auto bound = [&](size_t argument, int64_t absent) {
    const int64_t given = call.has(argument) ? call.integer(argument) : absent;
    return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  };
  PTERON_REQUIRE(call.integer(4) > 0, "the step must be positive, not ", call.integer(4));
  const int64_t step = std::min(call.integer(4), size + 1);
  const int64_t start = bound(2, 0);
  Walk walk{shape, shape.Strides()};
  const int64_t offset = start * walk.strides[dim];
  walk.sizes[dim] = CeilDiv(std::max<int64_t>(bound(3, size) - start, 0), step);
  walk.strides[dim] *= step;
  return CopyWalk(call, walk, offset);
}

// (x, dims)
absl::Status Flip(Call& call) {
  const Shape& shape = call.tensor(0).shape;
  Walk walk{shape, shape.Strides()};
  int64_t start = 0;
  for (const int64_t given : call.integers(1)) {
    PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(given, shape.rank()));
    start += (shape[dim] - 1) * walk.strides[dim];
    walk.strides[dim] = -walk.strides[dim];
  }
  return CopyWalk(call, walk, start);
}

// (x, sizes, implicit). A size of -1 keeps that of x.
absl::Status Expand(Call& call) {
  const Shape& from = call.tensor(0).shape;
  PTERON_ASSIGN_OR_RETURN(Shape shape, ShapeFrom(call.integers(1)));
  bool fits = shape.rank() >= from.rank();
  for (int dim = 0; fits && dim < from.rank(); ++dim) {
    int64_t& size = shape[shape.rank() - from.rank() + dim];
    if (size == -1) size = from[dim];
    fits = size == from[dim] || from[dim] == 1;
  }
  PTERON_REQUIRE(fits, "cannot expand ", from, " to ", call.integers(1));
  return CopyWalk(call, {shape, BroadcastStrides(from, shape.rank())});
}

// (tensors, dim)
absl::Status Concatenate(Call& call) {
  const std::span<Tensor* const> parts = call.tensors(0);
  const Tensor& out = call.output();
  PTERON_ASSIGN_OR_RETURN(const int dim, call.dim(1, out.rank()));
  if (call.planning()) {
    PTERON_REQUIRE(!parts.empty(), "there is nothing to concatenate");
    Shape shape = parts[0]->shape;
    int64_t total = 0;
    for (const Tensor* part : parts) {
      if (part->rank() == out.rank() && shape.rank() == out.rank()) shape[dim] = part->shape[dim];
      PTERON_REQUIRE(part->dtype == out.dtype && part->rank() == out.rank() && part->shape == shape,
                     "cannot concatenate ", parts[0]->dtype, parts[0]->shape, " and ", part->dtype,
                     part->shape, " along dimension ", dim);
      total = CheckedAdd(total, shape[dim]).value_or(std::numeric_limits<int64_t>::max());
    }
    shape[dim] = total;
    return call.Declare(out.dtype, shape);
  }
  const Around whole(out.shape, dim);
  int64_t offset = 0;
  for (const Tensor* part : parts) {
    const int64_t run = part->shape[dim] * whole.inner;
    StridedCopy{out.element_size(), {whole.outer, run}, part->at(0),
                {run, 1},           out.at(offset),     {whole.size * whole.inner, 1}}
        .Run(&call);
    offset += run;
  }
  return absl::OkStatus();
}

// (x, pads, value). The pads are (before, after) pairs from the last dimension backwards; a
// negative one crops.
absl::Status Pad(Call& call) {
  const Tensor& x = call.tensor(0);
  const std::span<const int64_t> pads = call.integers(1);
  PTERON_REQUIRE(pads.size() % 2 == 0 && std::ssize(pads) / 2 <= x.rank(), "the pads ", pads,
                 " do not fit rank ", x.rank());
  Shape shape = x.shape;
  Shape kept = x.shape;
  Shape before = Shape::Filled(x.rank(), 0);
  for (size_t i = 0; i < pads.size(); i += 2) {
    const int dim = x.rank() - 1 - static_cast<int>(i / 2);
    PTERON_REQUIRE(std::min(pads[i], pads[i + 1]) >= -kMaxTensorBytes &&
                       std::max(pads[i], pads[i + 1]) <= kMaxTensorBytes,
                   "the pads ", pads, " are too large");
    before[dim] = pads[i];
    shape[dim] += pads[i] + pads[i + 1];
    kept[dim] += std::min<int64_t>(pads[i], 0) + std::min<int64_t>(pads[i + 1], 0);
  }
  if (call.planning()) return call.Declare(x.dtype, shape);
  FillWith(call, 2);
  if (std::ranges::any_of(kept, [](int64_t size) { return size <= 0; })) return absl::OkStatus();
  StridedCopy copy{x.element_size(),    kept,           x.at(0), x.shape.Strides(),
                   call.output().at(0), shape.Strides()};
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (before[dim] < 0) copy.source -= before[dim] * copy.source_strides[dim] * x.element_size();
    if (before[dim] > 0) copy.target += before[dim] * copy.target_strides[dim] * x.element_size();
  }
  copy.Run(&call);
  return absl::OkStatus();
}

// (count): 0, 1, 2 and so on.
absl::Status Arange(Call& call) {
  const Tensor& out = call.output();
  const double count = std::ceil(call.real(0));
  PTERON_REQUIRE(count >= 0 && count <= kMaxTensorBytes, "cannot count to ", count);
  if (call.planning()) return call.Declare(out.dtype, {static_cast<int64_t>(count)});
  for (int64_t i = 0; i < out.shape[0]; ++i) StoreAs(out.dtype, out.data, i, i);
  return absl::OkStatus();
}

// (values, sizes): brings integers that were worked out from shapes into a tensor.
absl::Status FromIntegers(Call& call) {
  const Tensor& out = call.output();
  const std::span<const int64_t> values = call.integers(0);
  if (!call.planning()) {
    CastElements(DType::kInt64, values.data(), out.dtype, out.data, std::ssize(values));
    return absl::OkStatus();
  }
  PTERON_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(call.integers(1)));
  PTERON_REQUIRE(CheckedByteSize(DType::kInt8, shape.span()) == std::ssize(values), values.size(),
                 " values do not fill the shape ", shape);
  return call.Declare(out.dtype, shape);
}

// (condition, message): fails unless the condition's one element is true.
absl::Status Require(Call& call) {
  const Tensor& condition = call.tensor(0);
  PTERON_REQUIRE(condition.element_count() == 1, "the condition has the shape ", condition.shape);
  PTERON_REQUIRE(call.planning() || LoadAs<double>(condition.dtype, condition.data, 0) != 0,
                 Printable(call.text(1)));
  return absl::OkStatus();
}

constexpr Kernel kKernels[] = {
    {"aten::view_copy.out", "TI>T", View, Trait::kView},
    {"aten::permute_copy.out", "TI>T", Permute, Trait::kMovesData},
    {"aten::slice_copy.Tensor_out", "Tii?i?i>T", Slice, Trait::kMovesData},
    {"aten::flip.out", "TI>T", Flip, Trait::kMovesData},
    {"aten::expand_copy.out", "TIb>T", Expand, Trait::kMovesData},
    {"aten::cat.out", "Li>T", Concatenate, Trait::kMovesData},
    {"aten::constant_pad_nd.out", "AIs>A", Pad},
    {"aten::arange.out", "s>A", Arange},
    {"pteron::bit_cast", "T>T", BitCast},
    {"pteron::from_integers", "II>A", FromIntegers},
    {"pteron::require", "AS>", Require},
};

}  // namespace

KernelList CopyKernels() { return kKernels; }

}  // namespace pteron::kernels
