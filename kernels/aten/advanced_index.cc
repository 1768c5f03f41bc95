// Indexing with lists of tensors and with masks, as PyTorch means it.
#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "kernels/core/steps.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/native.h"
#include "ops/rearrange.h"

namespace pteron::kernels {
namespace {

bool IsMask(const Tensor& index) {
  return index.dtype == DType::kBool || index.dtype == DType::kUInt8;
}

int64_t CountSet(const Tensor& x) {
  int64_t count = 0;
  for (int64_t i = 0, total = x.element_count(); i < total; ++i)
    count += LoadAs<double>(x.dtype, x.data, i) != 0 ? 1 : 0;
  return count;
}

// The row-major positions of the elements that are set.
const Tensor& PositionsOf(Steps& steps, const Tensor& mask) {
  const Tensor& flat = steps.View(mask, {mask.element_count()});
  return steps.View(
      steps.Make(aten::kNonzeroStatic, {.self = flat, .size = CountSet(mask), .fill_value = 0},
                 DType::kInt64, 2),
      {-1});
}

// The elements that indices select are at before[i] + offsets[j] + after[k], in that order.
struct Selection {
  Walk before;
  const Tensor* offsets = nullptr;
  Walk after;
  Shape shape;

  // Calls visit(position in the tensor, position in the selection, count) for each dense run.
  void ForEachRun(absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) const {
    if (shape.element_count() == 0) return;
    const Walk inner = after.Merged();
    const int64_t run = inner.strides.back() == 1 ? inner.sizes.back() : 1;
    const int64_t inner_count = inner.sizes.element_count();
    int64_t done = 0;
    for (int64_t i = 0; i < before.sizes.element_count(); ++i) {
      const int64_t start = before.Merged().OffsetOf(i);
      for (const int64_t offset : offsets->view().elements<int64_t>()) {
        for (int64_t k = 0; k < inner_count; k += run, done += run)
          visit(start + offset + inner.OffsetOf(k), done, run);
      }
    }
  }
};

absl::StatusOr<Selection> SelectionOf(Steps& steps, const Shape& shape,
                                      std::span<Tensor* const> indices) {
  const Shape strides = shape.Strides();
  Selection selection;
  Walk rest;
  int place = -1;  // among the other dimensions; in front unless the indices are neighbours
  int dim = 0;
  for (size_t i = 0; i < indices.size() || dim < shape.rank(); ++i) {
    const Tensor* index = i < indices.size() ? indices[i] : nullptr;
    const int spanned = index != nullptr && IsMask(*index) ? index->rank() : 1;
    PTERON_REQUIRE(spanned > 0 && dim + spanned <= shape.rank() &&
                       (index == nullptr || index->rank() < kMaxRank),
                   "the indices do not fit the shape ", shape);
    const Shape sizes = shape.Slice(dim, dim + spanned);
    const int64_t stride = strides[(dim += spanned) - 1];
    if (index == nullptr) {
      rest.sizes.push_back(sizes[0]);
      rest.strides.push_back(stride);
      continue;
    }
    PTERON_REQUIRE(!IsMask(*index) || index->shape == sizes, "a mask of shape ", index->shape,
                   " does not fit the sizes ", sizes);
    Shape coordinates = index->shape;
    coordinates.push_back(1);
    const Tensor& positions =
        IsMask(*index) ? PositionsOf(steps, *index)
                       : steps.Make(native::kFlatIndex, {steps.View(*index, coordinates), sizes},
                                    DType::kInt64, index->rank());
    selection.offsets =
        selection.offsets == nullptr
            ? &steps.Map(aten::kMulScalar, {positions, stride})
            : &steps.Map(aten::kAdd,
                         {.self = *selection.offsets, .other = positions, .alpha = stride});
    place = place < 0 || place == rest.sizes.rank() ? rest.sizes.rank() : kMaxRank;
  }
  if (selection.offsets == nullptr)
    selection.offsets = &steps.Make(aten::kScalarTensor, {0}, DType::kInt64, 0);
  if (place < 0 || place == kMaxRank) place = 0;
  const int count = rest.sizes.rank();
  PTERON_REQUIRE(count + selection.offsets->rank() <= kMaxRank,
                 "the result's rank is above the limit of ", kMaxRank);
  selection.before = {rest.sizes.Slice(0, place), rest.strides.Slice(0, place)};
  selection.after = {rest.sizes.Slice(place, count), rest.strides.Slice(place, count)};
  selection.shape = selection.before.sizes;
  for (const int64_t size : selection.offsets->shape) selection.shape.push_back(size);
  for (const int64_t size : selection.after.sizes) selection.shape.push_back(size);
  return selection;
}

absl::Status Index(Call& call, const Args<aten::Index>& args) {
  const Tensor& x = args.self;
  Steps steps(call);
  PTERON_ASSIGN_OR_RETURN(const Selection selection, SelectionOf(steps, x.shape, args.indices));
  steps.Declare(x.dtype, selection.shape);
  if (steps.running()) {
    selection.ForEachRun([&](int64_t from, int64_t to, int64_t count) {
      std::memmove(call.output().at(to), x.at(from), count * x.element_size());
    });
  }
  return steps.Finish();
}

template <typename T>
void AddRun(const Tensor& target, int64_t to, const Tensor& values, int64_t from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    StoreAs(target.dtype, target.data, to + i,
            LoadAs<T>(target.dtype, target.data, to + i) +
                LoadAs<T>(values.dtype, values.data, from + i));
  }
}

absl::Status IndexPut(Call& call, const auto& args) {
  const Tensor& x = args.self;
  const Tensor& out = call.output();
  Steps steps(call);
  PTERON_ASSIGN_OR_RETURN(const Selection selection, SelectionOf(steps, x.shape, args.indices));
  Shape given = args.values.shape;
  while (given.rank() > selection.shape.rank() && given[0] == 1)
    given = given.Slice(1, given.rank());
  const Tensor& values = steps.Make(
      aten::kExpandCopy, {steps.View(steps.Cast(args.values, x.dtype), given), selection.shape},
      x.dtype, selection.shape.rank());
  steps.Declare(x.dtype, x.shape);
  if (!steps.running()) return steps.Finish();
  if (out.data != x.data) std::memmove(out.data, x.data, x.byte_size());
  selection.ForEachRun([&](int64_t to, int64_t from, int64_t count) {
    if (args.accumulate)
      return (IsFloating(x.dtype) ? AddRun<double> : AddRun<uint64_t>)(out, to, values, from,
                                                                       count);
    std::memcpy(out.at(to), values.at(from), count * x.element_size());
  });
  return absl::OkStatus();
}

// A tensor and a mask, broadcast together.
struct Masked {
  const Tensor* x;
  const Tensor* mask;
};
absl::StatusOr<Masked> Broadcast(Steps& steps, const Args<aten::MaskedSelect>& args) {
  PTERON_REQUIRE(IsMask(args.mask), "the mask is ", args.mask.dtype);
  PTERON_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(args.self.shape, args.mask.shape));
  const auto expand = [&](const Tensor& x) {
    return &steps.Make(aten::kExpandCopy, {x, shape}, x.dtype, shape.rank());
  };
  return Masked{expand(args.self), expand(args.mask)};
}

absl::Status MaskedSelect(Call& call, const Args<aten::MaskedSelect>& args) {
  Steps steps(call);
  PTERON_ASSIGN_OR_RETURN(const Masked both, Broadcast(steps, args));
  const int64_t repeats =
      both.mask->element_count() / std::max<int64_t>(args.mask.element_count(), 1);
  const int64_t count = CountSet(args.mask) * repeats;
  steps.Declare(both.x->dtype, {count});
  for (int64_t i = 0, next = 0; steps.running() && i < both.mask->element_count() && next < count;
       ++i) {
    if (both.mask->as<uint8_t>()[i] != 0)
      std::memcpy(call.output().at(next++), both.x->at(i), both.x->element_size());
  }
  return steps.Finish();
}

absl::Status MaskedScatter(Call& call, const Args<aten::MaskedScatter>& args) {
  Steps steps(call);
  PTERON_ASSIGN_OR_RETURN(const Masked both, Broadcast(steps, {args.self, args.mask}));
  const Tensor& source = steps.Cast(args.source, call.output().dtype);
  steps.Store(*both.x);
  for (int64_t i = 0, next = 0; steps.running() && i < both.mask->element_count(); ++i) {
    if (both.mask->as<uint8_t>()[i] == 0) continue;
    PTERON_REQUIRE(next < source.element_count(), "the mask selects more than the source's ",
                   Counted(next, "element"));
    std::memmove(call.output().at(i), source.at(next++), source.element_size());
  }
  return steps.Finish();
}

absl::Status NonZero(Call& call, const Args<aten::Nonzero>& args) {
  Steps steps(call);
  steps.Write(aten::kNonzeroStatic,
              {.self = args.self, .size = CountSet(args.self), .fill_value = 0});
  return steps.Finish();
}

// Each index, as often as its count says.
absl::Status RepeatInterleave(Call& call, const Args<aten::RepeatInterleave>& args) {
  const Tensor& counts = args.repeats;
  int64_t total = 0;
  for (int64_t i = 0; i < counts.element_count(); ++i) {
    const auto count = LoadAs<int64_t>(counts.dtype, counts.data, i);
    PTERON_REQUIRE(
        count >= 0 &&
            count <= (call.planning() ? kMaxTensorBytes : call.output().element_count()) - total,
        "cannot repeat ", count, " times");
    for (int64_t k = 0; !call.planning() && k < count; ++k)
      StoreAs(counts.dtype, call.output().data, total + k, i);
    total += count;
  }
  PTERON_REQUIRE(!args.output_size || *args.output_size == total, "the counts add up to ", total,
                 ", not ", *args.output_size);
  return call.planning() ? call.Declare(counts.dtype, {total}) : absl::OkStatus();
}

absl::Status Embedding(Call& call, const Args<aten::Embedding>& args) {
  const Tensor& weights = args.weight;
  Shape shape = args.indices.shape;
  PTERON_REQUIRE(weights.rank() == 2 && shape.rank() < kMaxRank, "cannot look up indices of shape ",
                 shape, " in ", weights.shape);
  shape.push_back(weights.shape[1]);
  Steps steps(call);
  const Tensor& indices = steps.View(args.indices, {args.indices.element_count()});
  steps.Store(
      steps.View(steps.Make(aten::kIndexSelect, {.self = weights, .dim = 0, .index = indices},
                            weights.dtype, 2),
                 shape));
  return steps.Finish();
}

// The source may be larger than the indices. Without one, each update is `value`.
absl::Status Scatter(Call& call, const auto& args, const Tensor* updates, Scalar value,
                     std::string_view reduction) {
  Steps steps(call);
  const auto ranked = [&](const Tensor& x) -> const Tensor& {
    return x.rank() > 0 ? x : steps.View(x, {1});
  };
  const Tensor& x = ranked(args.self);
  const Tensor& indices = ranked(args.index);
  if (indices.element_count() == 0) {
    steps.Store(args.self);
    return steps.Finish();
  }

  updates = updates != nullptr
                ? &ranked(*updates)
                : &steps.Make(aten::kFull, {indices.shape, value}, x.dtype, indices.rank());
  PTERON_REQUIRE(updates->rank() == indices.rank() && x.rank() == indices.rank(),
                 "the operands differ in rank");
  for (int dim = 0; dim < indices.rank(); ++dim) {
    if (updates->shape[dim] == indices.shape[dim]) continue;
    updates = &steps.Make(aten::kNarrowCopy,
                          {.self = *updates, .dim = dim, .start = 0, .length = indices.shape[dim]},
                          updates->dtype, x.rank());
  }
  const Tensor& result = steps.Make(native::kScatter,
                                    {.input = x,
                                     .dim = args.dim,
                                     .indices = indices,
                                     .updates = *updates,
                                     .reduction = reduction},
                                    x.dtype, x.rank());
  steps.Store(steps.View(result, args.self.shape));
  return steps.Finish();
}

constexpr Kernel kAdvancedIndexKernels[] = {
    PTERON_KERNEL(aten::kIndex, Index(call, args)),
    PTERON_KERNEL(aten::kIndexPut, IndexPut(call, args)),
    PTERON_KERNEL(aten::kIndexPutInPlace, IndexPut(call, args)),
    PTERON_KERNEL(aten::kMaskedSelect, MaskedSelect(call, args)),
    PTERON_KERNEL(aten::kMaskedScatter, MaskedScatter(call, args)),
    PTERON_KERNEL(aten::kNonzero, NonZero(call, args)),
    PTERON_KERNEL(aten::kRepeatInterleave, RepeatInterleave(call, args)),
    PTERON_KERNEL(aten::kEmbedding, Embedding(call, args)),
    PTERON_KERNEL(aten::kScatterSrc, Scatter(call, args, &args.src, 0, "none")),
    PTERON_KERNEL(aten::kScatterValue, Scatter(call, args, nullptr, args.value, "none")),
    PTERON_KERNEL(aten::kScatterAdd, Scatter(call, args, &args.src, 0, "add")),
};

constexpr auto kAdvancedIndexParts =
    NamesOf(aten::kAdd, aten::kExpandCopy, aten::kFull, aten::kIndexSelect, aten::kMulScalar,
            aten::kNarrowCopy, aten::kNonzeroStatic, aten::kPermuteCopy, aten::kScalarTensor,
            aten::kToCopy, native::kFlatIndex, native::kScatter);

}  // namespace

KernelList AdvancedIndexKernels() { return {kLinked<kAdvancedIndexKernels>, kAdvancedIndexParts}; }

}  // namespace pteron::kernels
