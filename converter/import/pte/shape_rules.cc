#include <algorithm>

#include "converter/import/pte/rule.h"

namespace pteron::converter::lift {
namespace {

Values Reshaped(const Args<aten::ViewCopy>& args) {
  Dims dims = args.size;
  if (const auto free = std::ranges::find(dims, Expr(-1)); free != dims.end()) {
    *free = 1;
    *free = FloorDiv(args.self.element_count(), shape::ProductOf(dims));
  }
  return {View(args.self, dims)};
}

Values Expanded(const Args<aten::ExpandCopy>& args) {
  Dims dims = args.size;
  for (int64_t i = 0; i < std::ssize(dims); ++i) {
    if (dims[i] == -1) dims[i] = args.self.dim(i - std::ssize(dims));
  }
  return {Expand(args.self, dims)};
}

// A size that may be 1 at run time is squeezed only if the declared rank says so.
Values Squeezed(const Call& c, Value x, Ints axes) {
  if (x.rank() == 0) return {x};

  if (x.rank() - axes.size() != c.declared[0].dims.size())
    std::erase_if(axes, [&](int64_t axis) { return x.dim(axis) != 1; });
  return {Squeeze(x, axes)};
}

Values Swapped(Value x, int64_t a, int64_t b) {
  Ints dims = Iota(0, x.rank());
  if (x.rank() > 0) std::swap(dims[x.Axis(a)], dims[x.Axis(b)]);
  return {Permute(x, dims)};
}

Expr FromStart(Expr index, Expr size) { return index + IsLess(index, 0) * size; }

// The start and the end of a slice.
std::pair<Expr, Expr> BoundsOf(const auto& args) {
  const Expr size = args.self.dim(Fixed(args.dim));
  const auto bound = [&](std::optional<Expr> given, Expr absent) {
    if (!given) return absent;
    return given->range().min >= kMaxTensorBytes
               ? size
               : shape::Clamp(FromStart(Max(*given, -kMaxTensorBytes), size), 0, size);
  };
  return {bound(args.start, 0), bound(args.end, size)};
}

// Whether the start is read from a tensor, and the exporter knew the length all the same. It has
// then proved that the slice fits, under assertions that it left out of the file.
bool HasProvenLength(const Call& c, const Args<aten::SliceCopy>& args) {
  if (!args.start || !args.end || args.step != 1 || args.start->range().max < kMaxTensorBytes ||
      std::ssize(c.declared[0].dims) != args.self.rank())
    return false;
  const shape::Range length = (*args.end - *args.start).range();
  return length.min >= 0 && c.declared[0].dims[args.self.Axis(Fixed(args.dim))] == length.max;
}

Values Sliced(const Call& c, const Args<aten::SliceCopy>& args) {
  // No shape then depends on the start, and a run refuses one that does not fit.
  if (HasProvenLength(c, args)) {
    const Expr length = *args.end - *args.start;
    Dims dims = args.self.dims();
    dims[args.self.Axis(Fixed(args.dim))] = length;
    return {Emit(aten::kNarrowCopy, {args.self, args.dim, *args.start, length},
                 {args.self.dtype(), dims})};
  }
  const auto [start, end] = BoundsOf(args);
  return {Slice(args.self, Fixed(args.dim), start, end, args.step)};
}

Values Narrowed(const Args<aten::NarrowCopy>& args) {
  const Expr start = FromStart(args.start, args.self.dim(Fixed(args.dim)));
  return {Slice(args.self, Fixed(args.dim), start, start + args.length)};
}

// Whether `x` is one of the graph's states, perhaps viewed or updated.
bool IsState(Value x) {
  while (x->producer &&
         (x->producer->Has(ops::Trait::kView) || x->producer->Has(ops::Trait::kUpdates)))
    x = x->producer->input(0);
  const std::span<const Value> states =
      std::span(x.graph().main.inputs).last(x.graph().states.size());
  return std::ranges::find(states, x) != states.end();
}

// In a form that a run can do where a state lies.
Value Overwritten(Value x, int64_t axis, Expr start, Value rows) {
  if (rows.dims() == x.dims()) return Cast(rows, x.dtype());
  return Emit(native::kWriteCache,
              {.cache = x,
               .rows = Cast(rows, x.dtype()),
               .dim = x.Axis(axis),
               .length = x.dim(axis),
               .start = start},
              x->type);
}

Values SelectScatter(const Call& c, const Args<aten::SelectScatter>& args) {
  if (!IsState(args.self)) return {c.Giving(args.self.dims())};
  const int axis = args.self.Axis(Fixed(args.dim));
  return {Overwritten(args.self, axis, FromStart(args.index, args.self.dim(axis)),
                      Unsqueeze(args.src, {axis}))};
}

Values Replaced(const Args<aten::SliceScatter>& args, Expr start, Expr end) {
  const int64_t axis = Fixed(args.dim);
  if (IsState(args.self)) return {Overwritten(args.self, axis, start, args.src)};
  return {Concat({Slice(args.self, axis, 0, start), Cast(args.src, args.self.dtype()),
                  Slice(args.self, axis, Max(start, end), args.self.dim(axis))},
                 axis)};
}

Values SliceScatter(const Call& c, const Args<aten::SliceScatter>& args) {
  const auto [start, end] = BoundsOf(args);
  return args.step == 1 ? Replaced(args, start, end) : Values{c.Giving(args.self.dims())};
}

// With `clips`, the parts end where the tensor does.
Values Split(Value x, int64_t axis, const Dims& lengths, bool clips) {
  Values parts;
  Expr start = 0;
  for (const Expr& length : lengths) {
    parts.push_back(
        Slice(x, axis, start, clips ? Min(start + length, x.dim(axis)) : start + length));
    start = start + length;
  }
  return parts;
}

Values Unbound(const Call& c, const Args<aten::UnbindCopy>& args) {
  Values parts;
  while (parts.size() < c.declared.size())
    parts.push_back(Pick(args.self, Fixed(args.dim), std::ssize(parts)));
  return parts;
}

Values Concatenated(const Call& c, const auto& args, bool stacks) {
  Values parts;
  for (const Value& part : args.tensors)
    parts.push_back(Cast(stacks ? Unsqueeze(part, {Fixed(args.dim)}) : part, c.dtype()));
  return {Concat(parts, Fixed(args.dim))};
}

Values Padded(const Call& c, const Args<aten::ConstantPadNd>& args) {
  Dims before(args.self.rank(), 0);
  Dims after = before;
  for (int64_t i = 0; i < std::ssize(args.pad); ++i)
    (i % 2 == 0 ? before : after)[args.self.Axis(-1 - i / 2)] = args.pad[i];
  return {Pad(args.self, before, after, Cast(c.Operand(args.value), c.dtype()))};
}

Values Flipped(const Args<aten::Flip>& args) {
  Value x = args.self;
  for (const int64_t axis : Fixed(args.dims)) x = Flip(x, axis);
  return {x};
}

Values Repeated(const Call& c, const Args<aten::Repeat>& args) {
  Dims dims = args.repeats;
  for (int i = 1; i <= std::min<int64_t>(args.self.rank(), std::ssize(dims)); ++i)
    dims[dims.size() - i] = dims[dims.size() - i] * args.self.dim(-i);
  return {c.Giving(dims)};
}

Values Counting(const Call& c, const Number& start, const Number& end, const Number& step) {
  if (start.is_real() || end.is_real() || step.is_real()) return {};
  return {c.Giving({CeilDiv(end.integer - start.integer, step.integer)})};
}

// Indices for neighbouring axes, as one index for those axes merged.
struct MergedIndex {
  MergedIndex(Value source, const Values& indices) {
    const auto is_given = [](Value index) { return static_cast<bool>(index); };
    axis = std::ranges::find_if(indices, is_given) - indices.begin();
    Values given(indices.begin() + axis,
                 indices.begin() + axis + std::ranges::count_if(indices, is_given));
    Dims dims;
    for (const Value& index : given) {
      if (!index || ElementSize(index.dtype()) == 1)
        Refuse("it indexes with a mask, or along axes that are not neighbours");
      dims = BroadcastDims(dims, index.dims());
    }
    for (Value& index : given) index = Unsqueeze(Expand(Cast(index, DType::kInt64), dims), {-1});
    const Dims sizes = Part(source.dims(), axis, axis + std::ssize(given));
    before = Part(source.dims(), 0, axis);
    after = Part(source.dims(), axis + std::ssize(given), source.rank());
    x = View(source, Joined({before, {shape::ProductOf(sizes)}, after}));
    positions = FlatIndex(Concat(given, -1), sizes);
  }

  int64_t axis = 0;
  Dims before;
  Dims after;
  Value x;
  Value positions;
};

Values Indexed(const Args<aten::Index>& args) {
  const MergedIndex index(args.self, args.indices);
  return {Take(index.x, index.axis, index.positions)};
}

Values IndexPut(const auto& args) {
  const MergedIndex index(args.self, args.indices);
  const Expr count = index.positions.element_count();
  const Value values = Expand(Cast(args.values, args.self.dtype()),
                              Joined({index.before, index.positions.dims(), index.after}));
  const Value positions = Expand(View(index.positions, {count}), Joined({index.before, {count}}));
  return {View(PutAlong(index.x, index.axis, positions,
                        View(values, Joined({index.before, {count}, index.after})),
                        args.accumulate ? "add" : "none"),
               args.self.dims())};
}

Values Resized(const Call& c, const Args<native::Resize>& args) {
  Dims dims = args.input.dims();
  dims[args.input.Axis(Fixed(args.dim))] = args.size;
  return {c.Giving(dims)};
}

constexpr Rule kShapeRules[] = {
    PTERON_RULE((aten::kAliasCopy, aten::kClone, aten::kDetachCopy, aten::kLiftFreshCopy,
                 aten::kToCopy, aten::kCloneDimOrder, aten::kToDimOrderCopy),
                {args.self}),
    PTERON_RULE((aten::kCopy, aten::kCopyInPlace), {Expand(args.src, args.self.dims())}),
    PTERON_RULE((aten::kViewCopy), Reshaped(args)),
    PTERON_RULE((aten::kExpandCopy), Expanded(args)),
    PTERON_RULE((aten::kSqueezeCopyDim), Squeezed(c, args.self, {Fixed(args.dim)})),
    PTERON_RULE((aten::kSqueezeCopyDims), Squeezed(c, args.self, Fixed(args.dim))),
    PTERON_RULE((aten::kUnsqueezeCopy), {Unsqueeze(args.self, {Fixed(args.dim)})}),
    PTERON_RULE((aten::kPermuteCopy), {Permute(args.self, Fixed(args.dims))}),
    PTERON_RULE((aten::kTransposeCopy), Swapped(args.self, Fixed(args.dim0), Fixed(args.dim1))),
    PTERON_RULE((aten::kTCopy), Swapped(args.self, 0, -1)),
    PTERON_RULE((aten::kSliceCopy), Sliced(c, args)),
    PTERON_RULE((aten::kNarrowCopy), Narrowed(args)),
    PTERON_RULE((aten::kSelectCopy), {Pick(args.self, Fixed(args.dim),
                                           FromStart(args.index, args.self.dim(Fixed(args.dim))))}),
    PTERON_RULE((aten::kSliceScatter), SliceScatter(c, args)),
    PTERON_RULE((aten::kSelectScatter), SelectScatter(c, args)),
    PTERON_RULE((aten::kSplitCopy),
                Split(args.self, Fixed(args.dim), Dims(c.declared.size(), args.split_size), true)),
    PTERON_RULE((aten::kSplitWithSizesCopy),
                Split(args.self, Fixed(args.dim), args.split_sizes, false)),
    PTERON_RULE((aten::kUnbindCopy), Unbound(c, args)),
    PTERON_RULE((aten::kCat), Concatenated(c, args, false)),
    PTERON_RULE((aten::kStack), Concatenated(c, args, true)),
    PTERON_RULE((aten::kConstantPadNd), Padded(c, args)),
    PTERON_RULE((aten::kFlip), Flipped(args)),
    PTERON_RULE((aten::kRepeat), Repeated(c, args)),
    PTERON_RULE((native::kResize), Resized(c, args)),

    PTERON_RULE((aten::kArange), Counting(c, 0, args.end, 1)),
    PTERON_RULE((aten::kArangeStart), Counting(c, args.start, args.end, args.step)),
    PTERON_RULE((aten::kFullLike), {Expand(c.Operand(args.fill_value), args.self.dims())}),
    PTERON_RULE((aten::kFillScalar), {Expand(c.Operand(args.value), args.self.dims())}),
    PTERON_RULE((aten::kFull), {Expand(c.Operand(args.fill_value), args.size)}),
    PTERON_RULE((aten::kScalarTensor), {c.Operand(args.s)}),
    PTERON_RULE((aten::kZeros, aten::kOnes, aten::kEmpty, aten::kEmptyDimOrder),
                {c.Giving(args.size)}),

    PTERON_RULE((aten::kEmbedding), {Take(args.weight, 0, args.indices)}),
    PTERON_RULE((aten::kIndexSelect), {Take(args.self, Fixed(args.dim), WithRank(args.index, 1))}),
    PTERON_RULE((aten::kGather), {c.Giving(args.index.dims())}),
    PTERON_RULE((aten::kIndex), Indexed(args)),
    PTERON_RULE((aten::kIndexPut, aten::kIndexPutInPlace), IndexPut(args)),
};

}  // namespace

std::span<const Rule> ShapeRules() { return kShapeRules; }

}  // namespace pteron::converter::lift
