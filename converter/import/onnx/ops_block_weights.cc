// ONNX Runtime's operators on weights that are packed into bytes, with a scale for each block.
#include "converter/import/onnx/context.h"
#include "converter/import/onnx/packed_integers.h"
#include "converter/import/onnx/quantized.h"

namespace pteron::converter::onnx {
namespace {

int BitsOf(const Context& c) {
  const int64_t bits = c.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) Refuse("weights of ", bits, " bits are not supported");
  return static_cast<int>(bits);
}

int64_t SizeAttribute(const Context& c, Name name, std::optional<int64_t> absent = std::nullopt) {
  const int64_t size = c.Int(name, absent);
  PTERON_EXPECT(size > 0 && size <= kLargestDim, "attribute ", Quoted(name), " is ", size);
  return size;
}

void ExpectConstant(Value input, std::string_view noun) {
  if (input && !input.is_constant()) Refuse("its ", noun, " must be constant");
}

SharedBytes BytesOf(const Constant& constant) {
  const auto* stored = dynamic_cast<const StoredConstant*>(&constant);
  if (stored != nullptr && stored->is_dense()) return stored->bytes();
  const auto copy = std::make_shared<const std::vector<std::byte>>(constant.ReadAll());
  return {*copy, copy};
}

// The unsigned integers of shape `dims` in `packed`, where each row starts on a byte.
Value UnpackedRows(Value packed, int bits, Dims dims, std::string_view noun) {
  const Expr count = std::exchange(dims.back(), CeilDiv(dims.back(), 8 / bits));
  const Expr needed = shape::ProductOf(dims);
  PTERON_EXPECT(packed.dtype() == DType::kUInt8 && packed.element_count() == needed, "its ", noun,
                " are ", packed.TypeText(), ", and must be ", needed.offset(), " bytes of uint8");
  if (bits == 8) return View(packed, dims);
  dims.back() = dims.back() * (8 / bits);
  const Shape shape(AsInts(dims).value_or(Ints()));
  const Value rows =
      InPlaceOf(packed, Unpacked(BytesOf(*packed->constant), bits, DType::kUInt8, shape));
  return Slice(rows, -1, 0, count);
}

// In the shape of the scales, or for none the middle of the range.
Value ZeroPointsOf(Value given, int bits, Value scales) {
  if (!given) return Scalar(scales.graph(), DType::kUInt8, 1 << (bits - 1));
  return IsFloating(given.dtype()) ? View(given, scales.dims())
                                   : UnpackedRows(given, bits, scales.dims(), "zero points");
}

Results MatMulNBits(const Context& c) {
  if (c.Setting(4)) Refuse("the input g_idx is not supported");
  if (c.Flag("weight_prepacked")) Refuse("weights that are prepacked for a GPU are not supported");
  for (const size_t input : {1, 2, 3})
    ExpectConstant(c.Optional(input), "weights, scales and zero points");
  const int bits = BitsOf(c);
  const int64_t rows = SizeAttribute(c, "N");
  const int64_t depth = SizeAttribute(c, "K");
  const int64_t block = SizeAttribute(c, "block_size");
  PTERON_EXPECT(block * bits % 8 == 0, "a block of ", block, " does not fill whole bytes");
  const Expr blocks = CeilDiv(Expr(depth), block);
  PTERON_EXPECT(c[2].element_count() == blocks * rows, "its scales are ", c[2].TypeText(),
                ", and must be ", blocks.offset(), " for each of ", Counted(rows, "row"));
  const Value scales = View(c[2], {rows, blocks});
  const Value padded = UnpackedRows(c[1], bits, {rows, blocks * block}, "weights");
  constexpr int64_t kInt8Accuracy = 4;
  const Value weights =
      DecodedWeights({.elements = Slice(padded, 1, 0, depth),
                      .bits = std::max(bits, 4),
                      .blocks = {1, block},
                      .scales = scales,
                      .zero_points = ZeroPointsOf(c.Setting(3), bits, scales),
                      .allows_integer_inputs = c.Int("accuracy_level", 0) == kInt8Accuracy});
  return Narrow(Linear(Widen(c[0]), weights, Widen(c.Setting(5))), c[0].dtype());
}

Results GatherBlockQuantized(const Context& c) {
  for (const size_t input : {0, 2, 3})
    ExpectConstant(c.Optional(input), "data, scales and zero points");
  const int axis = c[0].Axis(c.Int("quantize_axis", 1));
  const int64_t block = SizeAttribute(c, "block_size", 128);
  IntegerWeights table{.elements = c[0],
                       .bits = 4,
                       .blocks = Ints(c[0].rank(), 1),
                       .scales = c[2],
                       .zero_points = c.Setting(3)};
  table.blocks[axis] = block;
  if (!c[0]->has_four_bits) {
    const int bits = BitsOf(c);
    Dims dims = c[0].dims();
    dims.back() = dims.back() * (8 / bits);
    table.elements = UnpackedRows(c[0], bits, dims, "data");
    table.bits = std::max(bits, 4);
  }
  ExpectBlocks(table.scales, table.elements, axis, block);
  if (!c[0]->has_four_bits) table.zero_points = ZeroPointsOf(c.Setting(3), BitsOf(c), c[2]);
  return Narrow(Take(DecodedWeights(table), c.Int("gather_axis", 0), c[1]), c[2].dtype());
}

constexpr Operator kBlockWeightOperators[] = {
    {"com.microsoft::MatMulNBits", "K N accuracy_level bits block_size weight_prepacked",
     MatMulNBits, Halves::kKept,
     "constant weights of 2, 4 or 8 bits, with 2 stored as 4; no g_idx; not prepacked"},
    {"com.microsoft::GatherBlockQuantized", "bits block_size gather_axis quantize_axis",
     GatherBlockQuantized, Halves::kKept,
     "constant integers of 2, 4 or 8 bits, with 2 stored as 4; an index out of range is an error"},
};

}  // namespace

OperatorList BlockWeightOperators() { return kBlockWeightOperators; }

}  // namespace pteron::converter::onnx
