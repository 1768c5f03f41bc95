// Operators that work element by element. Most of those with one operand go to their kernel.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "converter/graph/constant_parts.h"
#include "converter/graph/index_ops.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

constexpr double kInfinity = HUGE_VAL;
constexpr double kHalfMax = 65504;
constexpr double kBFloat16Max = 0x1.FEp127;

int CategoryOf(DType dtype) { return IsFloating(dtype) ? 2 : (dtype == DType::kBool ? 0 : 1); }

DType Wider(DType a, DType b) {
  if (CategoryOf(a) != CategoryOf(b)) return CategoryOf(a) > CategoryOf(b) ? a : b;
  if (a == b || ElementSize(a) != ElementSize(b)) return ElementSize(a) > ElementSize(b) ? a : b;
  return IsFloating(a) ? DType::kFloat32 : (ElementSize(a) == 1 ? DType::kInt16 : DType::kInt64);
}

// PyTorch's promotion: a number, or a tensor of rank 0, counts only if it is of a higher category.
std::pair<Value, Value> Promoted(const Call& c) {
  Value values[2];
  int weights[2];
  for (size_t i = 0; i < 2; ++i) {
    const Binding binding = c.scope().Resolve(c.At(i));
    values[i] = c.scope().ValueOf(binding);
    weights[i] = binding.tensor == nullptr ? 0 : (values[i].rank() == 0 ? 1 : 2);
  }
  const size_t strong = weights[1] > weights[0] ? 1 : 0;
  DType dtype = values[strong].dtype();
  const DType other = values[1 - strong].dtype();
  if (weights[0] == weights[1] || CategoryOf(other) > CategoryOf(dtype))
    dtype = Wider(dtype, weights[1 - strong] == 0 && IsFloating(other) ? DType::kFloat32 : other);
  return {Cast(values[0], dtype), Cast(values[1], dtype)};
}

// In the three forms that fold into sizes and masks.
Results Comparison(const Call& c) {
  const auto [a, b] = Promoted(c);
  const std::string_view name = c.name();
  if (name == "eq" || name == "ne") return name == "eq" ? Equal(a, b) : Not(Equal(a, b));
  if (name == "lt" || name == "gt") return name == "lt" ? Less(a, b) : Less(b, a);
  return name == "le" ? LessEqual(a, b) : LessEqual(b, a);
}

Value Truth(const Call& c, std::string_view name) { return Cast(c[name], DType::kBool); }
Value Other(const Call& c) { return c.Term("other"); }
Value Scaled(const Call& c, Value x) { return c.Has("alpha") ? x * c.Term("alpha") : x; }

Value Bitwise(const Call& c, const ops::Operator<aten::Binary>& op,
              const ops::Operator<aten::Binary>& on_truths) {
  return Binary(c.dtype() == DType::kBool ? on_truths : op, c.x(), Other(c));
}

Results Divide(const Call& c) {
  const std::string_view mode = c.String("rounding_mode");
  return mode.empty() ? c.x() / Other(c) : RoundedQuotient(c.x(), Other(c), mode);
}

Results Raise(const Call& c) {
  const Value x = c.x();
  const Value exponent = c.Term("exponent");
  const std::optional<double> known = exponent.rank() == 0 ? KnownScalar(exponent) : std::nullopt;
  if (known == 0.5 && c.At(1).kind != Operand::Kind::kTensor) return Sqrt(x);
  return known == 1 ? x : Power(x, exponent);
}

Value Clamped(Value x, Value low, Value high) {
  const auto bound = [](Value given, double absent) {
    return !given ? absent : (given.rank() == 0 ? KnownScalar(given).value_or(NAN) : NAN);
  };
  if (x.dtype() == DType::kFloat32 && bound(low, -kInfinity) <= bound(high, kInfinity))
    return Clamp(x, bound(low, -kInfinity), bound(high, kInfinity));
  if (low) x = Maximum(x, low);
  return high ? Minimum(x, high) : x;
}

Value IsPositive(Value x) { return Less(ScalarLike(x, 0), x); }
Value IsNan(Value x) { return Elementwise(aten::kIsnan, {x}, DType::kBool); }
Value IsEqualTo(Value x, double value) { return Equal(x, ScalarLike(x, value)); }
Value IsFinite(Value x) {
  return IsFloating(x.dtype()) ? Less(Abs(x), ScalarLike(x, kInfinity)) : Equal(x, x);
}
Value IsInfinity(Value x, double sign) {
  return IsEqualTo(IsFloating(x.dtype()) ? x : Cast(x, DType::kFloat32), sign * kInfinity);
}
Value ZeroWhere(Value condition, Value x) { return Where(condition, ScalarLike(x, 0), x); }

// Other dtypes have no activations, but formulas.
Value Sigmoid(Value x) {
  return x.dtype() == DType::kFloat32 ? Activate(x, {Activation::Kind::kSigmoid})
                                      : Unary(aten::kSigmoid, x);
}
Value Tanh(Value x) {
  return x.dtype() == DType::kFloat32 ? Activate(x, {Activation::Kind::kTanh})
                                      : Unary(aten::kTanh, x);
}
Value Silu(Value x) {
  return x.dtype() == DType::kFloat32 ? Activate(x, {Activation::Kind::kSilu}) : x * Sigmoid(x);
}
Value HardSigmoid(Value x) {
  return x.dtype() == DType::kFloat32
             ? Activate(x, {Activation::Kind::kHardSigmoid, 1.0F / 6, 0.5F})
             : Clamp(x + 3, 0, 6) / 6;
}
Value HardSwish(Value x) {
  return x.dtype() == DType::kFloat32 ? Activate(x, {Activation::Kind::kHardSwish, 1.0F / 6, 0.5F})
                                      : x * HardSigmoid(x);
}
Value Softplus(Value x) { return Clamp(x, 0, kInfinity) + Unary(aten::kLog1p, Exp(-Abs(x))); }

Results ScaledSoftplus(const Call& c) {
  const Value x = c.x();
  const Value beta = c.Term("beta", 1);
  return Where(Less(c.Term("threshold", 20), x * beta), x, Softplus(x * beta) / beta);
}

Value Elu(Value x, double alpha, double scale, double input_scale) {
  return Elementwise(aten::kElu, {x, alpha, scale, input_scale}, x.dtype());
}

Results Prelu(const Call& c) {
  const Value x = c.x();
  Value slope = c.Term("weight");
  if (c.name() == "prelu") slope = x.rank() < 2 ? View(slope, {}) : AlongAxis(slope, 1, x.rank());
  return Where(IsNegative(x), x * slope, x);
}

Results RandomRelu(const Call& c) {
  if (c.Flag("training")) RefuseTraining();
  const Value x = c.x();
  return Where(IsNegative(x), x * ((c.Real("lower", 1.0 / 8) + c.Real("upper", 1.0 / 3)) / 2), x);
}

Results Glu(const Call& c) {
  const Value x = c.x();
  const int64_t axis = c.Setting("dim", -1);
  const Expr half = FloorDiv(x.dim(axis), 2);
  return Slice(x, axis, 0, half) * Sigmoid(Slice(x, axis, half, half * 2));
}

Results Lerp(const Call& c) {
  const Value weight = c.Term("weight");
  const Value span = c.Term("end") - c.x();
  return Where(Less(Abs(weight), ScalarLike(weight, 0.5)), c.x() + weight * span,
               c.Term("end") + (weight - 1) * span);
}

Results NanToNum(const Call& c) {
  const Value x = c.x();
  const DType dtype = c.declared().dtype;
  double largest = dtype == DType::kFloat64 ? DBL_MAX : FLT_MAX;
  if (ElementSize(dtype) == 2) largest = dtype == DType::kFloat16 ? kHalfMax : kBFloat16Max;
  if (!IsFloating(dtype)) return x;
  const Value low = Where(IsInfinity(x, -1), c.Term("neginf", -largest), x);
  return Where(IsNan(x), c.Term("nan", 0), Where(IsInfinity(x, 1), c.Term("posinf", largest), low));
}

Results Rounded(const Call& c) {
  const auto decimals = static_cast<double>(c.Setting("decimals", 0));
  const double scale = std::pow(10.0, std::fabs(decimals));
  return decimals < 0 ? Round(c.x() / scale) * scale : Round(c.x() * scale) / scale;
}

Results IsClose(const Call& c) {
  auto [a, b] = Promoted(c);
  for (Value* x : {&a, &b}) *x = IsFloating(x->dtype()) ? Widen(*x) : Cast(*x, DType::kFloat32);
  const Value gap = Abs(a - b);
  const Value near =
      And(IsFinite(gap), LessEqual(gap, Abs(b) * c.Real("rtol", 1e-5) + c.Real("atol", 1e-8)));
  const Value close = Compare(aten::kLogicalOr, near, Equal(a, b));
  return c.Flag("equal_nan") ? Compare(aten::kLogicalOr, close, And(IsNan(a), IsNan(b))) : close;
}

// In float64, where the squares do not overflow.
Results Hypotenuse(const Call& c) {
  const Value a = Cast(c.self(), DType::kFloat64);
  const Value b = Cast(c["other"], DType::kFloat64);
  const Value is_infinite = Compare(aten::kLogicalOr, IsInfinity(Abs(a), 1), IsInfinity(Abs(b), 1));
  return Where(is_infinite, ScalarLike(a, kInfinity), Sqrt(a * a + b * b));
}

Results WithoutNans(const Call& c) {
  const Value a = c.x();
  const Value b = Other(c);
  return Where(IsNan(a), b, Where(IsNan(b), a, c.name() == "fmax" ? Maximum(a, b) : Minimum(a, b)));
}

Value Sinc(Value x) {
  const Value angle = x * std::numbers::pi;
  return Where(IsEqualTo(x, 0), ScalarLike(x, 1), Unary(aten::kSin, angle) / angle);
}

// Also of negative zero.
Value HasMinus(Value x) {
  if (!IsFloating(x.dtype())) return IsNegative(x);
  return Compare(aten::kLogicalOr, IsNegative(x), IsNegative(Unary(aten::kReciprocal, x)));
}

// The first argument of `op`, if that is what makes `value`.
Value Behind(Value value, const ops::Definition& op) {
  return value && value->producer != nullptr && value->producer->Is(op) ? value->producer->input(0)
                                                                        : Value();
}

// Attention is decomposed with zeros for the softmax of a row that is all -inf. The passes know
// that as zeros for NaN.
bool IsEmptyRow(Value condition, Value weights) {
  const Value any = Behind(condition, aten::kLogicalNot);
  const Value test = Behind(Behind(any, aten::kAnyDims), aten::kLogicalNot);
  const Value scores = Behind(weights, aten::kSoftmax);
  return scores && Behind(test, aten::kEq) == scores &&
         KnownScalar(test->producer->input(1)) == -kInfinity &&
         ArgumentsOf(aten::kSoftmax, weights->producer->arguments).dim == scores.rank() - 1 &&
         any.dims() == Joined({Part(scores.dims(), 0, scores.rank() - 1), {1}});
}

Results Choice(const Call& c) {
  if (!c.Has("self")) return NonZeroColumns(c["condition"]);
  const Value condition = Truth(c, "condition");
  const Value chosen = c.Term("self");
  const Value other = Other(c);
  if (chosen.dims() != other.dims() || !IsEmptyRow(condition, other))
    return Where(condition, chosen, other);
  const Value repeated = Behind(chosen, aten::kExpandCopy);
  const bool is_zero = repeated ? KnownScalar(repeated) == 0
                                : chosen.is_literal() && chosen.dtype() == DType::kFloat32 &&
                                      AllOf(*chosen->constant, [](float x) { return x == 0; });
  return is_zero ? NansAsZeros(other) : Where(condition, chosen, other);
}

constexpr Operator kElementwiseOperators[] = {
    {"add", PTERON_TORCH(c.x() + Scaled(c, Other(c))), Use::kLinear},
    {"sub", PTERON_TORCH(c.x() - Scaled(c, Other(c))), Use::kLinear},
    {"rsub", PTERON_TORCH(Other(c) - Scaled(c, c.x())), Use::kLinear},
    {"neg", PTERON_TORCH(-c.x()), Use::kLinear},
    {"mul", PTERON_TORCH(c.dtype() == DType::kBool ? And(c.x(), Other(c)) : c.x() * Other(c))},
    {"div", Divide},
    {"floor_divide", PTERON_TORCH(RoundedQuotient(c.x(), Other(c), "floor"))},
    {"remainder", PTERON_TORCH(Binary(aten::kRemainder, c.x(), Other(c)))},
    {"fmod", PTERON_TORCH(Binary(aten::kFmod, c.x(), Other(c)))},
    {"pow float_power", Raise},
    {"square", PTERON_TORCH(c.x() * c.x())},
    {"maximum", PTERON_TORCH(Maximum(c.x(), Other(c)))},
    {"minimum", PTERON_TORCH(Minimum(c.x(), Other(c)))},
    {"fmax fmin", WithoutNans},
    {"atan2", PTERON_TORCH(Binary(aten::kAtan2, c.x(), Other(c)))},
    {"hypot", Hypotenuse},
    {"logaddexp", PTERON_TORCH(LogAddExp(c.x(), Other(c)))},
    {"logaddexp2", PTERON_TORCH(LogAddExp(c.x() * std::numbers::ln2, Other(c) * std::numbers::ln2) /
                                std::numbers::ln2)},
    {"ldexp", PTERON_TORCH(c.x() * Power(ScalarLike(c.x(), 2), Other(c)))},
    {"xlogy", PTERON_TORCH(ZeroWhere(And(IsEqualTo(c.x(), 0), Not(IsNan(Other(c)))),
                                     c.x() * Log(Other(c))))},
    {"copysign", PTERON_TORCH(Where(HasMinus(Other(c)), -Abs(c.x()), Abs(c.x())))},
    {"heaviside", PTERON_TORCH(Where(IsEqualTo(c.x(), 0), c.Term("values"),
                                     Cast(IsPositive(c.x()), c.dtype())))},
    {"addcmul", PTERON_TORCH(c.x() + c.Term("tensor1") * c.Term("value", 1) * c.Term("tensor2"))},
    {"addcdiv", PTERON_TORCH(c.x() + c.Term("tensor1") * c.Term("value", 1) / c.Term("tensor2"))},
    {"lerp", Lerp},

    {"eq ne lt le gt ge", Comparison},
    {"isclose", IsClose},
    {"isfinite", PTERON_TORCH(IsFinite(c.self()))},
    {"isposinf", PTERON_TORCH(IsInfinity(c.self(), 1))},
    {"isneginf", PTERON_TORCH(IsInfinity(c.self(), -1))},
    {"signbit", PTERON_TORCH(HasMinus(c.self()))},
    {"logical_not", PTERON_TORCH(Not(c.self()))},
    {"logical_and", PTERON_TORCH(And(Truth(c, "self"), Truth(c, "other")))},
    {"logical_or", PTERON_TORCH(Compare(aten::kLogicalOr, Truth(c, "self"), Truth(c, "other")))},
    {"logical_xor", PTERON_TORCH(Compare(aten::kLogicalXor, Truth(c, "self"), Truth(c, "other")))},
    {"bitwise_not",
     PTERON_TORCH(c.dtype() == DType::kBool ? Not(c.x()) : Unary(aten::kBitwiseNot, c.x()))},
    {"bitwise_and", PTERON_TORCH(Bitwise(c, aten::kBitwiseAnd, aten::kLogicalAnd))},
    {"bitwise_or", PTERON_TORCH(Bitwise(c, aten::kBitwiseOr, aten::kLogicalOr))},
    {"bitwise_xor", PTERON_TORCH(Bitwise(c, aten::kBitwiseXor, aten::kLogicalXor))},
    {"bitwise_left_shift", PTERON_TORCH(Binary(aten::kBitwiseLeftShift, c.x(), Other(c)))},
    {"bitwise_right_shift", PTERON_TORCH(Binary(aten::kBitwiseRightShift, c.x(), Other(c)))},
    {"where", Choice, Use::kLinear},
    {"masked_fill", PTERON_TORCH(Where(Truth(c, "mask"), c.Term("value"), c.x())), Use::kLinear},
    {"nan_to_num", NanToNum, Use::kComputes, "nan posinf neginf"},

    {"clamp clamp_min clamp_max",
     PTERON_TORCH(Clamped(c.x(), c.OptionalTerm("min"), c.OptionalTerm("max")))},
    {"hardtanh", PTERON_TORCH(Clamped(c.x(), c.Term("min_val", -1), c.Term("max_val", 1)))},
    {"relu", PTERON_TORCH(Clamped(c.x(), Scalar(c.graph(), c.dtype(), 0), {}))},
    {"relu6", PTERON_TORCH(Clamp(c.x(), 0, 6))},
    {"threshold",
     PTERON_TORCH(Where(LessEqual(c.x(), c.Term("threshold")), c.Term("value"), c.x()))},
    {"prelu _prelu_kernel", Prelu},
    {"rrelu rrelu_with_noise rrelu_with_noise_functional", RandomRelu, Use::kComputes, "noise"},
    {"selu", PTERON_TORCH(Elu(c.x(), 1.6732632423543772, 1.0507009873554805, 1))},
    {"celu", PTERON_TORCH(Elu(c.x(), c.Real("alpha", 1), 1, 1 / c.Real("alpha", 1)))},
    {"silu", PTERON_TORCH(Silu(c.x()))},
    {"hardsigmoid", PTERON_TORCH(HardSigmoid(c.x()))},
    {"hardswish", PTERON_TORCH(HardSwish(c.x()))},
    {"softplus", ScaledSoftplus},
    {"mish", PTERON_TORCH(c.x() * Tanh(Softplus(c.x())))},
    {"log_sigmoid log_sigmoid_forward", PTERON_TORCH(-Softplus(-c.x()))},
    {"hardshrink", PTERON_TORCH(ZeroWhere(LessEqual(Abs(c.x()), c.Term("lambd", 0.5)), c.x()))},
    {"softshrink",
     PTERON_TORCH(c.x() - Clamped(c.x(), -c.Term("lambd", 0.5), c.Term("lambd", 0.5)))},
    {"glu", Glu},

    {"round", Rounded},
    {"frac", PTERON_TORCH(c.x() - Unary(aten::kTrunc, c.x()))},
    {"exp2", PTERON_TORCH(Power(ScalarLike(c.x(), 2), c.x()))},
    {"erfc", PTERON_TORCH(-Unary(aten::kErf, Cast(c.self(), DType::kFloat64)) + 1)},
    {"sinc", PTERON_TORCH(Sinc(c.x()))},
    {"deg2rad", PTERON_TORCH(c.x() * (std::numbers::pi / 180))},
    {"rad2deg", PTERON_TORCH(c.x() * (180 / std::numbers::pi))},
};

}  // namespace

Value LogAddExp(Value a, Value b) {
  return Maximum(a, b) + Unary(aten::kLog1p, Exp(-ZeroWhere(Equal(a, b), Abs(a - b))));
}

Value NansAsZeros(Value x) { return ZeroWhere(IsNan(x), x); }

OperatorList ElementwiseOperators() { return kElementwiseOperators; }

}  // namespace pteron::converter::pt2
