// Reductions and running totals.
#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

using enum Reduction;

// A function that is computed in float64 for integers.
Value OfReal(Value (*function)(Value), Value x) {
  return IsFloating(x.dtype()) ? function(x) : Cast(function(Cast(x, DType::kFloat64)), x.dtype());
}

Value LogSumExp(Value input, const Ints& axes) {
  const Value x = IsFloating(input.dtype()) ? input : Cast(input, DType::kFloat64);
  const Value largest = Reduce(kMax, x, axes);
  const Value shift =
      Where(Elementwise(aten::kIsinf, {largest}, DType::kBool), ScalarLike(x, 0), largest);
  return Cast(Log(Reduce(kSum, Exp(x - shift), axes)) + shift, input.dtype());
}

// `reduce` keeps the axes, with size 1.
Results Over(const Context& c, Value (*reduce)(Value x, const Ints& axes)) {
  Ints axes = c.Fixed("axes", 1).value_or(Ints());
  if (axes.empty() && !c.Flag("noop_with_empty_axes")) axes = Iota(0, c[0].rank());
  const Value result = reduce(c[0], axes);
  return c.Flag("keepdims", true) ? result : Squeeze(result, axes);
}

Value PositionOf(const ops::Operator<aten::ArgExtreme>& op, Value x, int axis, bool last) {
  Dims dims = x.dims();
  dims[axis] = 1;
  const Value first = Emit(op, {.self = last ? Flip(x, axis) : x, .dim = axis, .keepdim = true},
                           {DType::kInt64, dims});
  return last ? IntegerScalar(x.graph(), x.dim(axis) - 1) - first : first;
}

Results ArgExtreme(const Context& c) {
  const int axis = c[0].Axis(c.Int("axis", 0));
  const Value position = PositionOf(c.op_type() == "ArgMax" ? aten::kArgmax : aten::kArgmin, c[0],
                                    axis, c.Flag("select_last_index"));
  return c.Flag("keepdims", true) ? position : Squeeze(position, {axis});
}

// Before opset 13 these three work on all the axes from `axis` on, as one.
Results AlongRows(const Context& c, Value (*function)(Value, int64_t axis)) {
  const Value x = c[0];
  const int axis = x.Axis(c.Int("axis", c.opset() < 13 ? 1 : -1));
  // ONNX's version converter flattens the input, which would hide an attention from its fusion.
  const Node* const view = x.rank() == 2 && axis == 1 ? x->producer : nullptr;
  if (view != nullptr && view->Is(aten::kViewCopy) && view->input(0).rank() > 2 &&
      view->input(0).dim(-1) == x.dim(1))
    return View(function(view->input(0), view->input(0).rank() - 1), x.dims());
  if (c.opset() >= 13) return function(x, axis);
  const Dims rows =
      Joined({Part(x.dims(), 0, axis), {shape::ProductOf(Part(x.dims(), axis, x.rank()))}});
  return View(function(View(x, rows), axis), x.dims());
}

Value Hardmax(Value x, int64_t axis) {
  const Value positions = AlongAxis(Arange(x.graph(), x.dim(axis)), x.Axis(axis), x.rank());
  return Cast(Equal(positions, PositionOf(aten::kArgmax, x, x.Axis(axis), false)), x.dtype());
}

Results Accumulate(const Context& c) {
  const bool sums = c.op_type() == "CumSum";
  const int axis = c[0].Axis(c.FixedScalar(1));
  Value x = c.Flag("reverse") ? Flip(c[0], axis) : c[0];
  if (c.Flag("exclusive")) {
    Dims before(x.rank());
    Dims after(x.rank());
    before[axis] = 1;
    after[axis] = -1;
    x = Pad(x, before, after, ScalarLike(x, sums ? 0 : 1));
  }
  x = Emit(sums ? aten::kCumsum : aten::kCumprod, {x, axis}, x->type);
  return c.Flag("reverse") ? Flip(x, axis) : x;
}

#define PTERON_REDUCE(name, ...)                                                      \
  {                                                                                   \
    name, "axes keepdims noop_with_empty_axes",                                       \
        PTERON_LOWER(Over(c, [](Value x, const Ints& axes) { return __VA_ARGS__; })), \
        Halves::kWidened, "constant axes"                                             \
  }

constexpr Operator kReduceOperators[] = {
    PTERON_REDUCE("ReduceSum", Reduce(kSum, x, axes)),
    PTERON_REDUCE("ReduceMean", Reduce(kMean, x, axes)),
    PTERON_REDUCE("ReduceProd", Reduce(kProduct, x, axes)),
    PTERON_REDUCE("ReduceMax", Reduce(kMax, x, axes)),
    PTERON_REDUCE("ReduceMin", Reduce(kMin, x, axes)),
    PTERON_REDUCE("ReduceL1", Reduce(kSum, Abs(x), axes)),
    PTERON_REDUCE("ReduceL2", OfReal(Sqrt, Reduce(kSum, (x * x), axes))),
    PTERON_REDUCE("ReduceSumSquare", Reduce(kSum, (x * x), axes)),
    PTERON_REDUCE("ReduceLogSum", OfReal(Log, Reduce(kSum, x, axes))),
    PTERON_REDUCE("ReduceLogSumExp", LogSumExp(x, axes)),
    {"ArgMax", "axis keepdims select_last_index", ArgExtreme},
    {"ArgMin", "axis keepdims select_last_index", ArgExtreme},
    {"Softmax", "axis", PTERON_LOWER(AlongRows(c, Softmax))},
    {"LogSoftmax", "axis", PTERON_LOWER(AlongRows(c, LogSoftmax))},
    {"Hardmax", "axis", PTERON_LOWER(AlongRows(c, Hardmax))},
    {"CumSum", "exclusive reverse", Accumulate, Halves::kWidened, "constant axis"},
    {"CumProd", "exclusive reverse", Accumulate, Halves::kWidened, "constant axis"},
};

}  // namespace

OperatorList ReduceOperators() { return kReduceOperators; }

}  // namespace pteron::converter::onnx
