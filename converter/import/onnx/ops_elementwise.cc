// Operators that work element by element.
#include <cmath>
#include <limits>

#include "converter/import/onnx/context.h"
#include "converter/import/onnx/quantized.h"
#include "converter/import/onnx/tensors.h"

namespace pteron::converter::onnx {
namespace {

using Kind = Activation::Kind;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value Expm1(Value x) { return Unary(aten::kExpm1, x); }
Value Elu(Value x, double alpha) { return Where(IsNegative(x), Expm1(x) * alpha, x); }
Value Softplus(Value x) { return Clamp(x, 0, kInfinity) + Unary(aten::kLog1p, Exp(-Abs(x))); }

Value Swish(Value x, double alpha) { return x * Activate(x * alpha, {Kind::kSigmoid}); }

Value Gelu(const Context& c) {
  return Activate(c[0],
                  {c.Choice("approximate", {"none", "tanh"}) == 0 ? Kind::kGelu : Kind::kGeluTanh});
}

// A quantised model may add its bias to an integer product before it casts that to floats.
Value Add(Value a, Value b) {
  const Value sum = a + b;
  if (sum.dtype() == DType::kInt32 && (a->as_float || b->as_float))
    sum->as_float = Cast(a, DType::kFloat32) + Cast(b, DType::kFloat32);
  return sum;
}

Value Fold(const Context& c, Value (*combine)(Value, Value)) {
  Value result = c[0];
  for (size_t i = 1; i < c.inputs().size(); ++i) result = combine(result, c[i]);
  return result;
}

Value Sum(const Context& c) {
  return Fold(c, [](Value a, Value b) { return a + b; });
}

Results Clip(const Context& c) {
  Value x = c[0];
  const Value low = c.Attribute("min") != nullptr ? ScalarLike(x, c.Float("min", 0)) : c.Setting(1);
  const Value high =
      c.Attribute("max") != nullptr ? ScalarLike(x, c.Float("max", 0)) : c.Setting(2);
  const std::optional<double> known_low = low ? KnownScalar(low) : -kInfinity;
  const std::optional<double> known_high = high ? KnownScalar(high) : kInfinity;
  if (known_low && known_high && x.dtype() == DType::kFloat32)
    return Clamp(x, *known_low, *known_high);
  if (low) x = Maximum(x, View(low, {}));
  return high ? Minimum(x, View(high, {})) : x;
}

Results Relu(const Context& c) {
  return c[0].dtype() == DType::kFloat32 ? Activate(c[0], Activation::Relu())
                                         : Maximum(c[0], ScalarLike(c[0], 0));
}

Results IsInf(const Context& c) {
  const Value infinite = Elementwise(aten::kIsinf, {c[0]}, DType::kBool);
  const bool negative = c.Flag("detect_negative", true);
  const bool positive = c.Flag("detect_positive", true);
  if (negative == positive) return negative ? infinite : And(infinite, ScalarLike(infinite, 0));
  return And(infinite, negative ? IsNegative(c[0]) : Not(IsNegative(c[0])));
}

Results Shrink(const Context& c) {
  const Value x = IsFloating(c[0].dtype()) ? c[0] : Cast(c[0], DType::kFloat64);
  const double limit = c.Float("lambd", 0.5);
  const double bias = c.Float("bias", 0);
  const Value above = Where(Less(ScalarLike(x, limit), x), x - bias, ScalarLike(x, 0));
  return Cast(Where(Less(x, ScalarLike(x, -limit)), x + bias, above), c[0].dtype());
}

Results Binarizer(const Context& c) {
  if (!IsFloating(c[0].dtype())) Refuse("an input of ", c[0].dtype(), " is not supported");
  return Cast(Less(ScalarLike(c[0], c.Float("threshold", 0)), c[0]), c[0].dtype());
}

Results BitCast(const Context& c) {
  const DType dtype = ToDType(c.Int("to"));
  PTERON_EXPECT(ElementSize(dtype) == ElementSize(c[0].dtype()), "cannot reinterpret ",
                c[0].dtype(), " as ", dtype);
  return Emit(native::kBitCast, {c[0]}, {dtype, c[0].dims()});
}

Results BitShift(const Context& c) {
  const bool left = c.Choice("direction", {"LEFT", "RIGHT"}) == 0;
  return Binary(left ? aten::kBitwiseLeftShift : aten::kBitwiseRightShift, c[0], c[1]);
}

Value CastTo(Value x, DType dtype) {
  // The bytes are the same, but what is made of them is no longer of 4 bits.
  if (x->has_four_bits && dtype == x.dtype())
    return x.is_constant() ? InPlaceOf(x, x->constant) : AtRunTime(x);
  if (!IsFloating(dtype) || dtype == DType::kFloat64) return Cast(x, dtype);
  if (x->as_float) return Narrow(x->as_float, dtype);
  // Some exporters dequantise weights by Cast and Mul.
  if (x.is_constant() && x.rank() >= 2 && IsInteger(x.dtype()) && ElementSize(x.dtype()) == 1)
    return Narrow(Dequantized(x, {Scalar(x.graph(), DType::kFloat32, 1)}), dtype);
  return Cast(dtype == DType::kFloat32 ? Widen(x) : x, dtype);
}

Results CastLike(const Context& c) {
  if (c[1]->has_four_bits) Refuse("a cast to 4-bit integers is not supported");
  return CastTo(c[0], c[1].dtype());
}

#define PTERON_UNARY(name, op) \
  { name, "", PTERON_LOWER(Unary(op, c[0])) }
#define PTERON_BITWISE(name, op) \
  { name, "", PTERON_LOWER(Binary(op, c[0], c[1])) }

constexpr Operator kElementwiseOperators[] = {
    PTERON_UNARY("Abs", aten::kAbs),
    PTERON_UNARY("Acos", aten::kAcos),
    PTERON_UNARY("Acosh", aten::kAcosh),
    PTERON_UNARY("Asin", aten::kAsin),
    PTERON_UNARY("Asinh", aten::kAsinh),
    PTERON_UNARY("Atan", aten::kAtan),
    PTERON_UNARY("Atanh", aten::kAtanh),
    PTERON_UNARY("Ceil", aten::kCeil),
    PTERON_UNARY("Cos", aten::kCos),
    PTERON_UNARY("Cosh", aten::kCosh),
    PTERON_UNARY("Erf", aten::kErf),
    PTERON_UNARY("Exp", aten::kExp),
    PTERON_UNARY("Expm1", aten::kExpm1),
    PTERON_UNARY("Log", aten::kLog),
    PTERON_UNARY("Log1p", aten::kLog1p),
    PTERON_UNARY("Neg", aten::kNeg),
    PTERON_UNARY("Reciprocal", aten::kReciprocal),
    PTERON_UNARY("Sign", aten::kSign),
    PTERON_UNARY("Sin", aten::kSin),
    PTERON_UNARY("Sinh", aten::kSinh),
    PTERON_UNARY("Sqrt", aten::kSqrt),
    PTERON_UNARY("Tan", aten::kTan),
    {"Floor", "", PTERON_LOWER(Floor(c[0]))},
    {"Round", "", PTERON_LOWER(Round(c[0]))},
    {"IsNaN", "", PTERON_LOWER(Elementwise(aten::kIsnan, {c[0]}, DType::kBool))},
    {"IsInf", "detect_negative detect_positive", IsInf},

    {"Add", "", PTERON_LOWER(Add(c[0], c[1]))},
    {"Sub", "", PTERON_LOWER(c[0] - c[1])},
    {"Mul", "", PTERON_LOWER(c[0] * c[1])},
    {"Div", "", PTERON_LOWER(c[0] / c[1])},
    {"Mod", "fmod",
     PTERON_LOWER(Binary(c.Flag("fmod") ? aten::kFmod : aten::kRemainder, c[0], c[1]))},
    {"Pow", "", PTERON_LOWER(Power(c[0], c[1]))},
    {"Max", "", PTERON_LOWER(Fold(c, Maximum))},
    {"Min", "", PTERON_LOWER(Fold(c, Minimum))},
    {"Sum", "", PTERON_LOWER(Sum(c))},
    {"Mean", "", PTERON_LOWER(Sum(c) / static_cast<double>(c.inputs().size()))},

    {"Equal", "", PTERON_LOWER(Equal(c[0], c[1]))},
    {"Less", "", PTERON_LOWER(Less(c[0], c[1]))},
    {"LessOrEqual", "", PTERON_LOWER(LessEqual(c[0], c[1]))},
    {"Greater", "", PTERON_LOWER(Less(c[1], c[0]))},
    {"GreaterOrEqual", "", PTERON_LOWER(LessEqual(c[1], c[0]))},
    {"Not", "", PTERON_LOWER(Not(c[0]))},
    {"And", "", PTERON_LOWER(And(c[0], c[1]))},
    {"Or", "", PTERON_LOWER(Compare(aten::kLogicalOr, c[0], c[1]))},
    {"Xor", "", PTERON_LOWER(Compare(aten::kNe, c[0], c[1]))},
    {"Where", "", PTERON_LOWER(Where(c[0], c[1], c[2]))},
    PTERON_BITWISE("BitwiseAnd", aten::kBitwiseAnd),
    PTERON_BITWISE("BitwiseOr", aten::kBitwiseOr),
    PTERON_BITWISE("BitwiseXor", aten::kBitwiseXor),
    {"BitwiseNot", "", PTERON_LOWER(Binary(aten::kBitwiseXor, c[0], ScalarLike(c[0], -1)))},
    {"BitShift", "direction", BitShift},

    {"Relu", "", Relu},
    {"Clip", "min max", Clip},
    {"Sigmoid", "", PTERON_LOWER(Activate(c[0], {Kind::kSigmoid}))},
    {"Tanh", "", PTERON_LOWER(Activate(c[0], {Kind::kTanh}))},
    {"Gelu", "approximate", PTERON_LOWER(Gelu(c))},
    {"GeGLU", "approximate", PTERON_LOWER(Gelu(c) * c[1])},
    {"Swish", "alpha", PTERON_LOWER(Swish(c[0], c.Float("alpha", 1)))},
    {"SwiGLU", "alpha", PTERON_LOWER(Swish(c[0], c.Float("alpha", 1)) * c[1])},
    {"HardSwish", "", PTERON_LOWER(Activate(c[0], {Kind::kHardSwish, 1.0F / 6, 0.5F}))},
    {"HardSigmoid", "alpha beta",
     PTERON_LOWER(Activate(c[0], {Kind::kHardSigmoid, static_cast<float>(c.Float("alpha", 0.2)),
                                  static_cast<float>(c.Float("beta", 0.5))}))},
    {"LeakyRelu", "alpha",
     PTERON_LOWER(Activate(c[0], {Kind::kLeakyRelu, static_cast<float>(c.Float("alpha", 0.01))}))},
    {"PRelu", "", PTERON_LOWER(Where(IsNegative(c[0]), c[0] * c[1], c[0]))},
    {"Elu", "alpha", PTERON_LOWER(Elu(c[0], c.Float("alpha", 1)))},
    {"Selu", "alpha gamma",
     PTERON_LOWER(Elu(c[0], c.Float("alpha", 1.67326319217681884765625)) *
                  c.Float("gamma", 1.05070102214813232421875))},
    {"Celu", "alpha",
     PTERON_LOWER(Clamp(c[0], 0, kInfinity) +
                  Clamp(Expm1(c[0] / c.Float("alpha", 1)) * c.Float("alpha", 1), -kInfinity, 0))},
    {"ThresholdedRelu", "alpha",
     PTERON_LOWER(
         Where(Less(ScalarLike(c[0], c.Float("alpha", 1)), c[0]), c[0], ScalarLike(c[0], 0)))},
    {"Softplus", "", PTERON_LOWER(Softplus(c[0]))},
    {"Softsign", "", PTERON_LOWER(c[0] / (Abs(c[0]) + 1))},
    {"Mish", "", PTERON_LOWER(c[0] * Activate(Softplus(c[0]), {Kind::kTanh}))},
    {"Shrink", "bias lambd", Shrink},

    {"Identity", "", PTERON_LOWER(c[0]), Halves::kKept},
    {"ai.onnx.ml::Binarizer", "threshold", Binarizer, Halves::kWidened, "only floats"},
    {"Cast", "to saturate round_mode", PTERON_LOWER(CastTo(c[0], ToDType(c.Int("to")))),
     Halves::kKept},
    {"CastLike", "saturate round_mode", CastLike, Halves::kKept},
    {"BitCast", "to", BitCast, Halves::kKept},
};

}  // namespace

OperatorList ElementwiseOperators() { return kElementwiseOperators; }

}  // namespace pteron::converter::onnx
