// Attention, which is spelled out here for the passes to put together.
#include <cmath>

#include "converter/graph/index_ops.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

// The mask is optional. It is added, or says which keys are seen.
Value WithMask(Value scores, Value mask) {
  if (!mask) return scores;
  if (mask.dtype() != DType::kBool) return scores + Cast(mask, scores.dtype());
  return scores + Where(mask, ScalarLike(scores, 0), ScalarLike(scores, -HUGE_VAL));
}

// The scale is optional.
Value ScoresOf(Value queries, Value keys, Value scale) {
  if (!scale)
    scale = Unary(aten::kRsqrt, Cast(IntegerScalar(keys.graph(), keys.dim(-1)), DType::kFloat64));
  return Matmul(queries, Transpose(keys)) * Cast(scale, queries.dtype());
}

Results Attention(const Call& c) {
  if (c.Real("dropout_p", 0) > 0) RefuseTraining();
  const Value queries = c.x();
  const auto for_each_head = [&](std::string_view name) {
    const Value x = c.Term(name);
    const bool is_grouped = x.rank() > 2 && queries.rank() > 2 && x.dim(-3) != 1 &&
                            x.dim(-3) != queries.dim(-3) &&
                            (c.Flag("enable_gqa") || c.name().starts_with('_'));
    return is_grouped ? RepeatEach(x, -3, FloorDiv(queries.dim(-3), x.dim(-3))) : x;
  };
  Value scores = ScoresOf(queries, for_each_head("key"), c.Optional("scale"));
  if (c.Flag("is_causal")) {
    const Value positions = Unsqueeze(Arange(c.graph(), scores.dim(-2)), {1});
    scores = WithMask(scores, LessEqual(Arange(c.graph(), scores.dim(-1)), positions));
  }
  const Value weights = Softmax(WithMask(scores, c.Optional("attn_mask")), -1);
  // A query that sees nothing gives zeros.
  return Matmul(c.Has("attn_mask") ? NansAsZeros(weights) : weights, for_each_head("value"));
}

// torch.nn's fast path, for [batch, length, width]. Gives the result, and the weights of each head.
Values MultiHead(const Call& c, const Values& inputs) {
  const Expr width = c.Int("embed_dim");
  const Expr heads = c.Int("num_head num_heads");
  Values parts;
  for (const Value& x : inputs) {
    const auto own = [&](std::string_view name) {
      return Slice(c.Term(name), 0, width * std::ssize(parts), width * (std::ssize(parts) + 1));
    };
    const Value all = Linear(x, own("qkv_weight"), own("qkv_bias"));
    parts.push_back(
        Permute(View(all, {x.dim(0), x.dim(1), heads, FloorDiv(width, heads)}), {0, 2, 1, 3}));
  }
  // Here a mask says what is hidden. One of type 1 is for the keys of each sequence.
  Value mask = c.Optional("mask");
  if (mask && mask.rank() == 2 && c.Setting("mask_type", 0) == 1) mask = Unsqueeze(mask, {1, 2});
  const Value weights =
      Softmax(WithMask(ScoresOf(parts[0], parts[1], {}), mask ? Not(mask) : mask), -1);
  const Value mixed = View(Permute(Matmul(weights, parts[2]), {0, 2, 1, 3}), inputs[0].dims());
  return {Linear(mixed, c.Term("proj_weight"), c.Term("proj_bias")), weights};
}

Results NativeMultiHead(const Call& c) {
  const Values results = MultiHead(c, {c.Term("query"), c.Term("key"), c.Term("value")});
  if (!c.Flag("need_weights", true)) return results[0];
  const Ints averaged = c.Flag("average_attn_weights", true) ? Ints{1} : Ints();
  return {results[0], Reduce(Reduction::kMean, results[1], averaged, false)};
}

Results EncoderLayer(const Call& c) {
  const Activation curve =
      c.Flag("use_gelu") ? Activation{Activation::Kind::kGelu} : Activation::Relu();
  Value x = c.x();
  for (const int half : {1, 2}) {
    const auto normalized = [&](Value y) {
      return LayerNorm(y, c.Term(Text("norm_weight_", half)), c.Term(Text("norm_bias_", half)),
                       c.Real("eps"), true);
    };
    const Value y = c.Flag("norm_first") ? normalized(x) : x;
    x = x + (half == 1
                 ? MultiHead(c, {y, y, y})[0]
                 : Linear(Activate(Linear(y, c.Term("ffn_weight_1"), c.Term("ffn_bias_1")), curve),
                          c.Term("ffn_weight_2"), c.Term("ffn_bias_2")));
    if (!c.Flag("norm_first")) x = normalized(x);
  }
  return x;
}

constexpr Operator kAttentionOperators[] = {
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", Attention,
     Use::kComputes, "enable_gqa"},
    {"_native_multi_head_attention", NativeMultiHead, Use::kComputes,
     "mask_type average_attn_weights"},
    {"_transformer_encoder_layer_fwd", EncoderLayer, Use::kComputes, "mask_type"},
};

}  // namespace

OperatorList AttentionOperators() { return kAttentionOperators; }

}  // namespace pteron::converter::pt2
