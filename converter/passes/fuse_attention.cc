// The match starts at the second product and works back:
//
//   queries, keys^T -> matmul -> [* scale] -> [+ mask] -> softmax -> [NaN to 0] -> matmul <- values
//
// Scalar factors on the queries or the keys join the scale. Permutations of the three operands, and
// one of the result, become the operator's dims.
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/attention_match.h"
#include "converter/passes/passes.h"
#include "ops/masked_attention.h"

namespace pteron::converter {
namespace {

const Ints kAsItIs = {0, 1, 2, 3};

// Looks through permutations and, given a scale to put them in, scalar factors.
Operand Peel(Value value, const Ints& dims, double* scale, bool needs_depth_last) {
  if (value.rank() != 4) return {WithRank(value, 4), dims};
  for (Operand x{value, dims};;) {
    if (scale != nullptr) x.tensor = Unscaled(x.tensor, *scale);
    const Operand earlier = WithoutPermutation(x);
    if (earlier.tensor == x.tensor || (needs_depth_last && earlier.dims[3] != 3)) return x;
    x = earlier;
  }
}

struct Scores {
  std::optional<Matched<native::Matmul>> product;
  Value mask;
  double scale = 1;
};

Scores MatchScores(Value value) {
  const auto sum = MadeOnlyFor(value, aten::kAdd);
  for (size_t i = 0; i < (sum ? 2 : 1); ++i) {
    Scores scores;
    scores.product = MadeOnlyFor(
        Unscaled(sum ? (i == 0 ? sum->self : sum->other) : value, scores.scale), native::kMatmul);
    if (!scores.product || scores.product->transposed) continue;
    if (sum) scores.mask = i == 0 ? sum->other : sum->self;
    return scores;
  }
  return {};
}

// PyTorch's attention replaces the NaNs of a fully masked row by zeros. Returns what is guarded.
Value WithoutNanGuard(Value value) {
  const auto choice = MadeOnlyFor(value, aten::kWhere);
  const auto test = !choice ? std::nullopt : MadeOnlyFor(choice->condition, aten::kIsnan);
  return test && test->self == choice->other && KnownScalar(choice->self) == 0 &&
                 choice->other.rank() == value.rank()
             ? choice->other
             : value;
}

Value FusePlainScores(const Matched<native::Matmul>& mix) {
  const std::optional<Weighting> weighting = MatchWeighting(mix);
  if (!weighting) return {};
  const Scores scores = MatchScores(weighting->scores);
  if (!scores.product || !KeepsLengths(scores.product->node->outputs[0], weighting->scores))
    return {};
  Args<native::Attention> arguments = AttentionArguments(
      scores.product->left, scores.product->right, mix.right, scores.scale, *weighting);
  if (scores.mask) arguments.mask = WithRank(scores.mask, 4);
  const Value result = mix.node->outputs[0];
  const Type type{DType::kFloat32, Joined({Dims(4 - result.rank(), 1), result.dims()})};
  return View(Emit(native::kAttention, arguments, type), result.dims());
}

}  // namespace

Operand WithoutPermutation(Operand x) {
  if (const auto permutation = MadeBy(x.tensor, aten::kPermuteCopy)) {
    const Ints inner = OrderOf(*permutation);
    for (int64_t& dim : x.dims) dim = inner[dim];
    x.tensor = permutation->self;
  }
  return x;
}

Value Unscaled(Value value, double& scale) {
  if (value->uses > 1) return value;
  const Factored product = Factor(value);
  if (product.factors.size() != 1 || product.factors[0].dims() != value.dims()) return value;
  scale *= product.scale;
  return product.factors[0];
}

Value WithoutViews(Value value) {
  while (value->producer != nullptr && value->producer->Has(ops::Trait::kView) &&
         value->producer->input(0).element_count() == value.element_count()) {
    value = value->producer->input(0);
  }
  return value;
}

std::optional<Weighting> MatchWeighting(const Matched<native::Matmul>& mix) {
  const Value result = mix.node->outputs[0];
  const Value weights = WithoutNanGuard(mix.left);
  const bool guarded = weights != mix.left;
  const auto softmax = MadeBy(weights, aten::kSoftmax);
  if (!softmax || weights->uses > (guarded ? 2 : 1) || mix.transposed ||
      weights.Axis(Fixed(softmax->dim)) != weights.rank() - 1 ||
      softmax->self.dtype() != DType::kFloat32 || result.dtype() != DType::kFloat32 ||
      result.rank() > 4) {
    return std::nullopt;
  }
  return Weighting{softmax->self, guarded};
}

bool KeepsLengths(Value product, Value scores) {
  return (product.dim(-1) != 1 && product.dim(-2) != 1) ||
         (scores.dim(-1) == product.dim(-1) && scores.dim(-2) == product.dim(-2));
}

Args<native::Attention> AttentionArguments(Value queries, Value transposed_keys, Value values,
                                           double scale, const Weighting& weighting) {
  const Operand q = Peel(queries, kAsItIs, &scale, true);
  const Operand k = Peel(transposed_keys, {0, 1, 3, 2}, &scale, false);
  const Operand v = Peel(values, kAsItIs, nullptr, false);
  return {.queries = q.tensor,
          .keys = k.tensor,
          .values = v.tensor,
          .scale = scale,
          .zero_nan_rows = weighting.zero_nan_rows,
          .query_dims = q.dims,
          .key_dims = k.dims,
          .value_dims = v.dims,
          .result_dims = kAsItIs};
}

void FuseAttention(Graph& graph) {
  if (!graph.MayCall({aten::kSoftmax, native::kAttention, native::kMaskedAttention})) return;
  Rewrite(graph, [](const Node& node) -> Value {
    if (const auto mix = Match(node, native::kMatmul)) return FusePlainScores(*mix);
    const auto permutation = Match(node, aten::kPermuteCopy);
    if (!permutation) return {};
    const Value absorbed = AbsorbPermutation(*permutation, native::kAttention);
    return absorbed ? absorbed : AbsorbPermutation(*permutation, native::kMaskedAttention);
  });
}

}  // namespace pteron::converter
