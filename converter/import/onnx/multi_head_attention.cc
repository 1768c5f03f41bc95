// Attention with as many heads of keys as of queries. The operators differ in how they are given
// their operands, and share the rest.
#include <limits>

#include "converter/import/onnx/fused_attention.h"
#include "converter/import/onnx/heads.h"
#include "converter/import/onnx/quantized.h"

namespace pteron::converter::onnx {
namespace {

struct Operands {
  // Each is [batch, heads, length, depth].
  Value queries;
  Value keys;
  Value values;
  Expr start = 0;  // the first query's position among the keys
  Value padding;   // integers, in any of the forms that OpenKeys knows
  Value bias;
};

Value HeadsOf(const Context& c, Value x) {
  return Permute(SplitHeads(Widen(x), HeadCount(c, "num_heads")), kTokensFirst);
}

// From the end of each sequence's keys, followed in a list of twice the batch by their starts.
Value KeysBetween(Value bounds, Expr batch, Expr keys) {
  const Value key = Arange(bounds.graph(), keys, bounds.dtype());
  const auto list = [&](Expr first) {
    return AlongAxis(Slice(bounds, 0, first, first + batch), 0, 4);
  };
  const Value open = Less(key, list(0));
  if (bounds.dim(0) == batch) return open;
  const Expr has_starts = IsEqual(bounds.dim(0), 2 * batch);
  const Value starts =
      list(has_starts * batch) * IntegerTensor(bounds.graph(), {}, {has_starts}, bounds.dtype());
  return And(open, LessEqual(starts, key));
}

// [batch, 1, queries or 1, keys]
Value OpenKeys(Value padding, Expr batch, Expr keys) {
  PTERON_EXPECT(IsInteger(padding.dtype()) && padding.rank() > 0, "the mask is ",
                padding.TypeText());
  if (padding.rank() == 1) return KeysBetween(padding, batch, keys);
  if (padding.rank() > 3) Refuse("a mask of rank ", padding.rank(), " is not supported");
  return Less(ScalarLike(padding, 0), Unsqueeze(padding, Iota(1, 5 - padding.rank())));
}

// What is added to the scores, or nothing. Padding is hidden by a finite number.
Value MaskOf(const Context& c, const Operands& in) {
  const Value bias = Widen(in.bias);
  // One flag for all the keys favours none of them.
  if (!in.padding || (in.padding.rank() == 2 && in.padding.dim(1) == 1)) return bias;
  const Value mask =
      Where(OpenKeys(in.padding, in.queries.dim(0), in.keys.dim(2)), ScalarLike(in.queries, 0),
            ScalarLike(in.queries, c.Float("mask_filter_value", -10000)));
  return bias ? bias + mask : mask;
}

bool IsUnidirectional(const Context& c) { return c.Int("unidirectional", 0) == 1; }

// [batch, queries, heads * depth]
Value Attend(const Context& c, const Operands& in) {
  Attending all{.queries = in.queries,
                .keys = in.keys,
                .values = in.values,
                .mask = MaskOf(c, in),
                .scale = ScoreScale(c, in.queries.dim(3)),
                .start = in.start,
                .after = IsUnidirectional(c) ? 0 : -1};
  const Value result = JoinHeads(Attended(all));
  const Expr count = in.queries.dim(2);
  if (!IsUnidirectional(c) || in.keys.dim(2) == in.start + count) return result;
  // The last query sees all the keys, even where they outnumber the queries.
  const auto last = [](Value x) { return Slice(x, 2, Max(x.dim(2) - 1, 0), x.dim(2)); };
  all.queries = last(all.queries);
  if (all.mask) all.mask = last(all.mask);
  all.after = -1;
  const Value is_earlier = Less(Arange(c.graph(), count), IntegerScalar(c.graph(), count - 1));
  return Where(Unsqueeze(is_earlier, {1}), result, JoinHeads(Attended(all)));
}

// What the softmax takes.
Value Scores(const Context& c, const Operands& in) {
  Value scores = Matmul(in.queries, Transpose(Widen(in.keys))) * ScoreScale(c, in.queries.dim(3));
  if (const Value mask = MaskOf(c, in)) scores = scores + mask;
  if (!IsUnidirectional(c)) return scores;
  const auto number = [&](Expr value) { return IntegerScalar(c.graph(), value); };
  const Value query = Unsqueeze(Arange(c.graph(), scores.dim(2)), {1});
  const Value is_hidden = And(Less(query + number(in.start), Arange(c.graph(), scores.dim(3))),
                              Less(query, number(scores.dim(2) - 1)));
  return Where(is_hidden, ScalarLike(scores, std::numeric_limits<float>::lowest()), scores);
}

// Part `index` of queries, keys and values that lie end to end along the last axis.
Value PartOf(Value joined, const Dims& widths, int index) {
  PTERON_EXPECT(MayBeEqual(joined.dim(-1), widths[0] + widths[1] + widths[2]), joined.TypeText(),
                " does not have the width of the queries, keys and values together");
  const Expr first = (index > 0 ? widths[0] : 0) + (index > 1 ? widths[1] : 0);
  return Slice(joined, -1, first, first + widths[index]);
}

// From three inputs, or from fewer that are packed as [batch, length, heads, count, depth]. Keys
// and values of rank 4 come from an earlier call, and have their bias already.
Operands SeparateOperands(const Context& c, Value bias) {
  Values parts = {c[0], c.Optional(1), c.Optional(2)};
  const auto unpack = [&](int first) {
    const Value packed = parts[first];
    PTERON_EXPECT(MayBeEqual(packed.dim(3), 3 - first), "it cannot unpack ", packed.TypeText());
    for (int i = first; i < 3; ++i) parts[i] = JoinHeads(Pick(packed, 3, i - first));
  };
  if (c[0].rank() == 5) {
    unpack(0);
  } else if (!parts[1]) {
    for (int i = 0; i < 3; ++i) parts[i] = PartOf(c[0], Dims(3, FloorDiv(c[0].dim(-1), 3)), i);
  } else if (c[1].rank() == 5) {
    unpack(1);
  }
  PTERON_EXPECT(parts[2] && parts[1].rank() == parts[2].rank(), "its values do not fit its keys");
  const Expr width = parts[0].dim(-1);
  const Dims widths = {width, width,
                       parts[2].dim(-1) * (parts[2].rank() == 4 ? parts[2].dim(1) : 1)};
  for (int i = 0; i < 3; ++i) {
    if (i > 0 && parts[i].rank() == 4) continue;
    parts[i] = HeadsOf(c, bias ? Widen(parts[i]) + PartOf(Widen(bias), widths, i) : parts[i]);
  }
  return {parts[0], parts[1], parts[2]};
}

Results WithPresent(const Context& c, const Operands& in, Value keys, Value values) {
  const DType dtype = c[0].dtype();
  return {Narrow(Attend(c, in), dtype), Narrow(keys, dtype), Narrow(values, dtype),
          c.Wants(3) ? Narrow(Scores(c, in), dtype) : Value()};
}

// As in GPT-NeoX, with its fixed frequencies.
void RotateByPosition(const Context& c, Operands& in) {
  const Expr depth = in.queries.dim(3);
  const int64_t given = c.Int("rotary_embedding_dim", 0);
  const int64_t pairs = (given != 0 ? given : Fixed(depth)) / 2;
  PTERON_EXPECT(pairs > 0 && ProvablyLessEqual(pairs, FloorDiv(depth, 2)),
                "rotary_embedding_dim is ", given);
  const Value exponents = Arange(c.graph(), pairs, DType::kFloat32) / -static_cast<double>(pairs);
  const Value positions = Arange(c.graph(), in.queries.dim(2)) + IntegerScalar(c.graph(), in.start);
  const Value angles = AlongAxis(Cast(positions, DType::kFloat32), 1, 3) *
                       Power(ScalarLike(exponents, 10000), exponents);
  for (Value* x : {&in.queries, &in.keys}) {
    *x = Permute(Rotate(Permute(*x, kTokensFirst), 2, Unary(aten::kCos, angles),
                        Unary(aten::kSin, angles), false),
                 kTokensFirst);
  }
}

// The past is [2, batch, heads, length, depth]: the keys, and the values.
Results Project(const Context& c, Value x, Value weights, Value bias, Operands in, Value past,
                DType dtype) {
  if (c.Flag("past_present_share_buffer")) Refuse("past_present_share_buffer is not supported");
  const Ints given = c.IntList("qkv_hidden_sizes");
  PTERON_EXPECT(weights.rank() == 2 && (given.empty() || given.size() == 3) &&
                    std::ranges::all_of(given, [](int64_t n) { return n > 0 && n <= kLargestDim; }),
                "it cannot have weights of ", weights.TypeText(), " and qkv_hidden_sizes ", given);
  const Dims widths =
      given.empty() ? Dims(3, FloorDiv(weights.dim(1), 3)) : Dims(given.begin(), given.end());
  // Three products, since the parts of one would have to be copied out.
  const auto part = [&](int i) {
    const Value product = Matmul(x, PartOf(weights, widths, i));
    return HeadsOf(c, bias ? product + PartOf(bias, widths, i) : product);
  };
  in.queries = part(0);
  in.keys = part(1);
  in.values = part(2);
  if (past) in.start = past.dim(3);
  if (c.Int("do_rotary", 0) == 1) RotateByPosition(c, in);
  Value present;
  if (past || c.Wants(1))
    present = Narrow(Concat({Unsqueeze(in.keys, {0}), Unsqueeze(in.values, {0})}, 0), dtype);
  if (past) {
    present = Concat({past, present}, 3);
    in.keys = Pick(present, 0, 0);
    in.values = Pick(present, 0, 1);
  }
  return {Narrow(Attend(c, in), dtype), present};
}

}  // namespace

Results MultiHeadAttention(const Context& c) {
  if (c.Optional(8) || c.Optional(9))
    Refuse("a shared buffer (past_sequence_length, cache_indirection) is not supported");
  Operands in = SeparateOperands(c, c.Optional(3));
  in.padding = c.Optional(4);
  in.bias = c.Optional(5);
  if (c.Optional(6) || c.Optional(7)) {
    in.start = c[6].dim(2);
    in.keys = Concat({c[6], Narrow(in.keys, c[6].dtype())}, 2);
    in.values = Concat({c[7], Narrow(in.values, c[7].dtype())}, 2);
  }
  return WithPresent(c, in, in.keys, in.values);
}

Results DecoderMaskedMultiHeadAttention(const Context& c) {
  if (c.Optional(9)) Refuse("beams (cache_indirection) are not supported");
  Operands in = SeparateOperands(c, c.Optional(10));
  in.padding = c.Optional(3);
  in.bias = c.Optional(4);
  if (!c.Optional(5)) return WithPresent(c, in, in.keys, in.values);
  if (c.Wants(3)) Refuse("the scores are supported as an output only without a past");
  // The buffers keep their length, and the masks have that of the part in use.
  const Expr capacity = c[5].dim(2);
  const Value starts = Expand(Cast(View(c[7], {1}), DType::kInt64), {in.queries.dim(0)});
  const Value keys = WriteRows(c[5], in.keys, starts, capacity);
  const Value values = WriteRows(c[6], in.values, starts, c[6].dim(2));
  Value mask = MaskOf(c, in);
  if (mask) mask = Pad(mask, Dims(4), {0, 0, 0, capacity - mask.dim(3)}, ScalarLike(mask, 0));
  const Value result = Attended({.queries = in.queries,
                                 .keys = keys,
                                 .values = values,
                                 .mask = mask,
                                 .scale = ScoreScale(c, in.queries.dim(3)),
                                 .starts = starts,
                                 .after = 0});
  return {Narrow(JoinHeads(result), c[0].dtype()), keys, values};
}

Results ProjectedAttention(const Context& c) {
  return Project(c, Widen(c[0]), Widen(c[1]), Widen(c.Optional(2)),
                 {.padding = c.Optional(3), .bias = c.Optional(5)}, c.Optional(4), c[0].dtype());
}

Results QuantizedAttention(const Context& c) {
  return Project(c, Dequantized(c[0], {Widen(c[3]), c.Setting(6)}),
                 Dequantized(c[1], {Widen(c[4]), c.Setting(7), 1}), Widen(c[2]),
                 {.padding = c.Optional(5)}, c.Optional(8), c[2].dtype());
}

}  // namespace pteron::converter::onnx
