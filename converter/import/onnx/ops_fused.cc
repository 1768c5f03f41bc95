// Operators that ONNX Runtime's optimiser fuses. They are spelled out, and our passes fuse again.
#include "converter/import/onnx/heads.h"
#include "converter/import/onnx/quantized.h"

namespace pteron::converter::onnx {
namespace {

using Kind = Activation::Kind;

Value Plus(Value x, Value optional) { return optional ? x + optional : x; }

Results FusedMatMul(const Context& c) {
  const auto operand = [&](Value x, Name batch_flag, Name flag) {
    if (c.Flag(batch_flag)) x = MoveAxis(x, 0, -2);
    return c.Flag(flag) && x.rank() > 1 ? Transpose(x) : x;
  };
  return Matmul(operand(c[0], "transBatchA", "transA"), operand(c[1], "transBatchB", "transB")) *
         c.Float("alpha", 1);
}

// The activation is an operator of ONNX, whose attributes this node has under a prefix.
Results FusedGemm(const Context& c) {
  const Value y = c.LowerAs("Gemm", c.inputs())[0];
  c.Choice("activation", {"Relu", "Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "Sigmoid",
                          "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  NodeProto node{.op_type = c.String("activation")};
  for (const Name name : {"alpha", "beta", "gamma"}) {
    if (const AttributeProto* given = c.Attribute(Text("activation_", name)))
      node.attributes.emplace_back(*given).name = name;
  }
  return FindOperator(node)->lower(Context(c.importer(), c.scope(), node, {y}));
}

Activation ActivationOfConv(const Context& c) {
  const auto with_parameters = [&](Kind kind, size_t count) -> Activation {
    const AttributeProto* given = c.Attribute("activation_params");
    PTERON_EXPECT(given != nullptr && given->floats.size() == count, "activation_params must have ",
                  Counted(count, "value"));
    return {kind, given->floats[0], count > 1 ? given->floats[1] : 0};
  };
  const std::string_view name = c.String("activation");
  if (name == "Relu") return Activation::Relu();
  if (name == "Sigmoid") return {Kind::kSigmoid};
  if (name == "Tanh") return {Kind::kTanh};
  if (name == "HardSwish") return {Kind::kHardSwish, 1.0F / 6, 0.5F};
  if (name == "LeakyRelu") return with_parameters(Kind::kLeakyRelu, 1);
  if (name == "Clip") return with_parameters(Kind::kClamp, 2);
  if (name == "HardSigmoid") return with_parameters(Kind::kHardSigmoid, 2);
  Refuse("the activation ", Quoted(name), " is not supported");
}

Results FusedConv(const Context& c) {
  const Value y = Plus(c.LowerAs("Conv", c.inputs())[0], c.Setting(3));
  return c.Attribute("activation") != nullptr ? Activate(y, ActivationOfConv(c)) : y;
}

Results GatedAdd(const Context& c) {
  if (c.Optional(3)) Refuse("the input gate_weight is not supported");
  return c[0] + c[1] * c[2];
}

void ExpectNoStatistics(const Context& c) {
  if (c.Wants(1) || c.Wants(2)) Refuse("the mean and the deviation are not supported as outputs");
}

Results SimplifiedNormalization(const Context& c) {
  ExpectNoStatistics(c);
  return c.LowerAs("RMSNormalization", c.inputs());
}

// The simplified form neither centres nor shifts.
Results SkipNormalization(const Context& c, bool is_simplified) {
  ExpectNoStatistics(c);
  PTERON_EXPECT(c[0].dtype() == DType::kFloat32, "it cannot take ", c[0].TypeText());
  const Value sum = Plus(c[0], c.Setting(is_simplified ? 3 : 4)) + c[1];
  const Value scaled = LayerNorm(sum, {}, {}, c.Float("epsilon", 1e-12), !is_simplified) * c[2];
  return {is_simplified ? scaled : Plus(scaled, c.Setting(3)), {}, {}, sum};
}

// Each run of as many elements as the weights have is normalised by itself.
Results GatedNormalization(const Context& c) {
  const Value x = c[0];
  const Expr width = c[1].element_count();
  PTERON_EXPECT(width != 0, "its weights are empty");
  const Value runs =
      View(x, Joined({Part(x.dims(), 0, x.rank() - 1), {FloorDiv(x.dim(-1), width), width}}));
  const Value scaled = LayerNorm(runs, {}, {}, c.Float("epsilon", 1e-5), false) * c[1];
  const bool is_sigmoid = c.Choice("activation", {"silu", "swish", "sigmoid"}) == 2;
  return View(scaled, x.dims()) * Activate(c[2], {is_sigmoid ? Kind::kSigmoid : Kind::kSilu});
}

// `inputs` has the node's tables and weights as floats. The second result counts the tokens of
// each sequence that are no padding.
Results Embed(const Context& c, const Values& inputs, Value positions) {
  enum : uint8_t {
    kWords,
    kSegments,
    kWordTable,
    kPositionTable,
    kSegmentTable,
    kGain,
    kShift,
    kMask
  };
  const Value words = c[kWords];
  PTERON_EXPECT(words.rank() == 2 && c[kShift], "the tokens are ", words.TypeText(),
                ", and must have rank 2");
  if (!positions) positions = Arange(c.graph(), words.dim(1));
  Value sum = RowsAt(inputs[kWordTable], words) + RowsAt(inputs[kPositionTable], positions);
  if (c.Optional(kSegments)) sum = sum + RowsAt(inputs[kSegmentTable], c[kSegments]);
  const Value mask = c.Optional(kMask);
  const Value lengths =
      mask ? Reduce(Reduction::kSum, Cast(Equal(mask, ScalarLike(mask, 1)), DType::kInt32), {1},
                    false)
           : Expand(Scalar(c.graph(), DType::kInt32, 0), {words.dim(0)});
  return {LayerNorm(sum, {}, {}, c.Float("epsilon", 1e-12), true) * inputs[kGain] + inputs[kShift],
          lengths, sum};
}

// Five tensors of bytes come first, and later their five scales and their five zero points.
Results QuantizedEmbed(const Context& c) {
  Values inputs = c.inputs();
  for (size_t i = 2; i < 7; ++i) {
    if (c.Optional(i)) inputs[i] = Dequantized(c[i], {c[i + 6], c[i + 11]});
  }
  return Embed(c, inputs, {});
}

constexpr std::string_view kNoStatistics = "without the outputs for training";

constexpr Operator kFusedOperators[] = {
    {"com.microsoft::Gelu", "", PTERON_LOWER(Activate(c[0], {Kind::kGelu}))},
    {"com.microsoft::BiasGelu", "", PTERON_LOWER(Activate(c[0] + c[1], {Kind::kGelu}))},
    {"com.microsoft::FastGelu", "",
     PTERON_LOWER(Activate(Plus(c[0], c.Setting(1)), {Kind::kGeluTanh}))},
    {"com.microsoft::QuickGelu", "alpha",
     PTERON_LOWER(c[0] * Activate(c[0] * c.Float("alpha", 1.702), {Kind::kSigmoid}))},
    {"com.microsoft::FusedMatMul", "alpha transA transB transBatchA transBatchB", FusedMatMul},
    {"com.microsoft::TransposeMatMul", "alpha transA transB", FusedMatMul},
    {"com.microsoft::FusedGemm",
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
     FusedGemm},
    {"com.microsoft::FusedConv",
     "activation activation_params auto_pad dilations group kernel_shape pads strides", FusedConv,
     Halves::kWidened, "as Conv"},
    {"com.microsoft::ScaledSiLU", "alpha",
     PTERON_LOWER(Activate(c.Optional(1) ? c[0] * View(c[1], {}) : c[0] * c.Float("alpha", 1),
                           {Kind::kSilu}))},
    {"com.microsoft::GatedAdd", "", GatedAdd, Halves::kWidened, "without `gate_weight`"},
    {"SimplifiedLayerNormalization", "axis epsilon stash_type", SimplifiedNormalization,
     Halves::kKept, kNoStatistics},
    {"com.microsoft::SkipLayerNormalization", "epsilon", PTERON_LOWER(SkipNormalization(c, false)),
     Halves::kWidened, kNoStatistics},
    {"com.microsoft::SkipSimplifiedLayerNormalization", "epsilon",
     PTERON_LOWER(SkipNormalization(c, true)), Halves::kWidened, kNoStatistics},
    {"com.microsoft::GatedRMSNorm", "activation epsilon", GatedNormalization},
    {"com.microsoft::EmbedLayerNormalization", "epsilon mask_index_type",
     PTERON_LOWER(Embed(c, c.inputs(), c.Optional(8)))},
    {"com.microsoft::QEmbedLayerNormalization", "epsilon mask_index_type", QuantizedEmbed},
};

}  // namespace

OperatorList FusedOperators() { return kFusedOperators; }

}  // namespace pteron::converter::onnx
