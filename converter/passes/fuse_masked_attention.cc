// As in FuseAttention, but a chain of edits may lie between the first product and the softmax:
//
//   queries, keys^T -> matmul -> [* scale] -> (add, fill, cap, ...)* -> softmax -> matmul <- values
//
// The products may have batch and heads in one axis, with views to four axes around the edits.
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/attention_match.h"
#include "converter/passes/mask_recipe.h"
#include "converter/passes/passes.h"
#include "ops/masked_attention.h"

namespace pteron::converter {
namespace {

using native::ScoreEdit;

struct Edit {
  ScoreEdit kind;
  Value number;
  Value condition;
};

struct ScoreChain {
  const Node* product = nullptr;
  double scale = 1;
  std::vector<Edit> edits;
  Dims split;  // the batch and the heads, if the products have them in one axis
};

// The ways to see `node` as an edit, each with the scores that it would edit.
std::vector<std::pair<Value, Edit>> ReadingsOf(const Node& node) {
  const auto either_way = [&](ScoreEdit kind) -> std::vector<std::pair<Value, Edit>> {
    return {{node.input(0), {kind, node.input(1)}}, {node.input(1), {kind, node.input(0)}}};
  };
  if (const auto sum = Match(node, aten::kAdd);
      sum && sum->alpha.is_fixed() && sum->alpha.AsReal() == 1)
    return either_way(ScoreEdit::kAdd);
  if (node.Is(aten::kMul)) return either_way(ScoreEdit::kMultiply);
  if (node.Is(aten::kMaximum)) return either_way(ScoreEdit::kAtLeast);
  if (const auto quotient = Match(node, aten::kDiv))
    return {{quotient->self, {ScoreEdit::kDivide, quotient->other}}};
  if (const auto choice = Match(node, aten::kWhere);
      choice && choice->condition.dtype() == DType::kBool) {
    return {{choice->other, {ScoreEdit::kFillIf, choice->self, choice->condition}},
            {choice->self, {ScoreEdit::kFillUnless, choice->other, choice->condition}}};
  }
  const auto curve = Match(node, native::kActivate);
  if (curve && curve->activation.kind == Activation::Kind::kTanh)
    return {{curve->input, {ScoreEdit::kTanh}}};
  return {};
}

// Whether one is [batch * heads, queries, keys] and the other has those four axes.
bool JoinsHeads(Value three, Value four) {
  return three.rank() == 3 && four.rank() == 4 &&
         three.dims() == Dims{four.dim(0) * four.dim(1), four.dim(2), four.dim(3)};
}

std::optional<ScoreChain> MatchChain(Value scores, size_t room) {
  double scale = 1;
  if (const auto product = MadeOnlyFor(Unscaled(scores, scale), native::kMatmul))
    return product->transposed ? std::nullopt : std::optional(ScoreChain{product->node, scale});
  if (room == 0 || scores->producer == nullptr || scores->uses > 1 ||
      scores.dtype() != DType::kFloat32) {
    return std::nullopt;
  }
  if (const auto view = MadeBy(scores, aten::kViewCopy)) {
    std::optional<ScoreChain> chain = MatchChain(view->self, room - 1);
    if (chain && chain->edits.empty() && chain->split.empty() && JoinsHeads(view->self, scores)) {
      chain->split = Part(scores.dims(), 0, 2);
      return chain;
    }
    return chain && !chain->split.empty() && JoinsHeads(scores, view->self) ? chain : std::nullopt;
  }
  for (const auto& [inner, edit] : ReadingsOf(*scores->producer)) {
    if (edit.number && edit.number.dtype() != DType::kFloat32) continue;
    std::optional<ScoreChain> chain = MatchChain(inner, room - 1);
    if (!chain) continue;
    // An edit after the heads have been joined again has its operands in those axes.
    if (!chain->split.empty() && (inner.rank() != 4 || Part(scores.dims(), 0, 2) != chain->split))
      continue;
    chain->edits.push_back(edit);
    return chain;
  }
  return std::nullopt;
}

// Empty if the recipe is too long, or lost the batch or the heads with an expansion.
Value EmitWith(MaskRecipe recipe, const ScoreChain& chain, Args<native::Attention> plain,
               const Dims& dims) {
  Ints edits;
  for (const Edit& edit : chain.edits) {
    edits.push_back(static_cast<int64_t>(edit.kind));
    for (const Value& term : {edit.number, edit.condition})
      edits.push_back(term ? recipe.Add(term) : 0);
  }
  Dims outer;
  for (const auto& [tensor, order] : {std::pair(plain.queries, plain.query_dims),
                                      {plain.keys, plain.key_dims},
                                      {plain.values, plain.value_dims}}) {
    outer = BroadcastDims(outer, {tensor.dim(Fixed(order[0])), tensor.dim(Fixed(order[1]))});
  }
  for (const Value& operand : recipe.operands())
    outer = BroadcastDims(outer, Part(BroadcastDims(Dims(4, 1), operand.dims()), 0, 2));
  if (!recipe.fits() || outer != Part(dims, 0, 2)) return {};

  if (chain.edits.size() == 1 && chain.edits[0].kind == ScoreEdit::kAdd && recipe.steps().empty()) {
    plain.mask = WithRank(recipe.operands()[0], 4);
    return Emit(native::kAttention, plain, {DType::kFloat32, dims});
  }
  return Emit(native::kMaskedAttention,
              {.queries = plain.queries,
               .keys = plain.keys,
               .values = plain.values,
               .operands = recipe.operands(),
               .steps = recipe.steps(),
               .edits = edits,
               .scale = plain.scale,
               .zero_nan_rows = plain.zero_nan_rows,
               .query_dims = plain.query_dims,
               .key_dims = plain.key_dims,
               .value_dims = plain.value_dims,
               .result_dims = plain.result_dims},
              {DType::kFloat32, dims});
}

Value FuseMaskedScores(const Matched<native::Matmul>& mix) {
  const std::optional<Weighting> weighting = MatchWeighting(mix);
  const std::optional<ScoreChain> chain =
      weighting ? MatchChain(weighting->scores, native::kMostScoreEdits) : std::nullopt;
  if (!chain || chain->edits.empty() ||
      !KeepsLengths(chain->product->outputs[0], weighting->scores)) {
    return {};
  }
  const Value result = mix.node->outputs[0];
  Dims dims = Joined({Dims(4 - result.rank(), 1), result.dims()});
  const auto product = ArgumentsOf(native::kMatmul, chain->product->arguments);
  Values operands = {product.left, product.right, mix.right};
  if (!chain->split.empty()) {
    const Expr joined = shape::ProductOf(chain->split);
    const auto is_joined = [&](Value x) { return x.rank() == 3 && x.dim(0) == joined; };
    if (weighting->scores.rank() != 3 || !std::ranges::all_of(operands, is_joined)) return {};
    const auto split = [&](Value x) {
      return View(x, Joined({chain->split, Part(x.dims(), 1, 3)}));
    };
    operands = {split(operands[0]), Transpose(split(Transpose(operands[1]))), split(operands[2])};
    std::ranges::copy(chain->split, dims.begin());
  }
  const Args<native::Attention> plain =
      AttentionArguments(operands[0], operands[1], operands[2], chain->scale, *weighting);
  for (const bool opens : {true, false}) {
    if (const Value attended = EmitWith(MaskRecipe(opens), *chain, plain, dims))
      return View(attended, result.dims());
  }
  return {};
}

}  // namespace

void FuseMaskedAttention(Graph& graph) {
  if (!graph.MayCall({aten::kSoftmax})) return;
  Rewrite(graph, [](const Node& node) {
    const auto mix = Match(node, native::kMatmul);
    return mix ? FuseMaskedScores(*mix) : Value();
  });
}

}  // namespace pteron::converter
