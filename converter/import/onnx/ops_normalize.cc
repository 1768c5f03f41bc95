// Normalisation.
#include "converter/graph/window_ops.h"
#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

using enum Reduction;

Value Variance(Value x, Value mean, const Ints& axes) {
  const Value deviation = x - mean;
  return Reduce(kMean, deviation * deviation, axes);
}

// A parameter for each channel, or in opset 7 for each position too.
Value PerChannel(Value parameter, Value x) {
  PTERON_EXPECT(parameter.rank() >= 1 && parameter.rank() < std::max(x.rank(), 2),
                "a parameter of ", parameter.TypeText(), " does not fit an input of ",
                x.TypeText());
  return View(Cast(parameter, x.dtype()),
              Joined({parameter.dims(), Dims(std::max(x.rank() - 1 - parameter.rank(), 0), 1)}));
}

Results BatchNormalization(const Context& c) {
  const Value x = c[0];
  Value mean = PerChannel(c[3], x);
  Value variance = PerChannel(c[4], x);
  Values results(3);
  if (c.Flag("training_mode")) {
    Ints axes = Iota(1, x.rank());
    if (!axes.empty()) axes[0] = 0;
    mean = Reduce(kMean, x, axes);
    variance = Variance(x, mean, axes);
    const double momentum = c.Float("momentum", 0.9);
    for (const size_t i : {1, 2}) {
      const Value running = c[i + 2];
      results[i] =
          running * momentum +
          Cast(View(i == 1 ? mean : variance, running.dims()), running.dtype()) * (1 - momentum);
    }
  }
  const Value scale = PerChannel(c[1], x) / Sqrt(variance + c.Float("epsilon", 1e-5));
  results[0] = x * scale + (PerChannel(c[2], x) - mean * scale);
  return results;
}

// To unit variance over the axes from `axis` on, and with `centre` to zero mean.
Value Standardize(Value x, int axis, double epsilon, bool centre) {
  if (x.dtype() == DType::kFloat32) {
    const Dims rows =
        Joined({Part(x.dims(), 0, axis), {shape::ProductOf(Part(x.dims(), axis, x.rank()))}});
    return View(LayerNorm(View(x, rows), {}, {}, epsilon, centre), x.dims());
  }
  const Ints axes = Iota(axis, x.rank());
  const Value mean = centre ? Reduce(kMean, x, axes) : ScalarLike(x, 0);
  return (x - mean) / Sqrt(Variance(x, mean, axes) + epsilon);
}

Results LayerNormalization(const Context& c) {
  const Value x = Widen(c[0]);
  const int axis = x.Axis(c.Int("axis", -1));
  const double epsilon = c.Float("epsilon", 1e-5);
  Value y = Standardize(x, axis, epsilon, true) * Widen(c[1]);
  if (c.Setting(2)) y = y + Widen(c[2]);
  Values results = {Narrow(y, c[0].dtype())};
  if (c.Wants(1) || c.Wants(2)) {
    if (c.Int("stash_type", 1) != 1)
      Refuse("statistics in a type other than float32 are not supported");
    const Ints axes = Iota(axis, x.rank());
    const Value mean = Reduce(kMean, x, axes);
    results.push_back(Cast(mean, DType::kFloat32));
    results.push_back(
        Cast(Unary(aten::kReciprocal, Sqrt(Variance(x, mean, axes) + epsilon)), DType::kFloat32));
  }
  return results;
}

Results RmsNormalization(const Context& c) {
  const Value x = Widen(c[0]);
  const Value scale = Widen(c[1]);
  const Value y = Standardize(x, x.Axis(c.Int("axis", -1)), c.Float("epsilon", 1e-5), false);
  return Narrow(Cast(y, scale.dtype()) * scale, c[1].dtype());
}

Results InstanceNormalization(const Context& c) {
  return Standardize(c[0], 2, c.Float("epsilon", 1e-5), true) * PerChannel(c[1], c[0]) +
         PerChannel(c[2], c[0]);
}

Results GroupNormalization(const Context& c) {
  const Value x = c[0];
  const Expr groups = c.Int("num_groups");
  const Expr size = FloorDiv(shape::ProductOf(Part(x.dims(), 1, x.rank())), groups);
  Value y = Standardize(View(x, {x.dim(0), groups, size}), 2, c.Float("epsilon", 1e-5), true);
  // Before opset 21 the parameters are for each group.
  if (c.opset() >= 21 || c[1].dim(0) != groups) y = View(y, x.dims());
  return View(y * PerChannel(c[1], y) + PerChannel(c[2], y), x.dims());
}

Results LpNormalization(const Context& c) {
  const Value x = c[0];
  const Ints axes = {c.Int("axis", -1)};
  const int64_t p = c.Int("p", 2);
  PTERON_EXPECT(p == 1 || p == 2, "p must be 1 or 2, not ", p);
  const Value norm = p == 1 ? Reduce(kSum, Abs(x), axes) : Sqrt(Reduce(kSum, x * x, axes));
  return x / Where(Equal(norm, ScalarLike(x, 0)), ScalarLike(x, 1), norm);
}

Results MeanVarianceNormalization(const Context& c) {
  const Value x = c[0];
  Ints axes = c.IntList("axes", {0, 2, 3});
  if (axes.empty()) axes = Iota(0, x.rank());
  const Value mean = Reduce(kMean, x, axes);
  return (x - mean) / (Sqrt(Variance(x, mean, axes)) + c.Float("epsilon", 1e-9));
}

Results LocalResponseNormalization(const Context& c) {
  const Value x = c[0];
  const int64_t size = c.Int("size");
  PTERON_EXPECT(size > 0, "its size is ", size);
  const Value squares = MoveAxis(x * x, 1, -1);
  const Value lines =
      View(squares, {shape::ProductOf(Part(squares.dims(), 0, x.rank() - 1)), 1, x.dim(1)});
  const Value sums =
      Pool(Pooling::kSum, lines, {{size}, {1}, {(size - 1) / 2, size / 2}, {1}}, false);
  const Value base =
      View(sums, squares.dims()) * (c.Float("alpha", 1e-4) / static_cast<double>(size)) +
      c.Float("bias", 1);
  return x / MoveAxis(Power(base, ScalarLike(x, c.Float("beta", 0.75))), -1, 1);
}

constexpr Operator kNormalizeOperators[] = {
    {"BatchNormalization", "epsilon momentum spatial training_mode", BatchNormalization},
    {"LayerNormalization", "axis epsilon stash_type", LayerNormalization, Halves::kKept},
    {"RMSNormalization", "axis epsilon stash_type", RmsNormalization, Halves::kKept},
    {"InstanceNormalization", "epsilon", InstanceNormalization},
    {"GroupNormalization", "epsilon num_groups stash_type", GroupNormalization},
    {"LpNormalization", "axis p", LpNormalization},
    {"MeanVarianceNormalization", "axes epsilon", MeanVarianceNormalization},
    {"LRN", "alpha beta bias size", LocalResponseNormalization},
};

}  // namespace

OperatorList NormalizeOperators() { return kNormalizeOperators; }

}  // namespace pteron::converter::onnx
