// ExecuTorch's other ways to walk over a tensor, and to split and join tensors.
#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "kernels/aten/copy.h"
#include "kernels/aten/join_rows.h"
#include "kernels/core/steps.h"
#include "kernels/core/table.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/layers.h"
#include "ops/rearrange.h"

namespace pteron::kernels {
namespace {

Walk Whole(const Tensor& x) { return {x.shape, x.shape.Strides()}; }

Walk Without(const Walk& walk, int dim, int other = -1) {
  Walk rest;
  for (int d = 0; d < walk.sizes.rank(); ++d) {
    if (d == dim || d == other) continue;
    rest.sizes.push_back(walk.sizes[d]);
    rest.strides.push_back(walk.strides[d]);
  }
  return rest;
}

absl::Status Append(Walk& walk, int64_t size, int64_t stride) {
  PTERON_REQUIRE(walk.sizes.rank() < kMaxRank, "the result's rank is above the limit of ",
                 kMaxRank);
  walk.sizes.push_back(size);
  walk.strides.push_back(stride);
  return absl::OkStatus();
}

absl::Status Reshape(Call& call, const Tensor& x, const Shape& shape) {
  return CopyWalk(call, x, Whole(x), 0, shape);
}

absl::Status Clone(Call& call, const Tensor& x) { return Reshape(call, x, x.shape); }

absl::Status Squeeze(Call& call, const Tensor& x, Integers dims) {
  const Shape& from = x.shape;
  PTERON_ASSIGN_OR_RETURN(const uint32_t chosen, ResolveDims(dims, from.rank()));
  Shape shape;
  for (int dim = 0; dim < from.rank(); ++dim) {
    if ((chosen >> dim & 1) == 0 || from[dim] != 1) shape.push_back(from[dim]);
  }
  return Reshape(call, x, shape);
}

absl::StatusOr<Shape> Inserted(const Shape& from, int64_t place, int64_t size) {
  PTERON_REQUIRE(from.rank() < kMaxRank, "the result's rank is above the limit of ", kMaxRank);
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(place, from.rank() + 1));
  Shape shape = from.Slice(0, dim);
  shape.push_back(size);
  for (int d = dim; d < from.rank(); ++d) shape.push_back(from[d]);
  return shape;
}

absl::Status Unsqueeze(Call& call, const Args<aten::UnsqueezeCopy>& args) {
  PTERON_ASSIGN_OR_RETURN(const Shape shape, Inserted(args.self.shape, args.dim, 1));
  return Reshape(call, args.self, shape);
}

absl::Status Transpose(Call& call, const Args<aten::TransposeCopy>& args) {
  Walk walk = Whole(args.self);
  const int rank = std::max(walk.sizes.rank(), 1);
  PTERON_ASSIGN_OR_RETURN(const int a, ResolveDim(args.dim0, rank));
  PTERON_ASSIGN_OR_RETURN(const int b, ResolveDim(args.dim1, rank));
  std::swap(walk.sizes[a], walk.sizes[b]);
  std::swap(walk.strides[a], walk.strides[b]);
  return CopyWalk(call, args.self, walk);
}

absl::Status TransposeMatrix(Call& call, const Tensor& x) {
  PTERON_REQUIRE(x.rank() <= 2, "it takes a matrix, not ", x.shape);
  return Transpose(call, {x, 0, -1});
}

absl::StatusOr<Sliced> SelectionOf(const Args<aten::SelectCopy>& args) {
  const Walk walk = Whole(args.self);
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, walk.sizes.rank()));
  const int64_t index = args.index;
  const int64_t size = walk.sizes[dim];
  PTERON_REQUIRE(index >= -size && index < size, "index ", index,
                 " is out of range for a dimension of size ", size);
  return Sliced{Without(walk, dim), (index < 0 ? index + size : index) * walk.strides[dim]};
}

absl::Status Select(Call& call, const Args<aten::SelectCopy>& args) {
  PTERON_ASSIGN_OR_RETURN(const Sliced part, SelectionOf(args));
  return CopyWalk(call, args.self, part.walk, part.start);
}

absl::Status Narrow(Call& call, const Args<aten::NarrowCopy>& args) {
  Walk walk = Whole(args.self);
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, walk.sizes.rank()));
  const int64_t start = args.start < 0 ? args.start + walk.sizes[dim] : args.start;
  PTERON_REQUIRE(start >= 0 && args.length >= 0 && args.length <= walk.sizes[dim] - start,
                 "cannot take ", args.length, " of ", walk.sizes[dim], " elements from ", start,
                 " on");
  walk.sizes[dim] = args.length;
  return CopyWalk(call, args.self, walk, start * walk.strides[dim]);
}

// A copy of `x`, with `given` in place of a part.
absl::Status ReplacePart(Call& call, const Tensor& x, const Tensor& given,
                         const absl::StatusOr<Sliced>& part) {
  PTERON_RETURN_IF_ERROR(part.status());
  const Shape& sizes = part->walk.sizes;
  PTERON_REQUIRE(given.shape == sizes, "the source has the shape ", given.shape, ", not ", sizes);
  Steps steps(call);
  const Tensor& out = call.output();
  const Tensor& source = steps.Cast(given, out.dtype);
  steps.Store(x);
  if (steps.running() && source.element_count() > 0) {
    StridedCopy{out.element_size(), sizes, source.at(0), sizes.Strides(), out.at(part->start),
                part->walk.strides}
        .Run(&call);
  }
  return steps.Finish();
}

absl::Status AsStrided(Call& call, const Args<aten::AsStridedCopy>& args) {
  Walk walk;
  PTERON_ASSIGN_OR_RETURN(walk.sizes, ShapeFrom(args.size));
  PTERON_ASSIGN_OR_RETURN(walk.strides, ShapeFrom(args.stride));
  const int64_t start = args.storage_offset.value_or(0);
  bool fits = walk.sizes.rank() == walk.strides.rank() && start >= 0 && start <= kMaxTensorBytes &&
              CheckedByteSize(DType::kInt8, walk.sizes.span());
  int64_t last = start;
  for (int dim = 0; fits && dim < walk.sizes.rank(); ++dim) {
    const int64_t reach =
        CheckedMul(std::max<int64_t>(walk.sizes[dim] - 1, 0), walk.strides[dim]).value_or(-1);
    fits = reach >= 0 && reach <= kMaxTensorBytes;
    last += fits ? reach : 0;
    if (walk.sizes[dim] == 1) walk.strides[dim] = 0;
  }
  PTERON_REQUIRE(fits && (walk.sizes.element_count() == 0 || last < args.self.element_count()),
                 "sizes ", walk.sizes, " with strides ", args.stride, " leave a tensor of shape ",
                 args.self.shape);
  return CopyWalk(call, args.self, walk, start);
}

absl::Status Diagonal(Call& call, const Args<aten::DiagonalCopy>& args) {
  const Walk from = Whole(args.self);
  PTERON_ASSIGN_OR_RETURN(const int a, ResolveDim(args.dim1, from.sizes.rank()));
  PTERON_ASSIGN_OR_RETURN(const int b, ResolveDim(args.dim2, from.sizes.rank()));
  PTERON_REQUIRE(a != b, "the two dimensions are the same");
  const int64_t offset = std::clamp(args.offset, -from.sizes[a], from.sizes[b]);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  Walk walk = Without(from, a, b);
  PTERON_RETURN_IF_ERROR(Append(walk, std::min(from.sizes[a] - row, from.sizes[b] - column),
                                from.strides[a] + from.strides[b]));
  return CopyWalk(call, args.self, walk, row * from.strides[a] + column * from.strides[b]);
}

absl::Status Unfold(Call& call, const Args<aten::UnfoldCopy>& args) {
  Walk walk = Whole(args.self);
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dimension, walk.sizes.rank()));
  const int64_t size = args.size;
  PTERON_REQUIRE(size >= 0 && size <= walk.sizes[dim] && args.step > 0, "cannot take windows of ",
                 size, " from ", walk.sizes[dim], " elements, every ", args.step);
  const int64_t step = std::min(args.step, walk.sizes[dim] + 1);
  PTERON_RETURN_IF_ERROR(Append(walk, size, walk.strides[dim]));
  walk.sizes[dim] = (walk.sizes[dim] - size) / step + 1;
  walk.strides[dim] *= step;
  return CopyWalk(call, args.self, walk);
}

// For x [..., C, H, W] and a factor f.
template <bool kToPixels>
absl::Status ShufflePixels(Call& call, const Tensor& x, int64_t f) {
  Shape shape = x.shape;
  const int rank = shape.rank();

  PTERON_REQUIRE(rank >= 3 && f > 0 && f < (1 << 15) &&
                     (kToPixels ? shape[rank - 3] % (f * f) == 0
                                : shape[rank - 2] % f == 0 && shape[rank - 1] % f == 0),
                 "a factor of ", f, " does not fit the shape ", shape);
  const int64_t outer = shape.Product(0, rank - 2);
  const int64_t h = shape[rank - 2];
  const int64_t w = shape[rank - 1];
  shape[rank - 3] = kToPixels ? shape[rank - 3] / (f * f) : shape[rank - 3] * f * f;
  shape[rank - 2] = kToPixels ? h * f : h / f;
  shape[rank - 1] = kToPixels ? w * f : w / f;
  PTERON_ASSIGN_OR_RETURN(const Walk walk,
                          kToPixels
                              ? Permuted({outer / (f * f), f, f, h, w}, Shape{0, 3, 1, 4, 2}.span())
                              : Permuted({outer, h / f, f, w / f, f}, Shape{0, 2, 4, 1, 3}.span()));
  return CopyWalk(call, x, walk, 0, shape);
}

absl::Status Repeat(Call& call, const Args<aten::Repeat>& args) {
  const Walk from = Whole(args.self);
  PTERON_ASSIGN_OR_RETURN(Shape shape, ShapeFrom(args.repeats));
  const int added = shape.rank() - from.sizes.rank();
  PTERON_REQUIRE(added >= 0 && CheckedByteSize(DType::kInt8, shape.span()), "cannot repeat ",
                 from.sizes, " by ", shape);
  Walk walk;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (shape[dim] != 1) PTERON_RETURN_IF_ERROR(Append(walk, shape[dim], 0));
    if (dim < added || from.sizes[dim - added] == 1) continue;
    PTERON_RETURN_IF_ERROR(Append(walk, from.sizes[dim - added], from.strides[dim - added]));
    shape[dim] = CheckedMul(shape[dim], from.sizes[dim - added]).value_or(-1);
  }
  return CopyWalk(call, args.self, walk, 0, shape);
}

// Output i is the next length(i) elements along the dimension.
absl::Status SplitInto(Call& call, const Tensor& x, int dim, int64_t count, bool keeps_dim,
                       absl::FunctionRef<int64_t(int64_t)> length) {
  PTERON_REQUIRE(static_cast<int64_t>(call.output_count()) == count, "there are ",
                 Counted(count, "part"), " for ", Counted(call.output_count(), "output"));
  int64_t done = 0;
  for (int64_t i = 0; i < count; ++i) {
    Walk walk = Whole(x);
    walk.sizes[dim] = length(i);
    PTERON_REQUIRE(length(i) >= 0 && length(i) <= x.shape[dim] - done,
                   "the parts are longer than the ", x.shape[dim], " elements");
    if (call.planning()) {
      PTERON_RETURN_IF_ERROR(
          call.DeclareOutput(i, x.dtype, keeps_dim ? walk.sizes : Without(walk, dim).sizes));
    } else if (length(i) > 0) {
      StridedCopy{x.element_size(), walk.sizes,           x.at(done * walk.strides[dim]),
                  walk.strides,     call.output(i).at(0), walk.sizes.Strides()}
          .Run(&call);
    }
    done += length(i);
  }
  PTERON_REQUIRE(done == x.shape[dim], "the parts have ", done, " of the ", x.shape[dim],
                 " elements");
  return absl::OkStatus();
}

absl::Status SplitBySizes(Call& call, const Args<aten::SplitWithSizesCopy>& args) {
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, args.self.rank()));
  return SplitInto(call, args.self, dim, std::ssize(args.split_sizes), true,
                   [&](int64_t i) { return args.split_sizes[i]; });
}

absl::Status Split(Call& call, const Args<aten::SplitCopy>& args) {
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, args.self.rank()));
  const int64_t size = args.self.shape[dim];
  const int64_t each = std::max<int64_t>(args.split_size, 1);
  return SplitInto(call, args.self, dim, std::max<int64_t>(CeilDiv(size, each), 1), true,
                   [&](int64_t i) { return std::min(each, size - i * each); });
}

absl::Status Unbind(Call& call, const Args<aten::UnbindCopy>& args) {
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, args.self.rank()));
  return SplitInto(call, args.self, dim, args.self.shape[dim], false, [](int64_t) { return 1; });
}

// An empty vector may be concatenated with tensors of any rank.
template <bool kStacks>
absl::Status Join(Call& call, const auto& args) {
  const std::span<Tensor* const> parts = args.tensors;
  const Tensor& out = call.output();
  PTERON_REQUIRE(!parts.empty(), "there is nothing to join");
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, out.rank()));
  if (!call.planning()) {
    JoinRows(call, parts, Around(out.shape, dim).outer);
    return absl::OkStatus();
  }
  const Tensor& first = **std::ranges::max_element(parts, {}, &Tensor::rank);
  Shape shape = first.shape;
  int64_t total = 0;
  for (const Tensor* part : parts) {
    if (!kStacks && part->shape == Shape{0}) continue;
    if (!kStacks) shape[dim] = part->shape[dim];
    const bool converts = IsArithmetic(part->dtype) && IsArithmetic(out.dtype);
    PTERON_REQUIRE(part->shape == shape && (part->dtype == out.dtype || converts), "cannot join ",
                   first.dtype, first.shape, " and ", part->dtype, part->shape, " along dimension ",
                   dim);
    total = CheckedAdd(total, shape[dim]).value_or(std::numeric_limits<int64_t>::max());
  }
  if (kStacks) {
    PTERON_ASSIGN_OR_RETURN(shape, Inserted(shape, dim, std::ssize(parts)));
  } else {
    shape[dim] = total;
  }
  return call.Declare(out.dtype, shape);
}

// Element i along the dimension of the result is element source(i) of x.
const Tensor& Remap(Steps& steps, const Tensor& x, int dim, int64_t size,
                    absl::FunctionRef<int64_t(int64_t)> source) {
  const Tensor& indices = steps.Temporary(DType::kInt64, {size});
  for (int64_t i = 0; steps.running() && i < size; ++i) indices.as<int64_t>()[i] = source(i);
  return steps.Make(aten::kIndexSelect, {.self = x, .dim = dim, .index = indices}, x.dtype,
                    x.rank());
}

// Without dims, the tensor is rolled as if it were flat.
absl::Status Roll(Call& call, const Args<aten::Roll>& args) {
  const Tensor& x = args.self;
  const std::span<const int64_t> shifts = args.shifts;
  const std::span<const int64_t> dims = args.dims;
  PTERON_REQUIRE(shifts.size() == std::max<size_t>(dims.size(), 1), "the shifts ", shifts,
                 " do not go with the dimensions ", dims);
  Steps steps(call);
  const Tensor* result = dims.empty() || x.rank() == 0 ? &steps.View(x, {x.element_count()}) : &x;
  for (size_t i = 0; i < shifts.size(); ++i) {
    PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(dims.empty() ? 0 : dims[i], result->rank()));
    const int64_t size = result->shape[dim];
    result = &Remap(steps, *result, dim, size,
                    [&](int64_t at) { return (at + size - shifts[i] % size) % size; });
  }
  steps.Store(steps.View(*result, x.shape));
  return steps.Finish();
}

// The pads are as for constant_pad_nd.
template <bool kReflects>
absl::Status PadFromEdges(Call& call, const Args<aten::PadFromEdges>& args) {
  const std::span<const int64_t> pads = args.padding;
  const Tensor* result = &args.self;
  PTERON_REQUIRE(pads.size() % 2 == 0 && std::ssize(pads) / 2 <= result->rank(), "the pads ", pads,
                 " do not fit rank ", result->rank());
  Steps steps(call);
  for (size_t i = 0; i < pads.size(); i += 2) {
    const int dim = result->rank() - 1 - static_cast<int>(i / 2);
    const int64_t last = args.self.shape[dim] - 1;
    PTERON_REQUIRE(std::min(pads[i], pads[i + 1]) >= -last &&
                       std::max(pads[i], pads[i + 1]) <= (kReflects ? last : kMaxTensorBytes),
                   "the pads ", pads, " do not fit the shape ", args.self.shape);
    result = &Remap(steps, *result, dim, last + 1 + pads[i] + pads[i + 1], [&](int64_t at) {
      return kReflects ? last - std::abs(last - std::abs(at - pads[i]))
                       : std::clamp<int64_t>(at - pads[i], 0, last);
    });
  }
  steps.Store(*result);
  return steps.Finish();
}

absl::Status UpsampleNearest(Call& call, const Args<aten::UpsampleNearest2d>& args) {
  const Integers sizes = args.output_size.value_or(Integers());
  const auto scales = args.scale_factors.value_or(std::span<const double>());
  const Tensor* result = &args.input;
  PTERON_REQUIRE(result->rank() == 4 && sizes.size() + scales.size() == 2 && scales.size() != 1,
                 "it takes images, and two sizes or two scales");
  Steps steps(call);
  for (const int axis : {1, 0}) {
    const int64_t input = args.input.shape[2 + axis];
    const bool scaled = !scales.empty();
    const double wanted =
        scaled ? static_cast<double>(input) * scales[axis] : static_cast<double>(sizes[axis]);
    PTERON_REQUIRE(input > 0 && wanted >= 1 && wanted <= kMaxTensorBytes, "cannot resize ", input,
                   " elements to ", wanted);
    const auto size = static_cast<int64_t>(wanted);
    const float step = scaled ? static_cast<float>(1 / scales[axis])
                              : static_cast<float>(input) / static_cast<float>(size);
    result = &Remap(steps, *result, 2 + axis, size, [&](int64_t at) {
      return std::min(static_cast<int64_t>(static_cast<float>(at) * step), input - 1);
    });
  }
  steps.Store(*result);
  return steps.Finish();
}

absl::Status LowerTriangle(Call& call, const Args<aten::Tril>& args) {
  const Tensor& x = args.self;
  PTERON_REQUIRE(x.rank() >= 2, "it takes matrices, not ", x.shape);
  if (call.planning()) return call.Declare(x.dtype, x.shape);
  const int64_t rows = x.shape[x.rank() - 2];
  const int64_t columns = x.shape.back();
  const int64_t diagonal = std::clamp(args.diagonal, -rows, columns);
  for (int64_t row = 0; row < x.element_count() / columns; ++row) {
    const int64_t kept = std::clamp<int64_t>(row % rows + diagonal + 1, 0, columns);
    std::memmove(call.output().at(row * columns), x.at(row * columns), kept * x.element_size());
    std::memset(call.output().at(row * columns + kept), 0, (columns - kept) * x.element_size());
  }
  return absl::OkStatus();
}

absl::Status ViewAsReal(Call& /*call*/, const Args<aten::Alias>& args) {
  return Invalid("it takes complex numbers, not ", args.self.dtype);
}

constexpr Kernel kRearrangeKernels[] = {
    PTERON_KERNEL(aten::kAliasCopy, Clone(call, args.self)),
    PTERON_KERNEL(aten::kClone, Clone(call, args.self)),
    PTERON_KERNEL(aten::kDetachCopy, Clone(call, args.self)),
    PTERON_KERNEL(aten::kLiftFreshCopy, Clone(call, args.self)),
    PTERON_KERNEL(aten::kConjPhysical, Clone(call, args.self)),
    PTERON_KERNEL(aten::kCloneDimOrder, Clone(call, args.self)),
    PTERON_KERNEL(aten::kD2hCopy, Clone(call, args.self)),
    PTERON_KERNEL(aten::kH2dCopy, Clone(call, args.self)),
    PTERON_KERNEL(aten::kViewAsRealCopy, ViewAsReal(call, args)),
    PTERON_KERNEL(aten::kSqueezeCopyDim, Squeeze(call, args.self, {&args.dim, 1})),
    PTERON_KERNEL(aten::kSqueezeCopyDims, Squeeze(call, args.self, args.dim)),
    PTERON_KERNEL(aten::kUnsqueezeCopy, Unsqueeze(call, args)),
    PTERON_KERNEL(aten::kTCopy, TransposeMatrix(call, args.self)),
    PTERON_KERNEL(aten::kTransposeCopy, Transpose(call, args)),
    PTERON_KERNEL(aten::kSelectCopy, Select(call, args)),
    PTERON_KERNEL(aten::kNarrowCopy, Narrow(call, args)),
    PTERON_KERNEL(
        aten::kSelectScatter,
        ReplacePart(call, args.self, args.src, SelectionOf({args.self, args.dim, args.index}))),
    PTERON_KERNEL(aten::kSliceScatter,
                  ReplacePart(call, args.self, args.src,
                              SliceOf({args.self, args.dim, args.start, args.end, args.step}))),
    PTERON_KERNEL(aten::kAsStridedCopy, AsStrided(call, args)),
    PTERON_KERNEL(aten::kDiagonalCopy, Diagonal(call, args)),
    PTERON_KERNEL(aten::kUnfoldCopy, Unfold(call, args)),
    PTERON_KERNEL(aten::kPixelShuffle, ShufflePixels<true>(call, args.self, args.upscale_factor)),
    PTERON_KERNEL(aten::kPixelUnshuffle,
                  ShufflePixels<false>(call, args.self, args.downscale_factor)),
    PTERON_KERNEL(aten::kRepeat, Repeat(call, args)),
    PTERON_KERNEL(aten::kSplitCopy, Split(call, args)),
    PTERON_KERNEL(aten::kSplitWithSizesCopy, SplitBySizes(call, args)),
    PTERON_KERNEL(aten::kUnbindCopy, Unbind(call, args)),
    PTERON_KERNEL(aten::kCat, Join<false>(call, args)),
    PTERON_KERNEL(aten::kStack, Join<true>(call, args)),
    PTERON_KERNEL(aten::kRoll, Roll(call, args)),
    PTERON_KERNEL(aten::kReflectionPad1d, PadFromEdges<true>(call, args)),
    PTERON_KERNEL(aten::kReflectionPad2d, PadFromEdges<true>(call, args)),
    PTERON_KERNEL(aten::kReflectionPad3d, PadFromEdges<true>(call, args)),
    PTERON_KERNEL(aten::kReplicationPad1d, PadFromEdges<false>(call, args)),
    PTERON_KERNEL(aten::kReplicationPad2d, PadFromEdges<false>(call, args)),
    PTERON_KERNEL(aten::kReplicationPad3d, PadFromEdges<false>(call, args)),
    PTERON_KERNEL(aten::kUpsampleNearest2d, UpsampleNearest(call, args)),
    PTERON_KERNEL(aten::kTril, LowerTriangle(call, args)),
};

constexpr auto kRearrangeParts = NamesOf(aten::kIndexSelect, aten::kPermuteCopy, aten::kToCopy);

}  // namespace

KernelList RearrangeKernels() { return {kLinked<kRearrangeKernels>, kRearrangeParts}; }

}  // namespace pteron::kernels
