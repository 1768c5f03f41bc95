// Layers of language models that carry a state of fixed size from one call to the next.
#include "converter/graph/window_ops.h"
#include "converter/import/onnx/heads.h"

namespace pteron::converter::onnx {
namespace {

// ONNX Runtime's forms of these operators can keep the states after several tokens.
void RefuseStateWindow(const Context& c) {
  if (c.Int("state_window", 0) != 0) Refuse("a state_window is not supported");
}

Results CausalConvWithState(const Context& c) {
  RefuseStateWindow(c);
  if (c.Int("ndim", 1) != 1 || c[0].rank() != 3)
    Refuse("only one spatial dimension and one of channels are supported");
  const Value weights = c[1];
  const int64_t dilation = c.Int("dilation", 1);
  PTERON_EXPECT(weights.rank() == 3 && dilation > 0, "it cannot have weights of ",
                weights.TypeText(), " and a dilation of ", dilation);
  if (!weights.dim(0).is_constant()) Refuse("the number of channels must be fixed");
  const int time = c.Flag("channels_last") ? 1 : 2;
  const Expr length = c[0].dim(time);
  const Expr history = (weights.dim(2) - 1) * dilation;
  Dims state = c[0].dims();
  state[time] = history;
  const Value past = c.Optional(3) ? c[3] : Expand(ScalarLike(c[0], 0), state);
  PTERON_EXPECT(past.rank() == 3 && MayBeEqual(past.dim(time), history), "a state of ",
                past.TypeText(), " does not fit weights of ", weights.TypeText());
  const Value joined = Concat({View(past, state), c[0]}, time);
  Value y = Convolution(MoveAxis(joined, time, 2), weights, c.Setting(2),
                        {{weights.dim(2)}, {1}, {0, 0}, {dilation}}, weights.dim(0).offset());
  if (c.Choice("activation", {"none", "silu", "swish"}) != 0)
    y = Activate(y, {Activation::Kind::kSilu});
  return {MoveAxis(y, 2, time), Slice(joined, time, length, length + history)};
}

Results LinearAttention(const Context& c) {
  RefuseStateWindow(c);
  enum : uint8_t { kGatedDelta, kGated, kDelta, kLinear };
  const int rule = c.Choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int64_t query_heads = c.Int("q_num_heads");
  const int64_t heads = c.Int("v_num_heads", 0) != 0 ? c.Int("v_num_heads") : c.Int("kv_num_heads");
  PTERON_EXPECT(query_heads > 0 && heads > 0, "the numbers of heads must be positive");
  const Value queries = SplitHeads(Widen(c[0]), query_heads);
  const Value values = SplitHeads(Widen(c[2]), heads);
  const Expr depth = queries.dim(3);
  const Expr width = values.dim(3);
  Args<native::LinearAttention> args{
      .queries = queries,
      .keys = SplitHeads(Widen(c[1]), Max(FloorDiv(c[1].dim(-1), Max(depth, 1)), 1)),
      .values = values,
      .state = Widen(c.Optional(3))};
  if (rule == kGatedDelta || rule == kGated) args.decay = SplitHeads(Widen(c[4]), heads);
  if (rule == kGatedDelta || rule == kDelta) args.rate = Unsqueeze(Widen(c[5]), {-1});
  if (c.Float("scale", 0) != 0) args.scale = c.Float("scale", 0);
  const Expr batch = values.dim(0);
  const Expr tokens = values.dim(1);
  const int64_t readers = std::max(query_heads, heads);
  const Values results = EmitMany(c.graph(), native::kLinearAttention, args,
                                  {{DType::kFloat32, {batch, tokens, readers, width}},
                                   {DType::kFloat32, {batch, heads, depth, width}}});
  // The state may have a dtype of its own.
  const DType dtype = c[0].dtype();
  return {Narrow(View(results[0], {batch, tokens, width * readers}), dtype),
          Narrow(results[1], c.Optional(3) ? c[3].dtype() : dtype)};
}

Results LinearAttentionGate(const Context& c) {
  const Value decay = c.LowerAs("Softplus", {c[0] + c[1]})[0] * c[2];
  return {decay, c.Optional(3) ? Activate(c[3], {Activation::Kind::kSigmoid}) : Value()};
}

constexpr Operator kStatefulOperators[] = {
    {"CausalConvWithState", "activation dilation", CausalConvWithState, Halves::kWidened,
     "no float64; a fixed number of channels; at least one token"},
    {"com.microsoft::CausalConvWithState", "activation channels_last dilation ndim state_window",
     CausalConvWithState, Halves::kWidened,
     "no float64; a fixed number of channels; at least one token; rank 3; no state window"},
    {"LinearAttention", "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
     LinearAttention, Halves::kKept, "only the state after the last token"},
    {"com.microsoft::LinearAttention",
     "chunk_size kv_num_heads q_num_heads scale state_window update_rule", LinearAttention,
     Halves::kKept, "only the state after the last token"},
    {"com.microsoft::LinearAttentionGate", "", LinearAttentionGate},
};

}  // namespace

OperatorList StatefulOperators() { return kStatefulOperators; }

}  // namespace pteron::converter::onnx
