#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

const Ints kAsItIs = {0, 1, 2, 3};

// `value` without a scalar factor, which goes into `scale`.
Value Unscaled(Value value, double& scale) {
  if (value->uses > 1) return value;
  const Factored product = Factor(value);
  if (product.factors.size() != 1 || product.factors[0].dims() != value.dims()) return value;
  scale *= product.scale;
  return product.factors[0];
}

// A tensor, and the permutation that makes it [batch, heads, length, depth].
struct Operand {
  Value tensor;
  Ints dims;
};

// Looks through permutations and, given a scale to put them in, scalar factors.
Operand Peel(Value value, Ints dims, double* scale, bool needs_depth_last) {
  if (value.rank() != 4) return {WithRank(value, 4), dims};
  while (true) {
    if (scale != nullptr) value = Unscaled(value, *scale);
    const Node* permutation = MadeBy(value, "aten::permute_copy.out");
    if (permutation == nullptr) return {value, dims};
    const Ints inner = DimsOf(*permutation);
    if (needs_depth_last && inner[dims[3]] != 3) return {value, dims};
    for (int64_t& dim : dims) dim = inner[dim];
    value = permutation->input(0);
  }
}

struct Scores {
  const Node* product = nullptr;
  Value mask;
  double scale = 1;
};

Scores MatchScores(Value value) {
  const Node* sum = MadeOnlyFor(value, "aten::add.out");
  for (size_t i = 0; i < (sum != nullptr ? 2 : 1); ++i) {
    Scores scores;
    scores.product = MadeOnlyFor(Unscaled(sum != nullptr ? sum->input(i) : value, scores.scale),
                                 "pteron::matmul");
    if (scores.product == nullptr) continue;
    if (sum != nullptr) scores.mask = sum->input(1 - i);
    return scores;
  }
  return {};
}

// PyTorch's attention replaces the NaNs of a fully masked row by zeros. Returns what is guarded.
Value WithoutNanGuard(Value value) {
  const Node* choice = MadeOnlyFor(value, "aten::where.self_out");
  const Node* test = choice == nullptr ? nullptr : MadeOnlyFor(choice->input(0), "aten::isnan.out");
  return test != nullptr && test->input(0) == choice->input(2) &&
                 KnownScalar(choice->input(1)) == 0 && choice->input(2).rank() == value.rank()
             ? choice->input(2)
             : value;
}

Value Fuse(const Node& mix) {
  const Value result = mix.outputs[0];
  const Value weights = WithoutNanGuard(mix.input(0));
  const bool guarded = weights != mix.input(0);
  const Node* softmax = MadeBy(weights, "aten::_softmax.out");
  if (softmax == nullptr || weights->uses > (guarded ? 2 : 1) ||
      softmax->arguments[1].integer() != weights.rank() - 1 || result.dtype() != DType::kFloat32 ||
      result.rank() > 4) {
    return {};
  }
  Scores scores = MatchScores(softmax->input(0));
  if (scores.product == nullptr) return {};
  // The mask may repeat along the two lengths, but the scores may not.
  const Value product = scores.product->outputs[0];
  if (scores.mask && (product.dim(-1) == 1 || product.dim(-2) == 1) &&
      Part(weights.dims(), weights.rank() - 2, weights.rank()) !=
          Dims{product.dim(-2), product.dim(-1)}) {
    return {};
  }
  const Operand queries = Peel(scores.product->input(0), kAsItIs, &scores.scale, true);
  const Operand keys = Peel(scores.product->input(1), {0, 1, 3, 2}, &scores.scale, false);
  const Operand values = Peel(mix.input(1), kAsItIs, nullptr, false);
  const Value attended = Emit(
      "pteron::attention",
      {queries.tensor, keys.tensor, values.tensor, scores.mask ? WithRank(scores.mask, 4) : Value(),
       scores.scale, guarded, queries.dims, keys.dims, values.dims, kAsItIs},
      {DType::kFloat32, Joined({Dims(4 - result.rank(), 1), result.dims()})});
  return View(attended, result.dims());
}

// Has the operator write its result already permuted.
Value AbsorbPermutation(const Node& permutation) {
  const Node* attention = MadeOnlyFor(permutation.input(0), "pteron::attention");
  if (attention == nullptr || DimsOf(permutation)[3] != 3) return {};
  Arguments arguments = attention->arguments;
  const Ints inverse = InversePermutation(DimsOf(permutation));
  for (Expr& dim : arguments[9].integers) dim = inverse[dim.offset()];
  return Emit("pteron::attention", arguments, permutation.outputs[0]->type);
}

}  // namespace

void FuseAttention(Graph& graph) {
  Rewrite(graph, [](const Node& node) -> Value {
    if (node.Is("pteron::matmul")) return Fuse(node);
    return node.Is("aten::permute_copy.out") ? AbsorbPermutation(node) : Value();
  });
}

}  // namespace pteron::converter
