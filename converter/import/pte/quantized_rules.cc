// Stock's quantised tensors, in the form that converter/graph/integer_ops.h describes.
#include <cfloat>

#include "converter/graph/integer_ops.h"
#include "converter/graph/nibbles.h"
#include "converter/graph/stored_format.h"
#include "converter/import/pte/rule.h"

namespace pteron::converter::lift {
namespace {

bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }
bool IsMatrix(Value x) { return x.is_constant() && x.rank() >= 2 && x.element_count() != 0; }

// Bytes of either sign on one grid, as unsigned ones.
struct StaticGrid {
  // Empty for what is no grid of ours.
  static std::optional<StaticGrid> Of(Graph& graph, const auto& args, DType dtype) {
    if (!IsByte(dtype) || !args.scale.is_fixed() || !args.zero_point.is_constant())
      return std::nullopt;
    const auto [least, most] = LimitsOf(dtype);
    const double scale = args.scale.AsReal();
    const int64_t zero_point = args.zero_point.offset();
    if (!(scale >= FLT_MIN && scale <= FLT_MAX) || zero_point < least || zero_point > most)
      return std::nullopt;
    return StaticGrid{
        FloatTensor(graph, {2},
                    {static_cast<float>(scale), static_cast<float>(zero_point - least)}),
        least};
  }

  // Empty unless the call's range is one of bytes.
  Value Quantized(const auto& args) const {
    const int64_t low = Fixed(args.quant_min);
    const int64_t high = Fixed(args.quant_max);
    if (low < least || low > high || high > least + UINT8_MAX) return {};
    return Quantize(args.input, grid, low - least, high - least);
  }

  Value grid;
  int64_t least;
};

Values Rounded(const Call& c, const Args<native::RoundToGrid>& args) {
  const auto grid =
      StaticGrid::Of(c.graph, args, Fixed(args.quant_min) < 0 ? DType::kInt8 : DType::kUInt8);
  const Value bytes = grid ? grid->Quantized(args) : Value();
  return bytes ? Values{Dequantize(bytes, grid->grid)} : Values();
}

Values RoundedToOwnGrid(const Args<native::RoundToOwnGrid>& args) {
  const Value x = args.input;
  const int64_t inner_rank = std::clamp<int64_t>(Fixed(args.inner_rank), 0, x.rank());
  return {OnGrid(x, ChooseGrid(x, static_cast<int>(inner_rank)))};
}

Values QuantizedTensor(const Call& c, const Args<quantized::QuantizePerTensor>& args) {
  const auto grid = StaticGrid::Of(c.graph, args, c.dtype());
  const Value bytes =
      grid && args.input.dtype() == DType::kFloat32 ? grid->Quantized(args) : Value();
  if (!bytes) return {};
  return {c.dtype() == DType::kInt8 ? AsSigned(bytes) : bytes};
}

// A call's range tells of 4 bits, but nothing holds its elements to that.
int BitsOf(const auto& args) {
  const bool claims_four = args.input.dtype() == DType::kInt8 && Fixed(args.quant_min) >= -8 &&
                           Fixed(args.quant_max) <= 7;
  return claims_four && FitsNibbles(*args.input->constant) ? 4 : 8;
}

Values DequantizedTensor(const Call& c, const Args<quantized::DequantizePerTensor>& args) {
  const Value x = args.input;
  const auto grid = StaticGrid::Of(c.graph, args, x.dtype());
  if (!grid || c.working_dtype() != DType::kFloat32) return {};
  if (!IsMatrix(x)) return {Dequantize(AsUnsigned(x), grid->grid)};
  return {DecodedWeights({.elements = x,
                          .bits = BitsOf(args),
                          .blocks = Ints(x.rank(), 0),
                          .scales = ScaleOf(grid->grid),
                          .zero_points = IntegerScalar(c.graph, args.zero_point)})};
}

Values DequantizedChannels(const Call& c, const Args<quantized::DequantizePerChannel>& args) {
  const Value x = args.input;
  if (!IsMatrix(x) || !IsByte(x.dtype()) || c.working_dtype() != DType::kFloat32 ||
      !args.scales.is_constant() || !IsFloating(args.scales.dtype()) ||
      (args.zero_points && !args.zero_points.is_constant()))
    return {c.Giving(x.dims())};
  Ints blocks(x.rank(), 0);
  blocks[x.Axis(Fixed(args.axis))] = 1;
  return {DecodedWeights({x, BitsOf(args), blocks, args.scales, args.zero_points})};
}

Value Unpacked(Value bytes, NibbleOrder order) {
  return InPlaceOf(bytes, UnpackedNibbles(bytes->constant, order));
}

Values UnpackedBits(const Args<native::UnpackBits>& args) {
  if (args.bits != 4 || !args.low_bits_first || !IsMatrix(args.bytes) ||
      !IsByte(args.bytes.dtype()))
    return {};
  return {Unpacked(args.bytes, NibbleOrder::kLowFirst)};
}

// Empty unless a format holds the table as small as it is.
Value TableOf(const auto& args, int bits) {
  const Value scales = args.weight_scales;
  const Value zero_points = args.weight_zero_points;
  if (bits == 2 || !IsMatrix(args.weight) || args.weight.rank() != 2 ||
      !IsByte(args.weight.dtype()) || !scales.is_constant() || !IsFloating(scales.dtype()) ||
      scales.rank() == 0 || scales.rank() > 2 || scales.dim(0) != args.weight.dim(0) ||
      (zero_points && (!zero_points.is_constant() || zero_points.dims() != scales.dims())))
    return {};
  const Value elements = bits == 4 ? Unpacked(args.weight, NibbleOrder::kHighFirst) : args.weight;
  const int64_t width = Fixed(elements.dim(1));
  const int64_t groups = scales.rank() == 2 ? Fixed(scales.dim(1)) : 1;
  if (groups == 0 || width % groups != 0) return {};
  const Value table = DecodedWeights({elements, bits, {1, width / groups}, scales, zero_points});
  return CompactFormatOf(table) != nullptr ? table : Value();
}

Values Embedded(const Call& c, const auto& args, int bits) {
  if (const Value table = TableOf(args, bits)) return {Take(table, 0, args.indices)};
  return {c.Giving(Joined({args.indices.dims(), {args.weight.dim(1) * (8 / bits)}}))};
}

Values ChosenPerToken(const Call& c, const Args<quantized::ChooseQparamsPerTokenAsymmetric>& args) {
  const Dims dims = Joined({Part(args.input.dims(), 0, args.input.rank() - 1), {1}});
  return EmitList(c.graph, c.kernel, c.arguments, {{DType::kFloat64, dims}, {DType::kInt64, dims}});
}

constexpr Rule kQuantizedRules[] = {
    PTERON_RULE((native::kRoundToGrid), Rounded(c, args)),
    PTERON_RULE((native::kRoundToOwnGrid), RoundedToOwnGrid(args)),
    PTERON_RULE((native::kUnpackBits), UnpackedBits(args)),
    PTERON_RULE((quantized::kQuantizePerTensor), QuantizedTensor(c, args)),
    PTERON_RULE((quantized::kDequantizePerTensor), DequantizedTensor(c, args)),
    PTERON_RULE((quantized::kDequantizePerChannel), DequantizedChannels(c, args)),
    PTERON_RULE((quantized::kQuantizePerChannel, quantized::kQuantizePerToken,
                 quantized::kDequantizePerToken),
                {c.Giving(args.input.dims())}),
    PTERON_RULE((quantized::kChooseQparamsPerTokenAsymmetric), ChosenPerToken(c, args)),
    PTERON_RULE((quantized::kEmbeddingByte, quantized::kEmbeddingByteDtype), Embedded(c, args, 8)),
    PTERON_RULE((quantized::kEmbedding4bit, quantized::kEmbedding4bitDtype), Embedded(c, args, 4)),
    PTERON_RULE((quantized::kEmbedding2bit, quantized::kEmbedding2bitDtype), Embedded(c, args, 2)),
};

}  // namespace

std::span<const Rule> QuantizedRules() { return kQuantizedRules; }

}  // namespace pteron::converter::lift
