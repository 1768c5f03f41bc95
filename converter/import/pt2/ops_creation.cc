// Operators that make a tensor from numbers, or by chance.
#include <numbers>

#include "converter/graph/index_ops.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

Dims SizeOrLike(const Call& c) {
  if (c.Has("size")) return c.IntList("size");
  Binding like = c.scope().Resolve(c.At(0));
  like.imaginary = nullptr;
  return c.scope().ValueOf(like).dims();
}

Value Filled(const Call& c, double value) {
  return Expand(Scalar(c.graph(), c.dtype(), value), SizeOrLike(c));
}

Value Double(const Call& c, std::string_view name, double absent) {
  return c.Has(name) ? Cast(c[name], DType::kFloat64) : Scalar(c.graph(), DType::kFloat64, absent);
}

Results EvenSteps(const Call& c) {
  Graph& graph = c.graph();
  const auto is_real = [&](std::string_view name) {
    return c.Has(name) && IsFloating(c[name].dtype());
  };
  if (!is_real("start") && !is_real("end") && !is_real("step")) {
    const Expr start = c.Int("start", 0);
    const Expr step = c.Int("step", 1);
    const Expr count = CeilDiv(c.Int("end") - start, step);
    if (start == 0 && step == 1) return Arange(graph, count, c.dtype());
    return Arange(graph, count) * IntegerScalar(graph, step) + IntegerScalar(graph, start);
  }
  const Value start = Double(c, "start", 0);
  const Value step = Double(c, "step", 1);
  const Value steps = Unary(aten::kCeil, (Double(c, "end", 0) - start) / step);
  const Dims declared = c.declared_dims();
  const Expr count = declared.size() == 1 && declared[0].is_defined()
                         ? declared[0]
                         : ReadScalar(Cast(steps, DType::kInt64), kSizeRange);
  if (IsFloating(c.dtype())) return Arange(graph, count, DType::kFloat64) * step + start;
  return Arange(graph, count) * Cast(step, DType::kInt64) + Cast(start, DType::kInt64);
}

Value Spaced(const Call& c) {
  const Expr count = c.Int("steps");
  const auto bound = [&](std::string_view name) {
    return IsFloating(c.dtype()) ? Double(c, name, 0) : Unary(aten::kTrunc, Double(c, name, 0));
  };
  const Value start = bound("start");
  const Value gaps = Cast(IntegerScalar(c.graph(), Max(count - 1, 1)), DType::kFloat64);
  return Arange(c.graph(), count, DType::kFloat64) * (bound("end") - start) / gaps + start;
}

Results Eye(const Call& c) {
  const Value zero = IntegerScalar(c.graph(), 0);
  return Equal(Diagonals(Expand(zero, {c.Int("n"), c.Int("m", c.Int("n"))})), zero);
}

Value CosineWindow(const Call& c, double constant, double first, double second) {
  const Expr size = c.Int("window_length");
  const Expr period = c.Flag("periodic", true) ? size : size - 1;
  if (size == 1) return Expand(Scalar(c.graph(), c.dtype(), 1), {1});
  const Value angle = Arange(c.graph(), size, DType::kFloat64) * (2 * std::numbers::pi) /
                      Cast(IntegerScalar(c.graph(), period), DType::kFloat64);
  return Unary(aten::kCos, angle * 2) * second - Unary(aten::kCos, angle) * first + constant;
}

Value Noise(const Call& c, const Dims& dims, bool normal) {
  const DType dtype = IsFloating(c.dtype()) ? c.dtype() : DType::kFloat64;
  return EmitMany(c.graph(), native::kNoise, {.size = dims, .normal = normal}, {{dtype, dims}})[0];
}

Results Normal(const Call& c) {
  const Value mean = c.Term("mean", 0);
  const Value deviation = c.Term("std", 1);
  const Dims dims =
      c.Has("size self") ? SizeOrLike(c) : BroadcastDims(mean.dims(), deviation.dims());
  return Noise(c, dims, true) * deviation + mean;
}

Value Uniform(const Call& c, std::string_view low, std::string_view high) {
  const Value noise = Noise(c, SizeOrLike(c), false);
  const Value least = Cast(Double(c, low, 0), noise.dtype());
  return noise * (Cast(Double(c, high, 1), noise.dtype()) - least) + least;
}

Results Bernoulli(const Call& c) {
  const Value noise = Noise(c, c.self().dims(), false);
  const bool is_own = !c.Has("p") && c.statement().target == "aten.bernoulli.default";
  return Less(noise, Cast(is_own ? c.self() : Double(c, "p", 0.5), noise.dtype()));
}

Results Multinomial(const Call& c) {
  const Value weights = WithRank(c.self(), 2);
  const Expr count = c.Int("num_samples");
  const auto draws = [&](Expr width) {
    const Dims dims = {weights.dim(0), width};
    return EmitMany(c.graph(), native::kNoise, {.size = dims, .normal = false},
                    {{weights.dtype(), dims}})[0];
  };
  // Without replacement: the first to arrive, each after a time that is drawn at its own rate.
  const Value chosen =
      c.Flag("replacement")
          ? Emit(native::kChooseClasses, {Log(weights), draws(count)},
                 {DType::kInt64, {weights.dim(0), count}})
          : Extremes(weights / -Unary(aten::kLog1p, -draws(weights.dim(1))), 1, count, true)[1];
  return c.self().rank() == 1 ? Squeeze(chosen, {0}) : chosen;
}

constexpr Operator kCreationOperators[] = {
    {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided new_empty_strided "
     "empty_permuted",
     PTERON_TORCH(Filled(c, 0)), Use::kLinear, "self stride physical_layout"},
    {"ones ones_like new_ones", PTERON_TORCH(Filled(c, 1)), Use::kComputes, "self"},
    {"full full_like new_full fill",
     PTERON_TORCH(Expand(View(c.Term("fill_value value"), {}), SizeOrLike(c))), Use::kLinear,
     "self"},
    {"scalar_tensor", PTERON_TORCH(c.x())},
    {"arange", EvenSteps},
    {"linspace", PTERON_TORCH(Spaced(c))},
    {"logspace", PTERON_TORCH(Power(Double(c, "base", 10), Spaced(c)))},
    {"eye", Eye},
    {"hann_window", PTERON_TORCH(CosineWindow(c, 0.5, 0.5, 0))},
    {"hamming_window",
     PTERON_TORCH(CosineWindow(c, c.Real("alpha", 0.54), c.Real("beta", 0.46), 0))},
    {"blackman_window", PTERON_TORCH(CosineWindow(c, 0.42, 0.5, 0.08))},
    {"rand rand_like", PTERON_TORCH(Noise(c, SizeOrLike(c), false))},
    {"randn randn_like", PTERON_TORCH(Noise(c, SizeOrLike(c), true))},
    {"normal normal_functional", Normal},
    {"uniform", PTERON_TORCH(Uniform(c, "from", "to"))},
    {"randint randint_like", PTERON_TORCH(Floor(Uniform(c, "low", "high")))},
    {"randperm", PTERON_TORCH(Extremes(Noise(c, {c.Int("n")}, false), 0, c.Int("n"), false)[1])},
    {"bernoulli", Bernoulli},
    {"multinomial", Multinomial},
};

}  // namespace

OperatorList CreationOperators() { return kCreationOperators; }

}  // namespace pteron::converter::pt2
