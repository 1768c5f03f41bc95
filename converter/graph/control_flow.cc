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

// Whether `value` is `source` again. Paddle writes a copy as a sum with zero, between two views.
bool IsCopyOf(Value value, Value source) {
  if (value.dims() != source.dims()) return false;
  while (value != source && value->producer != nullptr) {
    const Node& node = *value->producer;
    if (!node.Has(ops::Trait::kView) && !(node.Is(aten::kAdd) && KnownScalar(node.input(1)) == 0 &&
                                          node.input(0).dtype() == value.dtype()))
      return false;
    value = node.input(0);
  }
  return value == source;
}

// What a loop carries. TensorFlow and Paddle hand it all that its body reads, weights too. One that
// comes back unchanged is not carried: the body gets the value itself, and can fold or pack it.
class Carried {
 public:
  explicit Carried(const Values& initial) : initial_(initial), changes_(initial.size(), true) {
    StartTypes();
  }

  // These two are for a list whose carried values start at `first`.
  Values WithInvariants(const Values& list, size_t first) const {
    auto next = list.begin() + static_cast<ptrdiff_t>(first);
    Values all(list.begin(), next);
    for (size_t i = 0; i < initial_.size(); ++i) all.push_back(changes_[i] ? *next++ : initial_[i]);
    all.insert(all.end(), next, list.end());
    return all;
  }
  Values WithoutInvariants(const Values& all, size_t first) const {
    Values list;
    for (size_t i = 0; i < all.size(); ++i) {
      if (i < first || i >= first + changes_.size() || changes_[i - first]) list.push_back(all[i]);
    }
    return list;
  }

  // Whether the body, whose outputs include the invariants, must be lowered again.
  bool LearnFrom(const Block& body) {
    bool has_new_invariant = false;
    bool has_new_size = false;
    for (size_t i = 0, own = 0; i < initial_.size(); ++i) {
      if (!changes_[i]) continue;
      const Value next = body.outputs[i + 1];
      if (!Alike(initial_[i], next))
        Refuse("a carried value changes from ", initial_[i].TypeText(), " to ", next.TypeText());
      changes_[i] = !IsCopyOf(next, body.inputs[2 + own]);
      has_new_invariant |= !changes_[i];
      has_new_size |= Generalize(types[own++], next);
    }
    if (has_new_invariant) StartTypes();
    return has_new_invariant || has_new_size;
  }

  std::vector<Type> types;  // of those that change

 private:
  void StartTypes() {
    types.clear();
    for (const Value& value : WithoutInvariants(initial_, 0)) types.push_back(value->type);
  }

  const Values& initial_;
  std::vector<bool> changes_;
};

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
  const size_t outer_symbols = graph.pool().symbols().size();
  Carried carried(initial);
  Block body;
  do {
    body = {.inputs = {graph.NewValue({DType::kInt64, {}}), graph.NewValue({DType::kBool, {}})}};
    WithFreshSymbols(graph, carried.types, Unbounded, [&](std::vector<Type> fresh) {
      for (Type& type : fresh) body.inputs.push_back(graph.NewValue(std::move(type)));
      return Values(body.inputs.begin() + 2, body.inputs.end());
    });
    const Graph::Insertion insertion(graph, body);
    body.outputs = lower(carried.WithInvariants(body.inputs, 2));
    PTERON_EXPECT(body.outputs.size() > initial.size(), "its body has too few outputs");
  } while (carried.LearnFrom(body));
  body.outputs = carried.WithoutInvariants(body.outputs, 1);
  const Values changing = carried.WithoutInvariants(initial, 0);
  std::vector<Type> types = carried.types;
  for (const Value& stacked : std::span(body.outputs).subspan(changing.size() + 1)) {
    Type& type = types.emplace_back(Type{stacked.dtype(), {known_trips}});
    for (const Expr& dim : stacked.dims())
      type.dims.push_back(UsesSymbolsFrom(dim, outer_symbols) ? Expr::Undefined() : dim);
  }
  const Dims most_trips =
      trips && !trips.is_swappable() ? KnownElements(trips).value_or(Dims()) : Dims();
  const Values results = AddControlNode(
      graph,
      {.kind = Plan::StepKind::kLoop, .arguments = {trips, condition, changing}, .blocks = {body}},
      std::move(types), [&](size_t i, int axis) {
        const bool counts_trips = i >= changing.size() && axis == 0 && most_trips.size() == 1;
        return counts_trips ? most_trips[0].range().max : kLargestDim;
      });
  return carried.WithInvariants(results, 0);
}

}  // namespace pteron::converter
