// ONNX's attention, and rotary embedding. Unless positions spare it some keys, attention is spelled
// out here, and the passes put it together.
#include <cmath>
#include <limits>

#include "converter/graph/index_ops.h"
#include "converter/import/onnx/fused_attention.h"
#include "converter/import/onnx/heads.h"

namespace pteron::converter::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// [batch, length, heads * depth] as [batch, heads, length, depth]. Rank 4 is that already.
Value HeadsFirst(const Context& c, Value x, Name heads_attribute) {
  if (x.rank() == 4) return x;
  PTERON_EXPECT(x.rank() == 3, "an input is ", x.TypeText(), ", and must have rank 3 or 4");
  return Permute(SplitHeads(x, HeadCount(c, heads_attribute)), kTokensFirst);
}

// The way back.
Value WithRankOf(Value input, Value x) {
  return input.rank() == 4 ? x : JoinHeads(Permute(x, kTokensFirst));
}

Value RepeatHeads(Value x, Expr heads) {
  return x.dim(1) == heads || x.dim(1) == 1 ? x : RepeatEach(x, 1, FloorDiv(heads, x.dim(1)));
}

// Where each query stands among the keys: [..., queries, 1].
Value QueryPositions(const Context& c, Expr queries) {
  const Value offset = c.Optional(6) ? AlongAxis(c[6], 0, 4) - IntegerScalar(c.graph(), queries)
                                     : IntegerScalar(c.graph(), c.Optional(4) ? c[4].dim(2) : 0);
  return Unsqueeze(Arange(c.graph(), queries), {1}) + offset;
}

// Whether each query may see the keys at the positions `key`. Empty if it may see all.
Value VisibleKeys(const Context& c, Expr queries, Value key) {
  const Value query = QueryPositions(c, queries);
  Value visible = c.Optional(6) ? Less(key, AlongAxis(c[6], 0, 4)) : Value();
  const auto restrict = [&](Value allowed) { visible = visible ? And(visible, allowed) : allowed; };
  if (c.Flag("is_causal")) restrict(LessEqual(key, query));
  if (const int64_t left = c.Int("left_window_size", -1); left >= 0)
    restrict(LessEqual(query - key, IntegerScalar(c.graph(), left)));
  if (const int64_t right = c.Int("right_window_size", -1); right >= 0)
    restrict(LessEqual(key - query, IntegerScalar(c.graph(), right)));
  return visible;
}

// The node's mask as what it adds to the scores of all the keys. Empty if it has none.
Value GivenBias(const Context& c, Expr keys) {
  const Value mask = c.Optional(3);
  if (!mask) return {};
  const Value zero = ScalarLike(c[0], 0);
  const Value masked = ScalarLike(c[0], kMasked);
  const Dims before(mask.rank());
  Dims after(mask.rank());
  after[mask.Axis(-1)] = Max(keys - mask.dim(-1), 0);
  if (mask.dtype() != DType::kBool) return Pad(Cast(mask, c[0].dtype()), before, after, masked);
  // An input is padded while it is bools: the floats can then be made a few rows at a time.
  return mask.is_constant() ? Pad(Where(mask, zero, masked), before, after, masked)
                            : Where(Pad(mask, before, after, ScalarLike(mask, 0)), zero, masked);
}

// That, and what hides keys by their positions. Empty for nothing.
Value BiasOf(const Context& c, Value scores) {
  const Value bias = GivenBias(c, scores.dim(-1));
  const Value visible = VisibleKeys(c, scores.dim(-2), Arange(c.graph(), scores.dim(-1)));
  return visible ? Where(visible, bias ? bias : ScalarLike(scores, 0), ScalarLike(scores, kMasked))
                 : bias;
}

// Whether each query sees any key: [..., queries or 1, 1]. Empty if all do. Only the first key that
// it might see is tried, which spares a test of every query against every key.
Value SeesAnyKey(const Context& c, Expr queries, Expr keys) {
  const int64_t left = c.Int("left_window_size", -1);
  if (!c.Optional(3) && !c.Optional(6) && left < 0) return {};
  Value first = IntegerScalar(c.graph(), 0);
  if (Value open = c.Optional(3)) {
    if (open.dtype() != DType::kBool) {
      const Value bias = IsFloating(open.dtype()) ? open : Cast(open, DType::kFloat32);
      open = Not(Equal(bias, ScalarLike(bias, kMasked)));
    }
    keys = Min(keys, open.dim(-1));
    if (left >= 0) open = And(open, VisibleKeys(c, queries, Arange(c.graph(), open.dim(-1))));
    // One more key, which is open, stands for none.
    const Value flags = Cast(open, DType::kUInt8);
    const Dims outer = Part(open.dims(), 0, open.rank() - 1);
    const Value padded =
        Pad(flags, Dims(open.rank()), Joined({Dims(outer.size()), {1}}), ScalarLike(flags, 1));
    first = Emit(aten::kArgmax, {.self = padded, .dim = open.rank() - 1, .keepdim = true},
                 {DType::kInt64, Joined({outer, {1}})});
  } else if (left >= 0) {
    first = Maximum(QueryPositions(c, queries) - IntegerScalar(c.graph(), left), first);
  }
  const Value exists = Less(first, IntegerScalar(c.graph(), keys));
  const Value visible = VisibleKeys(c, queries, first);
  const Value sees = visible ? And(exists, visible) : exists;
  const bool all_see = sees.is_literal() && sees.element_count() != 0 &&
                       KnownScalar(Reduce(Reduction::kMin, sees, Iota(0, sees.rank()))) == 1;
  return all_see ? Value() : sees;
}

// Empty unless there is a cache or a window, of which a query reads only a part. The other keys
// cannot then bring in a NaN, as they do in the formula.
Value AttendByPosition(const Context& c, Value queries, Value keys, Value values) {
  const int64_t left = std::max<int64_t>(c.Int("left_window_size", -1), -1);
  const int64_t right = std::max<int64_t>(c.Int("right_window_size", -1), -1);
  const Value lengths = c.Optional(6);
  const Value mask = c.Optional(3);
  const bool skips_keys =
      lengths || left >= 0 || right >= 0 || (c.Flag("is_causal") && c.Optional(4));
  // As floats, such a mask would be the largest tensor of all.
  const bool has_square_mask =
      mask && mask.dtype() == DType::kBool && mask.rank() > 1 && mask.dim(-2) != 1;
  if (!skips_keys || has_square_mask || c.Wants(3) || queries.dtype() != DType::kFloat32 ||
      !queries.dim(3).is_constant()) {
    return {};
  }
  const Expr count = queries.dim(2);
  const Expr past = c.Optional(4) ? c[4].dim(2) : 0;
  const Value bias = GivenBias(c, keys.dim(2));
  const Value result = Permute(
      Attended(
          {.queries = queries,
           .keys = keys,
           .values = values,
           .mask = bias ? WithRank(bias, 4) : bias,
           .scale = c.Float("scale", 1 / std::sqrt(static_cast<double>(Fixed(queries.dim(3))))),
           .start = lengths ? -count : past,
           .starts = lengths,
           .lengths = lengths,
           .before = left,
           .after = c.Flag("is_causal") ? 0 : right,
           .cap = c.Float("softcap", 0)}),
      kTokensFirst);
  const Value sees = SeesAnyKey(c, count, keys.dim(2));
  return sees ? Where(sees, result, ScalarLike(result, 0)) : result;
}

Results Attention(const Context& c) {
  const Value queries = HeadsFirst(c, c[0], "q_num_heads");
  Value keys = HeadsFirst(c, c[1], "kv_num_heads");
  Value values = HeadsFirst(c, c[2], "kv_num_heads");
  if (c.Optional(4)) keys = Concat({c[4], keys}, 2);
  if (c.Optional(5)) values = Concat({c[5], values}, 2);
  if (const Value result = AttendByPosition(c, queries, keys, values))
    return {WithRankOf(c[0], result), keys, values};
  const Value scale =
      c.Attribute("scale") != nullptr
          ? ScalarLike(queries, c.Float("scale", 1))
          : Unary(aten::kReciprocal,
                  Sqrt(Cast(IntegerScalar(c.graph(), queries.dim(3)), queries.dtype())));

  // The scores after each stage, one of which the node may return.
  Values stages = {Matmul(queries, Transpose(RepeatHeads(keys, queries.dim(1)))) * scale};
  const double cap = c.Float("softcap", 0);
  stages.push_back(cap > 0 ? Activate(stages[0] / cap, {Activation::Kind::kTanh}) * cap
                           : stages[0]);
  const Value bias = BiasOf(c, stages[0]);
  stages.push_back(bias ? stages[1] + bias : stages[1]);
  const Value weights = Softmax(stages[2], -1);
  const Value repeated = RepeatHeads(values, queries.dim(1));
  Value result = Matmul(weights, repeated);
  stages.push_back(weights);
  // A query that sees nothing has weights of zero. Any other NaN, also among the values, goes on.
  if (const Value sees = SeesAnyKey(c, weights.dim(-2), weights.dim(-1))) {
    const Value zero = ScalarLike(weights, 0);
    stages.back() = Where(sees, weights, zero);
    result = Where(sees, result, Matmul(Expand(zero, {1, repeated.dim(2)}), repeated));
  }
  const int64_t shown = c.Int("qk_matmul_output_mode", 0);
  PTERON_EXPECT(shown >= 0 && shown <= 3, "qk_matmul_output_mode is ", shown);
  return {WithRankOf(c[0], result), keys, values, stages[shown]};
}

// The tables are [batch or 1, length, n], and an input of rank 3 is divided into `heads`.
Value RotateHeads(const Context& c, Expr heads, Value cos, Value sin) {
  const bool interleaved = c.Flag("interleaved");
  if (c[0].rank() == 4) return Rotate(c[0], 1, cos, sin, interleaved);
  return JoinHeads(Rotate(SplitHeads(c[0], heads), 2, cos, sin, interleaved));
}

Results RotaryEmbedding(const Context& c) {
  const Expr heads = c[0].rank() == 4 ? 1 : HeadCount(c, "num_heads");
  const int64_t turned = c.Int("rotary_embedding_dim", 0);
  const Expr pairs = FloorDiv(turned != 0 ? turned : FloorDiv(c[0].dim(-1), heads), 2);
  const auto table = [&](Value cache) {
    return WithRank(Slice(c.Setting(3) ? Take(cache, 0, c[3]) : cache, -1, 0, pairs), 3);
  };
  return RotateHeads(c, heads, table(c[1]), table(c[2]));
}

// In ONNX Runtime's operators the tables say how much of a head turns. `rows_of` looks one up.
Value RotateByTables(const Context& c, absl::FunctionRef<Value(Value)> rows_of) {
  const Expr turned = 2 * c[2].dim(1);
  const int64_t given = c.Int("rotary_embedding_dim", 0);
  if (given != 0 && !MayBeEqual(turned, given))
    Refuse("tables of ", c[2].TypeText(), " do not fit a rotary_embedding_dim of ", given);
  PTERON_EXPECT(turned != 0, "its tables are empty");
  const Expr heads = c.Int("num_heads", 0) > 0 && (given != 0 || c[0].rank() == 4)
                         ? HeadCount(c, "num_heads")
                         : FloorDiv(c[0].dim(-1), turned);
  return RotateHeads(c, heads, rows_of(c[2]), rows_of(c[3]));
}

Results FusedRotaryEmbedding(const Context& c) {
  // A lone position is the first token's.
  const Value positions =
      c[1].rank() == 2 ? c[1] : View(c[1], {1, 1}) + Arange(c.graph(), c[0].dim(-2), c[1].dtype());
  return RotateByTables(c, [&](Value table) { return RowsAt(table, positions); });
}

// A token has three positions, and each pair of a head follows one of them.
Results MultimodalRotaryEmbedding(const Context& c) {
  const Ints sections = c.IntList("mrope_section");
  const int64_t pairs = Fixed(c[2].dim(1));
  const auto is_share = [&](int64_t section) { return section >= 0 && section <= pairs; };
  PTERON_EXPECT(sections.size() == 3 && std::ranges::all_of(sections, is_share) &&
                    sections[0] + sections[1] + sections[2] == pairs,
                "mrope_section is ", sections, ", and must divide ", Counted(pairs, "pair"),
                " in three");
  PTERON_EXPECT(c[1].rank() == 3 && MayBeEqual(c[1].dim(0), 3), "its positions are ",
                c[1].TypeText());
  const Value pair = Arange(c.graph(), pairs);
  const auto below = [&](int64_t end) { return Less(pair, IntegerScalar(c.graph(), end)); };
  const auto follows = [&](int stream) {
    if (!c.Flag("mrope_layout")) return Not(below(sections[0] + (stream - 1) * sections[1]));
    return And(Equal(Binary(aten::kRemainder, pair, ScalarLike(pair, 3)), ScalarLike(pair, stream)),
               below(3 * sections[stream]));
  };
  return RotateByTables(c, [&](Value table) {
    Value rows = RowsAt(table, Pick(c[1], 0, 0));
    for (const int stream : {1, 2})
      rows = Where(follows(stream), RowsAt(table, Pick(c[1], 0, stream)), rows);
    return rows * c.Float("scale", 1);
  });
}

constexpr std::string_view kNoSharedBuffer =
    "the present is the past and the new tokens; masks up to rank 3";

constexpr Operator kAttentionOperators[] = {
    {"Attention",
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision",
     Attention},
    {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", RotaryEmbedding},
    {"com.microsoft::RotaryEmbedding",
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", FusedRotaryEmbedding},
    {"com.microsoft::MRotaryEmbedding",
     "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim "
     "scale",
     MultimodalRotaryEmbedding},
    {"com.microsoft::Attention",
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional",
     ProjectedAttention, Halves::kKept, kNoSharedBuffer},
    {"com.microsoft::QAttention",
     "mask_filter_value num_heads past_present_share_buffer scale unidirectional",
     QuantizedAttention, Halves::kKept, kNoSharedBuffer},
    {"com.microsoft::MultiHeadAttention", "mask_filter_value num_heads scale unidirectional",
     MultiHeadAttention, Halves::kKept, kNoSharedBuffer},
    {"com.microsoft::DecoderMaskedMultiHeadAttention",
     "mask_filter_value num_heads output_qk past_present_share_buffer scale",
     DecoderMaskedMultiHeadAttention, Halves::kKept, "without beams; scores only without a past"},
    {"com.microsoft::GroupQueryAttention",
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale sliding_window_cache smooth_softmax softcap v_quant_type",
     GroupQueryAttention, Halves::kKept, "without a quantised cache, or the scores as an output"},
};

}  // namespace

OperatorList AttentionOperators() { return kAttentionOperators; }

}  // namespace pteron::converter::onnx
