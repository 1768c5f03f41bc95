// Products of 8-bit integers. Most become float products of dequantised operands, in which
// UseIntegers finds the integer kernel. Sums that a model reads as integers are exact.
#include "converter/import/onnx/context.h"
#include "converter/import/onnx/quantized.h"
#include "converter/import/onnx/window_attributes.h"

namespace pteron::converter::onnx {
namespace {

// float32 adds integers exactly up to 2^24, which is this many products of two 8-bit differences.
constexpr int64_t kExactTerms = (1 << 24) / (255 * 255);
// It is this many, if one factor is a hexadecimal digit of such a difference.
constexpr int64_t kExactDigitTerms = (1 << 24) / (255 * 16);

// The int32 sum of `part` over pieces of [0, depth), each short enough for float32 to be exact.
Value ExactSum(Expr depth, int64_t piece, absl::FunctionRef<Value(int64_t, int64_t)> part) {
  if (!depth.is_constant() || piece < 1)
    Refuse("it needs a fixed depth, and a window of at most ", kExactDigitTerms, " taps");
  constexpr int64_t kMostPieces = 8192;
  if (depth.offset() > kMostPieces * piece)
    Refuse("its depth of ", depth.offset(), " is above the limit of ", kMostPieces * piece);
  Value total;
  for (int64_t start = 0; !total || start < depth.offset(); start += piece) {
    const Value sum = Cast(part(start, std::min(start + piece, depth.offset())), DType::kInt32);
    total = total ? total + sum : sum;
  }
  return total;
}

Value ExactMatmul(Value a, Value a_zero, Value b, Value b_zero) {
  const int64_t b_axis = b.rank() == 1 ? 0 : -2;
  PTERON_EXPECT(MayBeEqual(a.dim(-1), b.dim(b_axis)), "cannot multiply ", a.TypeText(), " by ",
                b.TypeText());
  const Expr depth = b.dim(b_axis).is_constant() ? b.dim(b_axis) : a.dim(-1);
  a_zero = Spread(a_zero, a, -2);
  b_zero = Spread(b_zero, b, -1);
  if (!depth.is_constant()) {
    return Matmul(Cast(Centred(a, a_zero), DType::kInt32), Cast(Centred(b, b_zero), DType::kInt32));
  }
  a = View(a, Joined({Part(a.dims(), 0, a.rank() - 1), {depth}}));
  return ExactSum(depth, kExactTerms, [&](int64_t start, int64_t end) {
    const Value left = Centred(Slice(a, -1, start, end), a_zero);
    return Matmul(left, Centred(Slice(b, b_axis, start, end), b_zero));
  });
}

Value ExactConvolution(const Context& c, Value x, Value x_zero, Value weights, Value weight_zero) {
  const WindowSpec window = ReadWindow(c, x, weights);
  const int64_t groups = c.Int("group", 1);
  const Expr taps = shape::ProductOf(window.kernel);
  const Dims spatial = Part(x.dims(), 2, x.rank());
  const Value grouped =
      View(Centred(x, Spread(x_zero, x, 1)), Joined({{x.dim(0), groups, weights.dim(1)}, spatial}));
  const auto sums = [&](Value factors, int64_t terms) {
    const int64_t piece = taps.is_constant() ? terms / std::max<int64_t>(taps.offset(), 1) : 0;
    return ExactSum(weights.dim(1), piece, [&](int64_t start, int64_t end) {
      const Value inputs = View(Slice(grouped, 2, start, end),
                                Joined({{x.dim(0), groups * (end - start)}, spatial}));
      return Convolution(inputs, Slice(factors, 1, start, end), {}, window, groups);
    });
  };
  const Value centred = Centred(weights, Spread(weight_zero, weights, 0));
  if (ProvablyLessEqual(taps, kExactTerms)) return sums(centred, kExactTerms);
  const Value high = Floor(centred / 16);
  return sums(high, kExactDigitTerms) * 16 + sums(centred - high * 16, kExactDigitTerms);
}

Value Unscaled(Value x, Value zero_point, int64_t axis) {
  return Dequantized(x, {Scalar(x.graph(), DType::kFloat32, 1), zero_point, axis});
}

Value UnscaledMatmul(Value a, Value a_zero, Value b, Value b_zero) {
  return Matmul(Unscaled(a, a_zero, -2), Unscaled(b, b_zero, -1));
}

Results MatMulInteger(const Context& c) {
  const Value sums = ExactMatmul(c[0], c.Setting(2), c[1], c.Setting(3));
  sums->as_float = UnscaledMatmul(c[0], c.Setting(2), c[1], c.Setting(3));
  return sums;
}

Results ConvInteger(const Context& c) {
  const Value sums = ExactConvolution(c, c[0], c.Setting(2), c[1], c.Setting(3));
  sums->as_float =
      c.LowerAs("Conv", {Unscaled(c[0], c.Setting(2), 1), Unscaled(c[1], c.Setting(3), 0)})[0];
  return sums;
}

// Scales that arrive with each run leave no integer kernel to find, so the sums may as well be
// exact.
bool HasFixedScales(const Context& c) { return c[1].is_constant() && c[4].is_constant(); }

Results QLinearMatMul(const Context& c) {
  if (HasFixedScales(c)) {
    const Value y =
        Matmul(Dequantized(c[0], {c[1], c[2], -2}), Dequantized(c[3], {c[4], c[5], -1}));
    return Quantized(y, {c[6], c[7], -2}, c[7].dtype());
  }
  const Value sums = AsFloat(ExactMatmul(c[0], c[2], c[3], c[5]));
  const Value input_scale = Spread(c[1], c[0], -2);
  const Value scale = input_scale * Spread(c[4], c[3], -1);
  return Saturate(sums * (scale / c[6]), c[7], c[7].dtype());
}

// An optional int32 bias, which counts in steps of the product of the operands' scales.
Value BiasOf(Value steps, Value input_scale, Value weight_scales) {
  if (!steps) return steps;
  return AsFloat(steps) *
         (View(input_scale, {}) * View(weight_scales, {weight_scales.element_count()}));
}

Results QLinearConv(const Context& c) {
  const bool channels_last = c.Flag("channels_last");
  const Value x = channels_last ? MoveAxis(c[0], -1, 1) : c[0];
  Value y;
  if (HasFixedScales(c)) {
    y = c.LowerAs("Conv", {Dequantized(x, {c[1], c[2]}), Dequantized(c[3], {c[4], c[5], 0}),
                           BiasOf(c.Setting(8), c[1], c[4])})[0];
    y = Quantized(y, {c[6], c[7]}, c[7].dtype());
  } else {
    Value sums = ExactConvolution(c, x, c[2], c[3], c[5]);
    if (c.Setting(8)) sums = sums + AlongAxis(c[8], 1, sums.rank());
    y = Saturate(AsFloat(sums) * Spread(c[1] * c[4] / c[6], sums, 1), c[7], c[7].dtype());
  }
  return channels_last ? MoveAxis(y, 1, -1) : y;
}

Results QGemm(const Context& c) {
  const Value b = Dequantized(c[3], {c[4], c.Setting(5), c.Flag("transB") ? 0 : 1});
  const Value bias = BiasOf(c.Setting(6), c[1] * c.Float("alpha", 1), c[4]);
  const Value y = c.LowerAs("Gemm", {Dequantized(c[0], {c[1], c.Setting(2)}), b, bias})[0];
  if (!c.Setting(7)) return y;
  return Quantized(y, {c[7], c.Setting(8)}, (c.Setting(8) ? c[8] : c[0]).dtype());
}

Value PlusBias(Value y, Value bias) { return bias ? y + bias : y; }

// ONNX Runtime fuses MatMulInteger, Cast and Mul into this, with the two scales in either order.
Results MatMulIntegerToFloat(const Context& c) {
  const Value sums = UnscaledMatmul(c[0], c.Setting(4), c[1], c.Setting(5));
  return PlusBias(sums * (c[2] * c[3]), c.Setting(6));
}

Results DynamicQuantizeMatMul(const Context& c) {
  const Value b = Dequantized(c[1], {c[2], c.Setting(3), -1});
  return PlusBias(Matmul(OnOwnGrid(c[0]), b), c.Setting(4));
}

// ONNX Runtime also rounds the hidden state to 8 bits in each step. Here that stays float32.
Results DynamicQuantizeLstm(const Context& c) {
  // From [directions, depth, gates], with a scale for each direction or each of its gates.
  const auto weights = [&](size_t input, size_t scale) {
    const auto spread = [](Value given) {
      return given.rank() == 2 ? Unsqueeze(given, {1}) : given;
    };
    return Transpose(Dequantized(c[input], {spread(c[scale]), spread(c[scale + 1]), 0}));
  };
  Values inputs = {OnOwnGrid(c[0]), weights(1, 8), weights(2, 10)};
  for (size_t i = 3; i < 8; ++i) inputs.push_back(c.Optional(i));
  return c.LowerAs("LSTM", inputs);
}

constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
constexpr std::string_view kWindowLimits = "up to 3 spatial dimensions";

constexpr Operator kIntegerProductOperators[] = {
    {"MatMulInteger", "", MatMulInteger},
    {"ConvInteger", kWindow, ConvInteger, Halves::kWidened,
     "up to 3 spatial dimensions and 4112 taps"},
    {"QLinearMatMul", "", QLinearMatMul},
    {"QLinearConv", kWindow, QLinearConv, Halves::kWidened, kWindowLimits},

    {"com.microsoft::QLinearConv",
     "auto_pad channels_last dilations group kernel_shape pads strides", QLinearConv,
     Halves::kWidened, kWindowLimits},
    {"com.microsoft::QGemm", "alpha transA transB", QGemm},
    {"com.microsoft::MatMulIntegerToFloat", "", MatMulIntegerToFloat},
    {"com.microsoft::DynamicQuantizeMatMul", "", DynamicQuantizeMatMul},
    {"com.microsoft::DynamicQuantizeLSTM",
     "activation_alpha activation_beta activations clip direction hidden_size input_forget",
     DynamicQuantizeLstm, Halves::kWidened, "as LSTM; the hidden state is not rounded to 8 bits"},
};

}  // namespace

OperatorList IntegerProductOperators() { return kIntegerProductOperators; }

}  // namespace pteron::converter::onnx
