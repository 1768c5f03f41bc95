// Operators that rearrange a tensor, or tell its shape.
#include "converter/graph/index_ops.h"
#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

// A position that may count from the end. Clamping comes first, as "the end" is often INT64_MAX.
Expr FromStart(Expr position, Expr size) {
  position = Clamp(position, -kMaxTensorBytes - 1, kMaxTensorBytes);
  return position + IsLess(position, 0) * size;
}

Results ShapeOf(const Context& c) {
  const int64_t rank = c[0].rank();
  const int64_t start = Clamp(FromStart(c.Int("start", 0), rank), 0, rank).offset();
  const int64_t end = Clamp(FromStart(c.Int("end", rank), rank), start, rank).offset();
  return IntegerTensor(c.graph(), {end - start}, Part(c[0].dims(), start, end));
}

Results Reshape(const Context& c) {
  const Value x = c[0];
  Dims dims = ReadElements(c[1], {-1, kLargestDim});
  PTERON_EXPECT(std::ranges::count(dims, -1) <= 1, "more than one size is -1");
  Expr known = 1;
  Dims shared = x.dims();  // what the sizes that are not copied divide
  for (int i = 0; i < std::ssize(dims); ++i) {
    Expr& dim = dims[i];
    PTERON_EXPECT(dim.range().max >= -1, "a size is ", dim.offset());
    // A size worked out from other sizes means itself. Only a literal or a value from data can be a
    // code.
    const bool may_be_code = dim.is_constant() || !ProvablyLessEqual(0, dim);
    if (dim == 0 && !c.Flag("allowzero") && !x.dim(i).is_constant()) {
      // Dividing by it would not cancel, since it may be 0.
      dim = std::exchange(shared[i], 1);
      continue;
    }
    if (may_be_code && !c.Flag("allowzero") && (dim == 0 || i < x.rank()))
      dim = dim + IsEqual(dim, 0) * x.dim(i);
    known = known * (may_be_code ? Max(dim, dim.is_constant() && dim != -1 ? 0 : 1) : dim);
  }
  for (Expr& dim : dims) {
    if (IsLess(dim, 0) != 0)
      dim = Select(IsLess(dim, 0), FloorDiv(shape::ProductOf(shared), known), dim);
    PTERON_EXPECT(dim.is_defined(), "the size -1 is ambiguous beside a size of 0");
  }
  return View(x, dims);
}

Results Flatten(const Context& c) {
  const Value x = c[0];
  const int64_t given = c.Int("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.Axis(given);
  return View(x, {shape::ProductOf(Part(x.dims(), 0, axis)),
                  shape::ProductOf(Part(x.dims(), axis, x.rank()))});
}

Results SqueezeAxes(const Context& c) {
  const Value x = c[0];
  Ints axes = c.Fixed("axes", 1).value_or(Ints());
  if (!axes.empty()) return Squeeze(x, axes);
  // The rank is settled now, so a free size is taken not to be 1, and a run checks that.
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr is_one = IsEqual(x.dim(axis), 1);
    if (is_one == 1) axes.push_back(axis);
    if (!is_one.is_constant()) {
      Require(
          IntegerScalar(c.graph(), 1 - is_one),
          Text("a Squeeze without axes would drop axis ", axis, " of ", x.TypeText(),
               " at this shape; convert the model with that size fixed, using --dim or --shape"));
    }
  }
  return Squeeze(x, axes);
}

Results TransposeAxes(const Context& c) {
  Ints reversed = Iota(0, c[0].rank());
  std::ranges::reverse(reversed);
  return Permute(c[0], c.IntList("perm", reversed));
}

Value SliceAxis(Value x, int64_t axis, Expr start, Expr end, int64_t step) {
  PTERON_EXPECT(step != 0, "a step is 0");
  const Expr size = x.dim(axis);
  start = FromStart(start, size);
  end = FromStart(end, size);
  step = std::clamp(step, -kMaxTensorBytes, kMaxTensorBytes);
  if (step > 0) {
    end = Clamp(end, 0, size);
    return Slice(x, axis, Clamp(start, 0, size), end, step);
  }
  const Expr last = size - 1;
  end = last - Clamp(end, -1, last);
  start = last - Clamp(start, 0, last);
  return Slice(Flip(x, axis), axis, start, end, -step);
}

Results SliceAxes(const Context& c) {
  const Dims starts = c.Sizes("starts", 1).value_or(Dims());
  const Dims ends = c.Sizes("ends", 2).value_or(Dims());
  Ints axes = c.Fixed("axes", 3).value_or(Ints());
  Ints steps = c.Fixed("", 4).value_or(Ints());
  if (axes.empty()) axes = Iota(0, std::ssize(starts));
  if (steps.empty()) steps.assign(starts.size(), 1);
  PTERON_EXPECT(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "its starts, ends, axes and steps differ in length");
  Value x = c[0];
  for (size_t i = 0; i < starts.size(); ++i)
    x = SliceAxis(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Results Split(const Context& c) {
  const Value x = c[0];
  const int64_t axis = c.Int("axis", 0);
  const auto count = static_cast<int64_t>(c.output_count());
  Dims sizes = c.Sizes("split", 1, kSizeRange).value_or(Dims());
  if (sizes.empty() && count > 0) {
    sizes.assign(count, CeilDiv(x.dim(axis), count));
    sizes.back() = x.dim(axis) - sizes[0] * (count - 1);
  }
  PTERON_EXPECT(std::ssize(sizes) == count, "it has ", Counted(count, "output"), " for ",
                Counted(sizes.size(), "size"));
  Values parts;
  Expr start = 0;
  for (const Expr& size : sizes) {
    PTERON_EXPECT(size.range().max >= 0, "a part has a negative size");
    parts.push_back(Slice(x, axis, start, start + size));
    start = start + size;
  }
  const Expr adds_up = IsEqual(start, x.dim(axis));
  if (adds_up != 1)
    Require(IntegerScalar(c.graph(), adds_up), Text("the parts do not add up to ", x.TypeText()));
  return parts;
}

Results Tile(const Context& c) {
  const Dims repeats = ReadElements(c[1], kSizeRange);
  Value x = c[0];
  PTERON_EXPECT(std::ssize(repeats) == x.rank(), "it has ", Counted(repeats.size(), "repeat"),
                " for ", x.TypeText());
  for (int axis = 0; axis < x.rank(); ++axis) {
    Dims dims = x.dims();
    const Value spread =
        Expand(Unsqueeze(x, {axis}),
               Joined({Part(dims, 0, axis), {repeats[axis]}, Part(dims, axis, x.rank())}));
    dims[axis] = dims[axis] * repeats[axis];
    x = View(spread, dims);
  }
  return x;
}

Results PadAxes(const Context& c) {
  Value x = c[0];
  const Dims pads = c.Sizes("pads", 1, {-kLargestDim, kLargestDim}).value_or(Dims());
  const Ints axes = c.Setting(3) ? c.Fixed("", 3).value_or(Ints()) : Iota(0, x.rank());
  PTERON_EXPECT(pads.size() == 2 * axes.size(), "it has ", Counted(pads.size(), "pad"), " for ",
                x.TypeText());
  Dims before(x.rank());
  Dims after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[x.Axis(axes[i])] = pads[i];
    after[x.Axis(axes[i])] = pads[axes.size() + i];
  }
  const int mode = c.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == 0)
    return Pad(x, before, after, c.Setting(2) ? c[2] : ScalarLike(x, c.Float("value", 0)));
  for (int axis = 0; axis < x.rank(); ++axis)
    x = PadFromSelf(x, axis, before[axis], after[axis], static_cast<Border>(mode - 1));
  return x;
}

Results CenterCropPad(const Context& c) {
  const Value x = c[0];
  const Dims sizes = ReadElements(c[1], kSizeRange);
  const Ints axes = c.IntList("axes", Iota(0, x.rank()));
  PTERON_EXPECT(sizes.size() == axes.size(), "its shape and its axes differ in length");
  Dims before(x.rank());
  Dims after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr growth = sizes[i] - x.dim(axes[i]);
    before[x.Axis(axes[i])] = TruncDiv(growth, 2);
    after[x.Axis(axes[i])] = growth - TruncDiv(growth, 2);
  }
  return Pad(x, before, after, ScalarLike(x, 0));
}

Results DepthToSpace(const Context& c) {
  const Value x = c[0];
  const Expr block = c.Int("blocksize");
  const Expr depth = FloorDiv(x.dim(1), block * block);
  const Value blocks = c.Choice("mode", {"DCR", "CRD"}) == 0
                           ? Permute(View(x, {x.dim(0), block, block, depth, x.dim(2), x.dim(3)}),
                                     {0, 3, 4, 1, 5, 2})
                           : Permute(View(x, {x.dim(0), depth, block, block, x.dim(2), x.dim(3)}),
                                     {0, 1, 4, 2, 5, 3});
  return View(blocks, {x.dim(0), depth, x.dim(2) * block, x.dim(3) * block});
}

Results SpaceToDepth(const Context& c) {
  const Value x = c[0];
  const Expr block = c.Int("blocksize");
  const Expr height = FloorDiv(x.dim(2), block);
  const Expr width = FloorDiv(x.dim(3), block);
  const Ints order =
      c.Choice("mode", {"DCR", "CRD"}) == 0 ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
  return View(Permute(View(x, {x.dim(0), x.dim(1), height, block, width, block}), order),
              {x.dim(0), x.dim(1) * block * block, height, width});
}

constexpr Operator kShapeOperators[] = {
    {"Shape", "start end", ShapeOf},
    {"Size", "", PTERON_LOWER(IntegerScalar(c.graph(), c[0].element_count()))},
    {"Reshape", "allowzero", Reshape, Halves::kWidened, "the length of the shape is fixed"},
    {"Flatten", "axis", Flatten},
    {"Squeeze", "axes", SqueezeAxes, Halves::kWidened,
     "constant axes; without axes, a free size may not be 1"},
    {"Unsqueeze", "axes", PTERON_LOWER(Unsqueeze(c[0], c.Fixed("axes", 1).value_or(Ints()))),
     Halves::kWidened, "constant axes"},
    {"Transpose", "perm", TransposeAxes},
    {"Concat", "axis", PTERON_LOWER(Concat(c.inputs(), c.Int("axis")))},
    {"Slice", "starts ends axes", SliceAxes, Halves::kWidened, "constant axes and steps"},
    {"Split", "axis split num_outputs", Split},
    {"Expand", "",
     PTERON_LOWER(Expand(c[0], BroadcastDims(c[0].dims(), ReadElements(c[1], kSizeRange))))},
    {"Tile", "", Tile},
    {"Pad", "mode pads value", PadAxes, Halves::kWidened, "constant axes"},
    {"CenterCropPad", "axes", CenterCropPad},
    {"DepthToSpace", "blocksize mode", DepthToSpace},
    {"SpaceToDepth", "blocksize mode", SpaceToDepth},
};

}  // namespace

OperatorList ShapeOperators() { return kShapeOperators; }

}  // namespace pteron::converter::onnx
