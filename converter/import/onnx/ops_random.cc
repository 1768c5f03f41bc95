// Operators that draw random numbers.
#include "converter/import/onnx/context.h"
#include "converter/import/onnx/tensors.h"

namespace pteron::converter::onnx {
namespace {

Value Draw(const Context& c, const Type& type, bool normal, Value needed = {}) {
  PTERON_EXPECT(IsFloating(type.dtype), "it cannot draw numbers of ", type.dtype);
  Args<native::Noise> args{.size = type.dims, .normal = normal, .needed = needed};
  if (c.Attribute("seed") != nullptr)
    args.seed = c.op_type() == "Dropout" ? static_cast<double>(c.Int("seed")) : c.Float("seed", 0);
  return EmitMany(c.graph(), native::kNoise, args, {type})[0];
}

DType DTypeOr(const Context& c, DType absent) {
  return c.Attribute("dtype") != nullptr ? ToDType(c.Int("dtype")) : absent;
}

Type GivenType(const Context& c) {
  PTERON_EXPECT(c.Attribute("shape") != nullptr, "it needs the attribute \"shape\"");
  const Ints shape = c.IntList("shape");
  return {DTypeOr(c, DType::kFloat32), Dims(shape.begin(), shape.end())};
}
Type TypeLike(const Context& c) { return {DTypeOr(c, c[0].dtype()), c[0].dims()}; }

Value Stretched(Value noise, double scale, double offset) {
  Value x = Widen(noise);
  if (scale != 1) x = x * scale;
  return Cast(offset != 0 ? x + offset : x, noise.dtype());
}

Value Normal(const Context& c, const Type& type) {
  return Stretched(Draw(c, type, true), c.Float("scale", 1), c.Float("mean", 0));
}

Value Uniform(const Context& c, const Type& type) {
  const double low = c.Float("low", 0);
  return Stretched(Draw(c, type, false), c.Float("high", 1) - low, low);
}

Results Bernoulli(const Context& c) {
  const Value chance = Widen(c[0]);
  return Cast(Less(Draw(c, chance->type, false), chance), DTypeOr(c, c[0].dtype()));
}

Results Multinomial(const Context& c) {
  PTERON_EXPECT(c[0].rank() == 2, "it takes a matrix, not ", c[0].TypeText());
  const Dims dims = {c[0].dim(0), c.Int("sample_size", 1)};
  const Value draws = Draw(c, {DType::kFloat64, dims}, false);
  return Cast(Emit(native::kChooseClasses, {.logits = c[0], .draws = draws}, {DType::kInt64, dims}),
              DTypeOr(c, DType::kInt32));
}

Results Dropout(const Context& c) {
  Value rate = Scalar(c.graph(), DType::kFloat32, 0);
  if (const Value training = c.Setting(2); training && SettingOf(training) != 0) {
    const Value ratio = c.Setting(1) ? Cast(View(c[1], {}), rate.dtype()) : ScalarLike(rate, 0.5);
    rate = SettingOf(ratio) == 0 ? rate : Where(View(training, {}), ratio, rate);
  }
  if (SettingOf(rate) == 0) {
    if (!c.Wants(1)) return c[0];
    const DType mask = c.opset() < 10 ? c[0].dtype() : DType::kBool;
    return {c[0], Expand(Scalar(c.graph(), mask, 1), c[0].dims())};
  }
  Require(And(Not(IsNegative(rate)), Less(rate, ScalarLike(rate, 1))),
          "the ratio must be at least 0, and below 1");
  const Value drops = SettingOf(rate) ? Value() : Cast(rate, DType::kBool);
  const Value kept = LessEqual(rate, Draw(c, {rate.dtype(), c[0].dims()}, false, drops));
  const Value x = Widen(c[0]);
  const Value scaled = x * Cast(kept, x.dtype()) / (-Cast(rate, x.dtype()) + 1);
  return {Cast(scaled, c[0].dtype()), kept};
}

constexpr Operator kRandomOperators[] = {
    {"RandomNormal", "dtype mean scale seed shape", PTERON_LOWER(Normal(c, GivenType(c)))},
    {"RandomNormalLike", "dtype mean scale seed", PTERON_LOWER(Normal(c, TypeLike(c))),
     Halves::kKept},
    {"RandomUniform", "dtype high low seed shape", PTERON_LOWER(Uniform(c, GivenType(c)))},
    {"RandomUniformLike", "dtype high low seed", PTERON_LOWER(Uniform(c, TypeLike(c))),
     Halves::kKept},
    {"Bernoulli", "dtype seed", Bernoulli, Halves::kKept},
    {"Multinomial", "dtype sample_size seed", Multinomial},
    {"Dropout", "ratio seed", Dropout, Halves::kKept},
};

}  // namespace

OperatorList RandomOperators() { return kRandomOperators; }

}  // namespace pteron::converter::onnx
