// PT2E's quantisation. That with fixed scales goes to its kernels, whose rules know it.
#include "converter/graph/integer_ops.h"
#include "converter/import/pt2/call.h"
#include "converter/import/pte/lift.h"
#include "ops/quantized.h"

namespace pteron::converter::pt2 {
namespace {

using enum Reduction;

DType StoredType(const Call& c) { return static_cast<DType>(c.Setting("dtype")); }
bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

// The scale and the zero point that span the values and zero, for all or for each row.
Results ChooseParameters(const Call& c) {
  constexpr double kLeastScale = 0x1p-23;
  const Value x = c.self();
  const bool is_per_token = !c.Has("quant_min");
  const Ints axes = is_per_token ? Ints{-1} : Iota(0, x.rank());
  const auto low = static_cast<double>(c.Setting("quant_min", INT8_MIN));
  const auto high = static_cast<double>(c.Setting("quant_max", INT8_MAX));
  const Value zero = ScalarLike(x, 0);
  const Value least = Minimum(Reduce(kMin, x, axes), zero);
  const Value most = Maximum(Reduce(kMax, x, axes), zero);
  const Value scale =
      Maximum((most - least) / (high - low), ScalarLike(x, c.Real("eps", kLeastScale)));
  const Value zero_point = Clamp(Round(-(least / scale)) + low, low, high);
  const Dims dims = is_per_token ? scale.dims() : Dims(c.declared().sizes.size(), 1);
  return {View(scale, dims), View(zero_point, dims)};
}

// Empty unless the scales are tensors, and the integers are bytes.
Value GridOf(const Call& c, bool is_per_token) {
  if (c.Get("scale scales").kind != Operand::Kind::kTensor || !IsByte(StoredType(c))) return {};
  const Dims dims = is_per_token ? Part(c.self().dims(), 0, c.self().rank() - 1) : Dims();
  const auto part = [&](std::string_view name) {
    return View(Cast(c[name], DType::kFloat32), dims);
  };
  return MakeGrid(part("scale scales"), part("zero_point zero_points") -
                                            static_cast<double>(LimitsOf(StoredType(c)).min));
}

Results QuantizeTensor(const Call& c) {
  const Value grid = GridOf(c, c.name().ends_with("token"));
  if (!grid) return CallKernel(c);
  const int64_t least = LimitsOf(StoredType(c)).min;
  const Value bytes = Quantize(c.self(), grid, Fixed(c.Int("quant_min") - least),
                               Fixed(c.Int("quant_max") - least));
  return least < 0 ? AsSigned(bytes) : bytes;
}

Results DequantizeTensor(const Call& c) {
  const Value grid = GridOf(c, c.name().ends_with("token"));
  return grid ? Dequantize(AsUnsigned(c.self()), grid) : CallKernel(c);
}

// As one channel for each group, so that the rule for weights finds the bits.
Results DequantizeGroups(const Call& c) {
  const Value x = c.self();
  const Expr size = Min(c.Int("group_size"), x.dim(-1));
  const Expr groups = FloorDiv(x.element_count(), size);
  const Value zero_points = c.Optional("zero_points");
  return View(LiftCall(c.graph(), quantized::kDequantizePerChannel,
                       {View(x, {groups, size}), View(c["scales"], {groups}),
                        zero_points ? View(zero_points, {groups}) : Value(), 0, c.Int("quant_min"),
                        c.Int("quant_max"), c.Int("dtype")},
                       {{c.dtype(), {groups, size}}})[0],
              x.dims());
}

Results FakeQuantize(const Call& c) {
  const Value x = c.x();
  const auto parameter = [&](std::string_view name) {
    return c.Has("axis") ? AlongAxis(c.Term(name), x.Axis(c.Setting("axis")), x.rank())
                         : View(c.Term(name), {});
  };
  const Value scale = parameter("scale");
  const Value steps = Round(x * Unary(aten::kReciprocal, scale)) + parameter("zero_point");
  return (Clamp(steps, c.Real("quant_min"), c.Real("quant_max")) - parameter("zero_point")) * scale;
}

constexpr Operator kQuantizedOperators[] = {
    {"quantized_decomposed.choose_qparams quantized_decomposed.choose_qparams_per_token_asymmetric",
     ChooseParameters},
    {"quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_token",
     QuantizeTensor},
    {"quantized_decomposed.dequantize_per_tensor quantized_decomposed.dequantize_per_token",
     DequantizeTensor, Use::kComputes, "quant_min quant_max output_dtype"},
    {"quantized_decomposed.dequantize_per_channel_group", DequantizeGroups, Use::kComputes,
     "output_dtype"},
    {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask "
     "fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask",
     FakeQuantize},
};

}  // namespace

OperatorList QuantizedOperators() { return kQuantizedOperators; }

}  // namespace pteron::converter::pt2
