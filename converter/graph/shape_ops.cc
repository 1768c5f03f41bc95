#include "converter/graph/shape_ops.h"

#include <numeric>

#include "converter/graph/math_ops.h"
#include "shape/expr_text.h"

namespace pteron::converter {
namespace {

Dims With(Dims dims, int axis, Expr size) {
  dims[axis] = size;
  return dims;
}

// Indices along one axis of `x`, made non-negative.
Value Wrapped(Value indices, Value x, int64_t axis) {
  const std::optional<Ints> known =
      indices.is_constant() ? AsInts(KnownElements(indices).value_or(Dims{Expr::Undefined()}))
                            : std::nullopt;
  // One position, or a choice among sizes, belongs to the architecture.
  const bool may_change = known && known->size() > 1 && indices.is_swappable() &&
                          (x.is_swappable() || !KnownElements(x));
  if (known && !may_change && std::ranges::all_of(*known, [](int64_t index) { return index >= 0; }))
    return indices;
  // The data file then holds them as they were given, whatever their signs.
  if (may_change && !x.is_constant()) indices = AtRunTime(indices);
  return FlatIndex(Unsqueeze(indices, {-1}), {x.dim(axis)});
}

}  // namespace

Ints Iota(int64_t first, int64_t last) {
  Ints ints(std::max<int64_t>(last - first, 0));
  std::iota(ints.begin(), ints.end(), first);
  return ints;
}

Ints InversePermutation(const Ints& dims) {
  Ints inverse(dims.size());
  for (int64_t i = 0; i < std::ssize(dims); ++i) inverse[dims[i]] = i;
  return inverse;
}

Dims Part(const Dims& dims, int64_t first, int64_t last) {
  PTERON_EXPECT(first >= 0 && first <= last && last <= std::ssize(dims), "the shape ",
                Printable(shape::ToString(dims)), " has too few dimensions");
  return {dims.begin() + first, dims.begin() + last};
}

Dims Joined(std::initializer_list<Dims> parts) {
  Dims dims;
  for (const Dims& part : parts) dims.insert(dims.end(), part.begin(), part.end());
  return dims;
}

Value View(Value x, const Dims& dims) {
  PTERON_EXPECT(MayBeEqual(x.element_count(), shape::ProductOf(dims)), "cannot reshape ",
                x.TypeText(), " to ", Printable(shape::ToString(dims)));
  // A view whose size is not provably right is also a check, and stays.
  if (const Node* inner = x->producer; inner != nullptr && inner->Has(kernels::Trait::kView) &&
                                       inner->input(0).element_count() == x.element_count()) {
    if (x.dims() != dims) x = inner->input(0);
  }
  return x.dims() == dims ? x : Emit(aten::kViewCopy, {x, dims}, {x.dtype(), dims});
}

Value Squeeze(Value x, const Ints& axes) {
  std::vector<bool> dropped(x.rank());
  for (const int64_t axis : axes) {
    PTERON_EXPECT(MayBeEqual(x.dim(axis), 1), "cannot squeeze axis ", axis, " of ", x.TypeText());
    dropped[x.Axis(axis)] = true;
  }
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!dropped[axis]) dims.push_back(x.dim(axis));
  }
  return View(x, dims);
}

Value Unsqueeze(Value x, const Ints& axes) {
  const int64_t rank = x.rank() + std::ssize(axes);
  std::vector<bool> added(rank);
  for (const int64_t axis : axes) {
    PTERON_EXPECT(axis >= -rank && axis < rank && !added[(axis + rank) % rank],
                  "cannot add the axes ", axes, " to ", x.TypeText());
    added[(axis + rank) % rank] = true;
  }
  Dims dims;
  for (int64_t axis = 0, next = 0; axis < rank; ++axis)
    dims.push_back(added[axis] ? 1 : x.dim(next++));
  return View(x, dims);
}

Value WithRank(Value x, int rank) { return Unsqueeze(x, Iota(0, rank - x.rank())); }

Value AlongAxis(Value vector, int axis, int rank) {
  PTERON_EXPECT(axis >= 0 && axis < rank, "there is no axis ", axis, " at rank ", rank);
  return View(vector, With(Dims(rank, 1), axis, vector.element_count()));
}

Value Permute(Value x, Ints dims) {
  for (int64_t& dim : dims) dim = x.Axis(dim);
  PTERON_EXPECT(std::ranges::is_permutation(dims, Iota(0, x.rank())), dims,
                " does not permute the axes of ", x.TypeText());
  if (const Node* inner = x->producer; inner != nullptr && inner->Is(aten::kPermuteCopy)) {
    const auto before = ArgumentsOf(aten::kPermuteCopy, inner->arguments);
    for (int64_t& dim : dims) dim = x.Axis(Fixed(before.dims[dim]));
    x = before.self;
  }
  if (std::ranges::is_sorted(dims)) return x;
  Dims sizes;
  for (const int64_t dim : dims) sizes.push_back(x.dim(dim));
  return Emit(aten::kPermuteCopy, {x, dims}, {x.dtype(), sizes});
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  Ints dims = Iota(0, x.rank());
  dims.erase(dims.begin() + x.Axis(from));
  dims.insert(dims.begin() + x.Axis(to), x.Axis(from));
  return Permute(x, dims);
}

Value Transpose(Value x) { return MoveAxis(x, -1, -2); }

Value Slice(Value x, int64_t axis, Expr start, Expr end, Expr step) {
  if (start == 0 && end == x.dim(axis) && step == 1) return x;
  const Expr count = CeilDiv(Max(end - start, 0), step);
  return Emit(aten::kSliceCopy,
              {.self = x, .dim = x.Axis(axis), .start = start, .end = end, .step = step},
              {x.dtype(), With(x.dims(), x.Axis(axis), count)});
}

Value Pick(Value x, int64_t axis, Expr index) {
  return Squeeze(Slice(x, axis, index, index + 1), {axis});
}

Value Flip(Value x, int64_t axis) { return Emit(aten::kFlip, {x, Ints{x.Axis(axis)}}, x->type); }

Value Expand(Value x, const Dims& dims) {
  return x.dims() == dims ? x : Emit(aten::kExpandCopy, {x, dims}, {x.dtype(), dims});
}

Value Concat(Values parts, int64_t axis) {
  PTERON_EXPECT(!parts.empty(), "there is nothing to concatenate");
  const Value first = std::ranges::max(parts, {}, &Value::rank);
  const int along = first.Axis(axis);
  Dims dims = With(first.dims(), along, 0);
  // PyTorch lets an empty vector join tensors of any rank, and its exporter keeps that.
  std::erase_if(parts, [&](Value part) { return part != first && part.dims() == Dims{0}; });
  for (const Value& part : parts) {
    bool fits = part.dtype() == first.dtype() && part.rank() == first.rank();
    for (int i = 0; fits && i < part.rank(); ++i) {
      fits = i == along || MayBeEqual(dims[i], part.dim(i));
      if (i == along) {
        dims[i] = dims[i] + part.dim(i);
      } else if (part.dim(i).is_constant() || part.dim(i).size() < dims[i].size()) {
        dims[i] = part.dim(i);
      }
    }
    PTERON_EXPECT(fits, "cannot concatenate ", first.TypeText(), " and ", part.TypeText(),
                  " along axis ", axis);
  }
  return parts.size() == 1 ? first : Emit(aten::kCat, {parts, along}, {first.dtype(), dims});
}

Value Pad(Value x, const Dims& before, const Dims& after, Value fill) {
  Dims dims = x.dims();
  Dims pads;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    pads.insert(pads.end(), {before[axis], after[axis]});
    dims[axis] = dims[axis] + before[axis] + after[axis];
  }
  if (pads == Dims(pads.size(), 0)) return x;
  const auto pad = [&](Value tensor, Number value) {
    return Emit(aten::kConstantPadNd, {.self = tensor, .pad = pads, .value = value},
                {tensor.dtype(), dims});
  };
  if (const std::optional<double> known = KnownScalar(fill)) {
    return IsFloating(x.dtype()) ? pad(x, *known) : pad(x, ReadScalar(fill));
  }
  const Value inside = pad(Expand(Scalar(x.graph(), DType::kBool, 1), x.dims()), 0);
  return Where(inside, pad(x, 0), View(fill, {}));
}

Value Resized(const Args<native::Resize>& args) {
  const Value x = args.input;
  return Emit(native::kResize, args,
              {x.dtype(), With(x.dims(), x.Axis(Fixed(args.dim)), args.size)});
}

Value Arange(Graph& graph, Expr count, DType dtype) {
  return EmitMany(graph, aten::kArange, {count}, {{dtype, {count}}})[0];
}

Value FlatIndex(Value coordinates, const Dims& sizes) {
  return Emit(native::kFlatIndex, {coordinates, sizes},
              {DType::kInt64, Part(coordinates.dims(), 0, coordinates.rank() - 1)});
}

Value Take(Value x, int64_t axis, Value indices) {
  const int along = x.Axis(axis);
  const Expr count = indices.element_count();
  const Value flat = Wrapped(View(indices, {count}), x, along);
  const Value taken = Emit(aten::kIndexSelect, {.self = x, .dim = along, .index = flat},
                           {x.dtype(), With(x.dims(), along, count)});
  return View(taken, Joined({Part(x.dims(), 0, along), indices.dims(),
                             Part(x.dims(), along + 1, x.rank())}));
}

Value TakeAlong(Value x, int64_t axis, Value indices) {
  return Emit(aten::kGather, {.self = x, .dim = x.Axis(axis), .index = Wrapped(indices, x, axis)},
              {x.dtype(), indices.dims()});
}

Value PutAlong(Value x, int64_t axis, Value indices, Value updates, std::string_view reduction) {
  return Emit(native::kScatter,
              {.input = x,
               .dim = x.Axis(axis),
               .indices = Wrapped(indices, x, axis),
               .updates = updates,
               .reduction = reduction},
              x->type);
}

}  // namespace pteron::converter
