#include "converter/passes/rewrite.h"

#include <cmath>

#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"

namespace pteron::converter {
namespace {

constexpr int kDeepestProduct = 6;

void ForEachUse(const Block& block, absl::FunctionRef<void(Value)> visit) {
  for (const Value& output : block.outputs) visit(output);
  for (const Node* node : block.nodes) {
    for (const Argument& argument : node->arguments) {
      for (const Value& tensor : argument.tensors) visit(tensor);
    }
    for (const Block& inner : node->blocks) ForEachUse(inner, visit);
  }
}

void Resolve(Values& values) {
  for (Value& value : values) {
    while (value->replacement) value = value->replacement;
  }
}

void RewriteBlock(Graph& graph, Block& block, ManyRule rule) {
  const Graph::Insertion insertion(graph, block);
  for (Node* node : std::exchange(block.nodes, {})) {
    for (Argument& argument : node->arguments) Resolve(argument.tensors);
    for (Block& inner : node->blocks) RewriteBlock(graph, inner, rule);
    graph.origin = node->origin;
    const std::optional<Values> better = node->kernel != nullptr ? rule(*node) : std::nullopt;
    if (!better) graph.Append(*node);
    for (size_t i = 0; better && i < better->size(); ++i) {
      node->outputs[i]->replacement = (*better)[i];
      (*better)[i]->uses += node->outputs[i]->uses;
    }
  }
  Resolve(block.outputs);
}

void AddFactors(Value value, int depth, Factored& result) {
  const Node* node = value->producer;
  const bool opens = node != nullptr && (depth == 0 || value->uses == 1) && depth < kDeepestProduct;
  if (const std::optional<double> scalar = KnownScalar(value)) {
    result.scale *= *scalar;
  } else if (opens && node->Is("aten::mul.out")) {
    AddFactors(node->input(0), depth + 1, result);
    AddFactors(node->input(1), depth + 1, result);
  } else if (const std::optional<double> divisor =
                 opens && node->Is("aten::div.out") ? KnownScalar(node->input(1)) : std::nullopt) {
    result.scale /= *divisor;
    AddFactors(node->input(0), depth + 1, result);
  } else {
    result.factors.push_back(value);
  }
}

}  // namespace

void Rewrite(Graph& graph, absl::FunctionRef<Value(const Node&)> rule) {
  RewriteMany(graph, [&](const Node& node) {
    const Value better = node.outputs.size() == 1 ? rule(node) : Value();
    return better ? std::optional(Values{better}) : std::nullopt;
  });
}

void RewriteMany(Graph& graph, ManyRule rule) {
  ForEachUse(graph.main, [](Value value) { value->uses = 0; });
  ForEachUse(graph.main, [](Value value) { ++value->uses; });
  RewriteBlock(graph, graph.main, rule);
  RemoveDeadNodes(graph);
}

Value Reissue(const Node& node, Arguments arguments) {
  node.outputs[0].graph().origin = node.origin;
  return Emit(node.kernel->name, std::move(arguments), node.outputs[0]->type);
}

const Node* MadeBy(Value value, std::string_view kernel) {
  return value && value->producer != nullptr && value->producer->Is(kernel) ? value->producer
                                                                            : nullptr;
}

const Node* MadeOnlyFor(Value value, std::string_view kernel) {
  return value && value->uses <= 1 ? MadeBy(value, kernel) : nullptr;
}

bool IsScalar(Value value, double expected) {
  const std::optional<double> scalar = KnownScalar(value);
  return scalar && std::fabs(*scalar - expected) <= 1e-6 * std::fabs(expected);
}

Value OtherOperand(Value value, std::string_view kernel, Value operand) {
  const Node* node = MadeBy(value, kernel);
  if (node == nullptr) return {};
  return node->input(0) == operand ? node->input(1)
                                   : (node->input(1) == operand ? node->input(0) : Value());
}

Value WithoutAddend(Value value, double addend) {
  const Node* sum = MadeBy(value, "aten::add.out");
  if (sum == nullptr) return {};
  return IsScalar(sum->input(1), addend)
             ? sum->input(0)
             : (IsScalar(sum->input(0), addend) ? sum->input(1) : Value());
}

Factored Factor(Value value) {
  Factored result;
  AddFactors(value, 0, result);
  return result;
}

Value AsChannelVector(Value constant, Value like) {
  if (!constant.is_constant() || constant.rank() > like.rank() || like.rank() == 0 ||
      !like.dim(-1).is_constant())
    return {};
  const Expr count = constant.element_count();
  if (count != 1 && (count != constant.dim(-1) || count != like.dim(-1))) return {};
  return Expand(View(constant, {count}), {like.dim(-1)});
}

Ints DimsOf(const Node& permutation) {
  return AsInts(permutation.arguments[1].integers).value_or(Ints());
}

}  // namespace pteron::converter
