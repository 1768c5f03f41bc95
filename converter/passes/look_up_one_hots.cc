// linear(index == [0, 1, ..., K - 1]) is one row of the weights, or none. So a table of K + 1 rows
// holds every result, with the bias and the activation.
#include <cmath>

#include "converter/graph/constant_parts.h"
#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// Float32 holds every class below this.
constexpr int64_t kMostClasses = 1 << 24;

bool CountsTo(Value classes, Expr count) {
  if (!classes.is_constant() || classes.rank() == 0 || classes.dim(-1) != count ||
      classes.element_count() != count || Fixed(count) > kMostClasses)
    return false;
  float next = 0;
  return AllOf(*Cast(classes, DType::kFloat32)->constant, [&](float x) { return x == next++; });
}

// The indices, if `value` is their one-hot form along its last axis.
Value IndicesOf(Value value) {
  const Expr count = value.dim(-1);
  if (const auto view = MadeBy(value, aten::kViewCopy)) value = view->self;
  Value test;
  if (const auto cast = MadeBy(value, aten::kToCopy)) test = cast->self;
  if (const auto choice = MadeBy(value, aten::kWhere);
      choice && KnownScalar(choice->self) == 1 && KnownScalar(choice->other) == 0)
    test = choice->condition;
  const auto equal = MadeBy(test, aten::kEq);
  if (!equal || equal->self.dtype() != equal->other.dtype()) return {};
  for (const auto& [indices, classes] :
       {std::pair{equal->self, equal->other}, {equal->other, equal->self}}) {
    const bool are_indices = indices.dtype() == DType::kInt32 || indices.dtype() == DType::kInt64;
    if (are_indices && indices.rank() > 0 && indices.dim(-1) == 1 && CountsTo(classes, count))
      return indices;
  }
  return {};
}

Value LookUp(const Node& node) {
  const auto linear = Match(node, native::kLinear);
  if (!linear || linear->residual || !linear->weights.is_constant() || linear->weights->uses > 1 ||
      EncodingOf(linear->weights) != nullptr || (linear->bias && !linear->bias.is_constant()))
    return {};
  const Value indices = IndicesOf(linear->input);
  // An infinite weight would spoil the other rows too.
  if (!indices || !AllOf(*linear->weights->constant, [](float x) { return std::isfinite(x); }))
    return {};
  Value table = Pad(Transpose(linear->weights), {0, 0}, {1, 0}, ScalarLike(linear->weights, 0));
  if (linear->bias) table = table + linear->bias;
  if (linear->activation.kind != Activation::Kind::kNone)
    table = Activate(table, linear->activation);
  const Value none = ScalarLike(indices, static_cast<double>(Fixed(linear->weights.dim(1))));
  const Value flat = View(indices, {indices.element_count()});
  const Value rows = Where(IsNegative(flat), none, Minimum(flat, none));
  return View(Emit(aten::kIndexSelect, {.self = table, .dim = 0, .index = rows},
                   {DType::kFloat32, {rows.dim(0), table.dim(1)}}),
              node.outputs[0].dims());
}

}  // namespace

void LookUpOneHots(Graph& graph) {
  if (graph.MayCall({aten::kEq}) && !graph.swappable_weights) Rewrite(graph, LookUp);
}

}  // namespace pteron::converter
