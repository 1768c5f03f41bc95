// Quantising and dequantising, and ONNX Runtime's operators from bytes to bytes. Each of those is
// a float operator between the two, in which UseIntegers finds the integer kernel.
#include "converter/import/onnx/importer.h"
#include "converter/import/onnx/quantized.h"
#include "converter/import/onnx/tensors.h"

namespace pteron::converter::onnx {
namespace {

Scaling ScalingOf(const Context& c) {
  return {c[1], c.Setting(2), c.Int("axis", 1), c.Int("block_size", 0)};
}

Results QuantizeLinear(const Context& c) {
  const DType precision =
      c.Int("precision", 0) != 0 ? ToDType(c.Int("precision")) : DType::kFloat32;
  if (c.Setting(2))
    return Quantized(c[0], ScalingOf(c), c[2].dtype(), c[2]->has_four_bits, precision);
  const int64_t type = c.Int("output_dtype", 0);
  const DType dtype = type != 0 ? HolderOf(type) : DType::kUInt8;
  return Quantized(c[0], ScalingOf(c), dtype, HasFourBits(type), precision);
}

// Rows of a table that, transposed, is a layer's weights too. Taken from the decoded table, they
// let it be stored once. Empty for any other input.
Value DequantizedRowsOfTiedTable(const Context& c) {
  const Node* node = c[0]->producer;
  if (node != nullptr && node->Has(ops::Trait::kView)) node = node->input(0)->producer;
  auto lookup = node != nullptr ? Match(*node, aten::kIndexSelect) : std::nullopt;
  const auto is_one_constant = [](Value x) {
    return !x || (x.is_constant() && x.element_count() == 1);
  };
  if (!lookup || !lookup->self.is_constant() || !c.importer().Transposes(lookup->self) ||
      !is_one_constant(c[1]) || !is_one_constant(c.Setting(2))) {
    return {};
  }
  lookup->self = Dequantized(lookup->self, ScalingOf(c));
  return View(Emit(aten::kIndexSelect, *lookup, {DType::kFloat32, node->outputs[0].dims()}),
              c[0].dims());
}

Results DequantizeLinear(const Context& c) {
  const DType dtype = c.Int("output_dtype", 0) != 0 ? ToDType(c.Int("output_dtype")) : c[1].dtype();
  const Value rows = DequantizedRowsOfTiedTable(c);
  return Narrow(rows ? rows : Dequantized(c[0], ScalingOf(c)), dtype);
}

Results DynamicQuantizeLinear(const Context& c) {
  const Value grid = ChooseGrid(c[0], c[0].rank());
  return {Quantize(c[0], grid), ScaleOf(grid), Cast(ZeroPointOf(grid), DType::kUInt8)};
}

// Input `first`, which its scale and its zero point follow.
Value DequantizedOperand(const Context& c, size_t first) {
  return Dequantized(c[first], {c[first + 1], c.Setting(first + 2)});
}

// By the scale that is input `first`, and the zero point after it.
Value Requantized(const Context& c, Value y, size_t first, DType dtype) {
  return Quantized(y, {c[first], c.Setting(first + 1)}, dtype);
}

// QLinearX is X.
Name FloatOperatorOf(const Context& c) { return c.op_type().substr(Name("QLinear").size()); }

Results QLinearUnary(const Context& c) {
  const bool channels_last = c.Flag("channels_last");
  const Value x =
      channels_last ? MoveAxis(DequantizedOperand(c, 0), -1, 1) : DequantizedOperand(c, 0);
  const Value y = c.LowerAs(FloatOperatorOf(c), {x}, c.Int("opset", c.opset()))[0];
  return Requantized(c, channels_last ? MoveAxis(y, 1, -1) : y, 3, c[0].dtype());
}

Results QLinearBinary(const Context& c) {
  const Value y =
      c.LowerAs(FloatOperatorOf(c), {DequantizedOperand(c, 0), DequantizedOperand(c, 3)})[0];
  return Requantized(c, y, 6, c[0].dtype());
}

Results QLinearConcat(const Context& c) {
  Values parts;
  for (size_t i = 2; i < c.inputs().size(); i += 3) parts.push_back(DequantizedOperand(c, i));
  return Requantized(c, Concat(parts, c.Int("axis")), 0, c[2].dtype());
}

Results QLinearWhere(const Context& c) {
  return Requantized(c, Where(c[0], DequantizedOperand(c, 1), DequantizedOperand(c, 4)), 7,
                     c[1].dtype());
}

constexpr std::string_view kQuantizes = "4, 8 and 16-bit integers";
constexpr std::string_view kDequantizes = "4, 8, 16 and 32-bit integers";

constexpr Operator kQuantizeOperators[] = {
    {"QuantizeLinear", "axis block_size output_dtype precision saturate", QuantizeLinear,
     Halves::kKept, kQuantizes},
    {"DequantizeLinear", "axis block_size output_dtype", DequantizeLinear, Halves::kKept,
     kDequantizes},
    {"DynamicQuantizeLinear", "", DynamicQuantizeLinear},

    {"com.microsoft::QuantizeLinear", "axis", QuantizeLinear, Halves::kKept, kQuantizes},
    {"com.microsoft::DequantizeLinear", "axis", DequantizeLinear, Halves::kKept, kDequantizes},
    {"com.microsoft::QLinearAdd", "", QLinearBinary},
    {"com.microsoft::QLinearMul", "", QLinearBinary},
    {"com.microsoft::QLinearConcat", "axis", QLinearConcat},
    {"com.microsoft::QLinearWhere", "", QLinearWhere},
    {"com.microsoft::QLinearSigmoid", "", QLinearUnary},
    {"com.microsoft::QLinearLeakyRelu", "alpha", QLinearUnary},
    {"com.microsoft::QLinearSoftmax", "axis opset", QLinearUnary},
    {"com.microsoft::QLinearGlobalAveragePool", "channels_last", QLinearUnary},
    {"com.microsoft::QLinearAveragePool",
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", QLinearUnary,
     Halves::kWidened, "up to 3 spatial dimensions"},
};

}  // namespace

OperatorList QuantizeOperators() { return kQuantizeOperators; }

}  // namespace pteron::converter::onnx
