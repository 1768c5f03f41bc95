#include "converter/graph/control_flow.h"

#include "converter/graph/math_ops.h"
#include "converter/graph/recipe.h"
#include "converter/graph/shape_ops.h"
#include "shape/compile.h"
#include "shape/pool.h"

namespace pteron::converter {
namespace {

// The most that a size of a result can be. The stock backends plan for that.
using Bound = absl::FunctionRef<int64_t(size_t result, int axis)>;

int64_t Unbounded(size_t /*result*/, int /*axis*/) { return kLargestDim; }

// Types in which an undefined size stands for one that only a run can tell.
Values WithFreshSymbols(Graph& graph, std::vector<Type> types, Bound bound,
                        absl::FunctionRef<Values(std::vector<Type>)> make) {
  std::vector<std::vector<int>> fresh(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    for (int axis = 0; axis < std::ssize(types[i].dims); ++axis) {
      if (types[i].dims[axis].is_defined()) continue;
      types[i].dims[axis] =
          graph.NewSymbol("size", {0, std::clamp<int64_t>(bound(i, axis), 1, kLargestDim)});
      fresh[i].push_back(axis);
    }
  }
  Values values = make(std::move(types));
  for (size_t i = 0; i < values.size(); ++i) values[i]->binding_dims = fresh[i];
  return values;
}

Values AddControlNode(Graph& graph, Node node, std::vector<Type> results, Bound bound) {
  return WithFreshSymbols(graph, std::move(results), bound, [&](std::vector<Type> types) {
    return graph.Add(std::move(node), std::move(types)).outputs;
  });
}

// Forgets the sizes in which `value` differs from `type`. Returns whether there were any.
bool Generalize(Type& type, Value value) {
  bool changed = false;
  for (size_t axis = 0; axis < type.dims.size(); ++axis) {
    if (!type.dims[axis].is_defined() || type.dims[axis] == value.dims()[axis]) continue;
    type.dims[axis] = Expr::Undefined();
    changed = true;
  }
  return changed;
}

bool Alike(Value a, Value b) { return a.dtype() == b.dtype() && a.rank() == b.rank(); }

bool UsesSymbolsFrom(Expr expr, size_t first) {
  shape::FormulaCompiler compiler;
  compiler.Add(expr);
  return std::ranges::any_of(compiler.symbols(), [&](const shape::Atom* symbol) {
    return symbol->symbol_index >= static_cast<int64_t>(first);
  });
}

}  // namespace

std::optional<Values> Choose(Value condition, absl::FunctionRef<Values(bool)> lower) {
  const Dims known = KnownElements(condition).value_or(Dims());
  const bool may_change = condition.is_swappable() && !IsMadeOfSizes(condition);
  if (known.size() == 1 && known[0].is_constant() && !may_change) return lower(known[0] != 0);

  Graph& graph = condition.graph();
  const std::string origin = graph.origin;
  Node node{.kind = Plan::StepKind::kIf, .arguments = {condition}, .blocks = {Block(), Block()}};
  absl::Status failures[2];
  for (size_t i = 0; i < 2; ++i) {
    const Graph::Insertion insertion(graph, node.blocks[i]);
    failures[i] = Catch([&] { node.blocks[i].outputs = lower(i == 0); });
    if (!absl::IsInvalidArgument(failures[i]) || (i == 1 && !failures[0].ok())) Check(failures[i]);
  }
  graph.origin = origin;
  // Exporters keep branches for shapes that the rest of the model cannot take. A run that would
  // enter one fails, as it would in the model.
  for (size_t i = 0; i < 2; ++i) {
    if (failures[i].ok()) continue;
    Require(i == 0 ? Not(condition) : condition,
            Text("these inputs lead into a branch that cannot run: ", MessageOf(failures[i])));
    for (Node* inner : node.blocks[1 - i].nodes) graph.Append(*inner);
    return node.blocks[1 - i].outputs;
  }
  if (!std::ranges::equal(node.blocks[0].outputs, node.blocks[1].outputs, Alike))
    return std::nullopt;
  std::vector<Type> types;
  for (size_t i = 0; i < node.blocks[0].outputs.size(); ++i) {
    Generalize(types.emplace_back(node.blocks[0].outputs[i]->type), node.blocks[1].outputs[i]);
  }
  const Values given[] = {node.blocks[0].outputs, node.blocks[1].outputs};
  return AddControlNode(graph, std::move(node), std::move(types), [&](size_t i, int axis) {
    return std::max(given[0][i].dim(axis).range().max, given[1][i].dim(axis).range().max);
  });
}

Values Repeat(Graph& graph, Value trips, Value condition, const Values& initial, Expr known_trips,
              absl::FunctionRef<Values(const Values&)> lower) {
  std::vector<Type> types;
  for (const Value& value : initial) types.push_back(value->type);
  const size_t outer_symbols = graph.pool().symbols().size();
  Block body;
  for (bool changed = true; changed;) {
    body = {.inputs = {graph.NewValue({DType::kInt64, {}}), graph.NewValue({DType::kBool, {}})}};
    WithFreshSymbols(graph, types, Unbounded, [&](std::vector<Type> fresh) {
      for (Type& type : fresh) body.inputs.push_back(graph.NewValue(std::move(type)));
      return Values(body.inputs.begin() + 2, body.inputs.end());
    });
    const Graph::Insertion insertion(graph, body);
    body.outputs = lower(body.inputs);
    PTERON_EXPECT(body.outputs.size() > initial.size(), "its body has too few outputs");
    changed = false;
    for (size_t i = 0; i < initial.size(); ++i) {
      const Value next = body.outputs[i + 1];
      if (!Alike(initial[i], next))
        Refuse("a carried value changes from ", initial[i].TypeText(), " to ", next.TypeText());
      changed |= Generalize(types[i], next);
    }
  }
  for (const Value& stacked : std::span(body.outputs).subspan(initial.size() + 1)) {
    Type& type = types.emplace_back(Type{stacked.dtype(), {known_trips}});
    for (const Expr& dim : stacked.dims())
      type.dims.push_back(UsesSymbolsFrom(dim, outer_symbols) ? Expr::Undefined() : dim);
  }
  const Dims most_trips =
      trips && !trips.is_swappable() ? KnownElements(trips).value_or(Dims()) : Dims();
  return AddControlNode(
      graph,
      {.kind = Plan::StepKind::kLoop, .arguments = {trips, condition, initial}, .blocks = {body}},
      std::move(types), [&](size_t i, int axis) {
        const bool counts_trips = i >= initial.size() && axis == 0 && most_trips.size() == 1;
        return counts_trips ? most_trips[0].range().max : kLargestDim;
      });
}

}  // namespace pteron::converter
