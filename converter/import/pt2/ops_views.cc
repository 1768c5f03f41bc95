// Operators whose results share the memory of their first argument. A lowering here may be called
// again, with other elements of any dtype in its place.
#include "converter/graph/fourier.h"
#include "converter/import/pt2/importer.h"
#include "converter/import/pte/lift.h"

namespace pteron::converter::pt2 {
namespace {

using enum Use;

// PyTorch's own formula for a size of -1 is the simplest.
Value Reshaped(const Call& c, Dims dims) {
  const Value x = c.self();
  if (const auto free = std::ranges::find(dims, Expr(-1)); free != dims.end()) {
    const Dims declared = c.declared_dims();
    *free = 1;
    const Expr rest = shape::ProductOf(dims);
    *free = declared.size() == dims.size() ? declared[free - dims.begin()] : Expr::Undefined();
    if (!free->is_defined() || (rest != 0 && *free * rest != x.element_count()))
      *free = FloorDiv(x.element_count(), rest);
  }
  return View(x, dims);
}

Results ViewAs(const Call& c) {
  if (c.Has("size shape")) return Reshaped(c, c.IntList("size shape"));
  return View(c.self(), c["other"].dims());
}

Results Flatten(const Call& c) {
  const Value x = WithRank(c.self(), 1);
  const int first = x.Axis(c.Setting("start_dim", 0));
  const int end = x.Axis(c.Setting("end_dim", -1)) + 1;
  return View(x, Joined({Part(x.dims(), 0, first),
                         {shape::ProductOf(Part(x.dims(), first, end))},
                         Part(x.dims(), end, x.rank())}));
}

Results Unflatten(const Call& c) {
  const Value x = c.self();
  const int axis = x.Axis(c.Setting("dim"));
  return Reshaped(
      c, Joined({Part(x.dims(), 0, axis), c.IntList("sizes"), Part(x.dims(), axis + 1, x.rank())}));
}

// The graph has one rank for each tensor, so the example decides which sizes are 1.
Results Squeezed(const Call& c) {
  const Value x = c.self();
  const TensorMeta& meta = c.scope().MetaOf(c.At(0));
  if (x.rank() == 0 || x.rank() != std::ssize(meta.sizes)) return x;
  Ints axes = c.Has("dim") ? Fixed(c.IntList("dim")) : Iota(0, x.rank());
  std::erase_if(axes, [&](int64_t axis) { return meta.sizes[x.Axis(axis)].example != 1; });
  return Squeeze(x, axes);
}

Value Swapped(Value x, int64_t a, int64_t b) {
  Ints order = Iota(0, x.rank());
  if (x.rank() > 0) std::swap(order[x.Axis(a)], order[x.Axis(b)]);
  return Permute(x, order);
}

Value Reversed(Value x) {
  Ints order = Iota(0, x.rank());
  std::ranges::reverse(order);
  return Permute(x, order);
}

Results MoveDims(const Call& c) {
  const Value x = c.self();
  const Ints from = Fixed(c.IntList("source"));
  const Ints to = Fixed(c.PerAxis("destination", static_cast<int>(from.size())));
  if (x.rank() == 0) return x;
  Ints order(x.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[x.Axis(to[i])] = x.Axis(from[i]);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto gap = std::ranges::find(order, -1);
    if (gap != order.end() && std::ranges::count(order, axis) == 0) *gap = axis;
  }
  return Permute(x, order);
}

Value Expanded(Value x, const Dims& size) {
  return LiftCall(x.graph(), aten::kExpandCopy, {x, size}, {{x.dtype(), Dims(size.size())}})[0];
}

Expr FromStart(Expr index, Expr size) { return index + IsLess(index, 0) * size; }

Value Between(Value x, int64_t axis, std::optional<Expr> start, std::optional<Expr> end,
              Expr step = 1) {
  PTERON_EXPECT(step.range().max > 0, "its step is not positive");
  return LiftCall(x.graph(), kernels::KernelOf(aten::kSliceCopy),
                  ListOf(Args<aten::SliceCopy>{x, axis, start, end, step}),
                  {{x.dtype(), Dims(x.rank(), -1)}}, false)[0];
}

Value Narrowed(Value x, int64_t axis, Expr start, Expr length) {
  const Expr above = IsLess(x.dim(axis), start + length);
  const Expr outside = Max(IsLess(start, 0), above);
  PTERON_EXPECT(outside != 1, "it takes elements that ", x.TypeText(), " does not have");
  if (outside != 0)
    Require(IntegerScalar(x.graph(), 1 - outside),
            Text("it takes elements past the end of ", x.TypeText()));
  return Slice(x, axis, start, start + length);
}

Results Sliced(const Call& c) {
  const Value x = c.self();
  const int axis = x.Axis(c.Setting("dim", 0));
  const Expr start = c.Int("start", 0);
  const Expr step = c.Int("step", 1);
  if (!c.Has("end")) return Between(x, axis, start, std::nullopt, step);
  const Expr end = c.Int("end");
  // If the export has found that a varying end fits, the length need not allow for the opposite.
  if (!end.is_constant() && step == 1 && start.range().min >= 0 &&
      x.rank() == std::ssize(c.declared().sizes) &&
      c.importer().sizes().Of(c.declared().sizes[axis]) == end - start)
    return Narrowed(x, axis, start, end - start);
  return Between(x, axis, start, end, step);
}

Results Selected(const Call& c) {
  const Value x = c.self();
  const int axis = x.Axis(c.Setting("dim"));
  return Pick(x, axis, FromStart(c.Int("index"), x.dim(axis)));
}

Results NarrowAlong(const Call& c) {
  const Value x = c.self();
  const int axis = x.Axis(c.Setting("dim"));
  return Narrowed(x, axis, FromStart(c.Int("start"), x.dim(axis)), c.Int("length"));
}

// The number of results is fixed, which a guard of the export sees to.
Values Pieces(const Call& c, int64_t axis, absl::FunctionRef<Expr(int64_t)> end_of) {
  const Value x = c.self();
  Values parts;
  Expr start = 0;
  for (int64_t i = 0; i < static_cast<int64_t>(c.result_count()); ++i) {
    const Expr end = end_of(i);
    parts.push_back(Slice(x, axis, start, end));
    start = end;
  }
  const Expr is_whole = IsEqual(start, x.dim(axis));
  PTERON_EXPECT(is_whole != 0, "its parts do not add up to ", x.TypeText());
  if (is_whole != 1)
    Require(IntegerScalar(c.graph(), is_whole), Text("its parts do not add up to ", x.TypeText()));
  return parts;
}

Results Split(const Call& c) {
  const int64_t axis = c.Setting("dim", 0);
  const Expr size = c.self().dim(axis);
  if (c.Has("chunks") || c.Get("split_size split_sizes").kind != Operand::Kind::kList) {
    const Expr each = c.Has("chunks") ? CeilDiv(size, c.Int("chunks")) : c.Int("split_size");
    return Pieces(c, axis, [&](int64_t i) { return Min(each * (i + 1), size); });
  }
  const Dims sizes = c.IntList("split_size split_sizes");
  PTERON_EXPECT(sizes.size() == c.result_count(), "it has ", Counted(sizes.size(), "size"));
  Expr end = 0;
  return Pieces(c, axis, [&](int64_t i) { return end = end + sizes[i]; });
}

Results TensorSplit(const Call& c) {
  const Value x = c.self();
  const int64_t along =
      c.name() == "hsplit" ? std::min(x.rank() - 1, 1) : (c.name() == "dsplit" ? 2 : 0);
  const int64_t axis = c.Setting("dim", along);
  if (c.Has("sections")) {
    const Expr count = c.Int("sections");
    return Pieces(c, axis, [&](int64_t i) {
      return FloorDiv(x.dim(axis), count) * (i + 1) + Min(Mod(x.dim(axis), count), i + 1);
    });
  }
  Values parts;
  Expr start = 0;
  for (const Expr& end : c.IntList("indices"))
    parts.push_back(Between(x, axis, std::exchange(start, end), end));
  parts.push_back(Between(x, axis, start, std::nullopt));
  return parts;
}

Results Unbind(const Call& c) {
  const int64_t axis = c.Setting("dim", 0);
  Values parts = Pieces(c, axis, [](int64_t i) { return i + 1; });
  for (Value& part : parts) part = Squeeze(part, {axis});
  return parts;
}

Results Unfold(const Call& c) {
  const Value x = WithRank(c.self(), 1);
  const int axis = x.Axis(c.Setting("dimension"));
  const Value frames = MoveAxis(Frames(x, axis, c.Int("size"), c.Int("step")), axis + 1, -1);
  return c.self().rank() == 0 ? Squeeze(frames, {0}) : frames;
}

Value Diagonal(const Call& c, Value x) {
  const bool is_last = c.name() == "linalg_diagonal";
  const int row = x.Axis(c.Setting("dim1", is_last ? -2 : 0));
  const int column = x.Axis(c.Setting("dim2", is_last ? -1 : 1));
  const Value moved = MoveAxis(MoveAxis(x, row, -1), column - (column > row ? 1 : 0), -1);
  const Expr down = Max(-c.Int("offset", 0), 0);
  const Expr across = Max(c.Int("offset", 0), 0);
  const Expr width = moved.dim(-1);
  const Expr count = Max(Min(moved.dim(-2) - down, width - across), 0);
  const Expr area = moved.dim(-2) * width;
  const Expr first = Min(down * width + across, area);
  return Slice(View(moved, Joined({Part(moved.dims(), 0, x.rank() - 2), {area}})), -1, first,
               Min(first + count * (width + 1), area), width + 1);
}

// The axes from the largest stride to the smallest. Empty unless the strides leave no gaps.
std::optional<Ints> MemoryOrder(const Dims& sizes, const Dims& strides) {
  Ints left = Iota(0, std::ssize(sizes));
  Ints order;
  for (Expr step = 1; !left.empty();) {
    const auto next = std::ranges::find_if(
        left, [&](int64_t axis) { return sizes[axis] == 1 || strides[axis] == step; });
    if (next == left.end()) return std::nullopt;
    step = step * sizes[*next];
    order.insert(order.begin(), *next);
    left.erase(next);
  }
  return order;
}

// `whole` lies in memory as `meta` says.
Value Strided(const Call& c, Value whole, const TensorMeta& meta) {
  Sizes& sizes = c.importer().sizes();
  const auto layout = MemoryOrder(sizes.Of(meta.sizes), sizes.Of(meta.strides));
  const Expr offset =
      c.Int("storage_offset", sizes.Of(c.scope().MetaOf(c.At(0)).offset)) - sizes.Of(meta.offset);
  if (!layout || !offset.is_defined()) Refuse("the memory of its input has gaps");
  const Value memory = View(Permute(whole, *layout), {whole.element_count()});
  const Dims dims = c.IntList("size");
  const Dims strides = c.PerAxis("stride", static_cast<int>(dims.size()));
  if (const auto order = MemoryOrder(dims, strides)) {
    Dims stored;
    for (const int64_t axis : *order) stored.push_back(dims[axis]);
    return Permute(View(Narrowed(memory, 0, offset, shape::ProductOf(dims)), stored),
                   InversePermutation(*order));
  }
  Value positions = IntegerScalar(c.graph(), offset);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    positions = Unsqueeze(positions, {-1}) +
                Arange(c.graph(), dims[axis]) * IntegerScalar(c.graph(), strides[axis]);
  }
  return Take(memory, 0, positions);
}

// The elements that it is called with again are those of the whole memory.
Results AsStrided(const Call& c) {
  const Binding given = c.scope().Resolve(c.At(0));
  if (given.tensor == nullptr || given.imaginary != nullptr ||
      given.tensor->root().meta() == nullptr)
    Refuse("the layout of its input is not known");
  Alias& root = given.tensor->root();
  const Value whole = c.is_repeated() ? c.self() : root.Read();
  return Strided(c, whole, *root.meta());
}

// A copy of the first argument, with `src` in place of a view of it.
Value Replaced(const Call& c, const Alias::Viewer& viewer) {
  Alias whole(c.self(), nullptr);
  const Value part = viewer(whole.Read());
  Alias(part, whole, viewer).Write(View(Cast(c["src"], part.dtype()), part.dims()));
  return whole.Read();
}

Results AtLeast(const Call& c) {
  Values all = c.List("self tensors");
  for (size_t i = 0; i < all.size(); ++i) {
    const auto rank = static_cast<int>(c.declared(i).sizes.size());
    const bool is_deepened = rank == 3 && all[i].rank() < 3;
    all[i] = is_deepened ? Unsqueeze(WithRank(all[i], 2), {2}) : WithRank(all[i], rank);
  }
  return all;
}

Results BitCast(const Call& c) {
  const Value x = c.scope().ValueOf(c.scope().Resolve(c.At(0)));
  const DType to = c.declared().dtype;
  if (ElementSize(to) != ElementSize(x.dtype())) Refuse("it sees ", x.dtype(), " as ", to);
  return Emit(native::kBitCast, {x}, {to, x.dims()});
}

Results Resize(const Call& c) {
  const Value x = c.self();
  const Dims dims = c.Has("size") ? c.IntList("size") : c["the_template"].dims();
  return View(Narrowed(View(x, {x.element_count()}), 0, 0, shape::ProductOf(dims)), dims);
}

// Rounds to 16 bits if it is asked to, unlike the arithmetic around it.
Results To(const Call& c) {
  const DType dtype = RealPartOf(c.declared().dtype);
  const bool stays = RealPartOf(c.scope().MetaOf(c.At(0)).dtype) == dtype;
  return stays ? c.self() : Cast(dtype == DType::kFloat32 ? Widen(c.self()) : c.self(), dtype);
}

Results Dropout(const Call& c) {
  const bool drops = c.Real("p") > 0;
  if (c.Flag("train", true) && drops) RefuseTraining();
  const Value x = c.self();
  if (c.result_count() == 1) return x;
  return {x, Expand(Scalar(c.graph(), DType::kBool, 1), x.dims())};
}

constexpr Operator kViewOperators[] = {
    {"alias detach lift_fresh positive resolve_conj resolve_neg requires_grad",
     PTERON_TORCH(c.self()), kViews, "requires_grad"},
    {"view view_as", ViewAs, kViews},
    {"reshape reshape_as", ViewAs, kMayView},
    {"_unsafe_view", ViewAs, kMoves},
    {"flatten ravel", Flatten, kMayView},
    {"unflatten", Unflatten, kViews},
    {"squeeze", Squeezed, kViews, "dim"},
    {"unsqueeze", PTERON_TORCH(Unsqueeze(c.self(), {c.Setting("dim")})), kViews},
    {"permute", PTERON_TORCH(Permute(c.self(), Fixed(c.IntList("dims")))), kViews},
    {"transpose swapaxes swapdims",
     PTERON_TORCH(Swapped(c.self(), c.Setting("dim0 axis0"), c.Setting("dim1 axis1"))), kViews},
    {"t numpy_T", PTERON_TORCH(Reversed(c.self())), kViews},
    {"mT", PTERON_TORCH(Swapped(c.self(), -2, -1)), kViews},
    {"movedim moveaxis", MoveDims, kViews},
    {"expand broadcast_to", PTERON_TORCH(Expanded(c.self(), c.IntList("size"))), kViews,
     "implicit"},
    {"expand_as", PTERON_TORCH(Expand(c.self(), c["other"].dims())), kViews},
    {"slice", Sliced, kViews},
    {"select", Selected, kViews},
    {"narrow", NarrowAlong, kViews},
    {"split split_with_sizes chunk", Split, kViews},
    {"unsafe_split unsafe_split_with_sizes unsafe_chunk", Split, kMoves},
    {"tensor_split hsplit vsplit dsplit", TensorSplit, kViews},
    {"unbind", Unbind, kViews},
    {"unfold", Unfold, kViews},
    {"diagonal linalg_diagonal", PTERON_TORCH(Diagonal(c, c.self())), kViews},
    {"as_strided", AsStrided, kViews},
    {"resize resize_as", Resize, kViews},
    {"atleast_1d atleast_2d atleast_3d", AtLeast, kViews},
    {"contiguous", PTERON_TORCH(c.self()), kMayView},
    {"to type_as", To, kMayView, "copy other"},
    {"_to_copy prims.convert_element_type", To, kMoves},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout", Dropout, kViews},
    {"native_dropout", Dropout},
    {"view_dtype", BitCast, kRecasts},
    {"diagonal_scatter", PTERON_TORCH(Replaced(c, [&](Value x) { return Diagonal(c, x); })),
     kMoves},
    {"as_strided_scatter",
     PTERON_TORCH(Replaced(c, [&](Value x) { return Strided(c, x, c.scope().MetaOf(c.At(0))); })),
     kMoves},
};

}  // namespace

OperatorList ViewOperators() { return kViewOperators; }

}  // namespace pteron::converter::pt2
