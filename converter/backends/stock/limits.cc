#include "converter/backends/stock/limits.h"

#include <algorithm>

#include "converter/core/hash_tables.h"
#include "shape/compile.h"
#include "shape/pool.h"

namespace pteron::converter {
namespace {

bool HasBound(Value value) {
  Ints bounds;
  for (const Expr& dim : value.dims()) bounds.push_back(dim.range().max);
  return std::ranges::all_of(bounds, [](int64_t bound) { return bound < kLargestDim; }) &&
         CheckedByteSize(value.dtype(), bounds);
}

bool HasStockType(Value value) { return value.dtype() < DType::kBits16; }

class TensorCheck {
 public:
  TensorCheck(const Graph& graph, Obstacles& obstacles) : obstacles_(obstacles) {
    for (const Value& input : graph.main.inputs) {
      // The lack of these has been told.
      for (const int axis : input->binding_dims) {
        if (input.dim(axis).range().max >= kLargestDim) told_.insert(SoleAtom(input.dim(axis)));
      }
    }
  }

  void Check(std::string_view noun, const std::string& name, Value value) {
    if (HasStockType(value) && HasBound(value)) return;
    const std::string place = Text(noun, " ", Quoted(name));
    if (!HasStockType(value))
      obstacles_.Add(place, Unsupported("the portable operators do not take ", value.dtype()));
    if (HasBound(value)) return;
    shape::FormulaCompiler compiler;
    for (const Expr& dim : value.dims()) compiler.Add(dim);
    bool is_told = false;
    bool is_open = false;
    for (const shape::Atom* symbol : compiler.symbols()) {
      if (symbol->range.max < kLargestDim) continue;
      (told_.insert(symbol).second ? is_open : is_told) = true;
    }
    if (is_open) {
      obstacles_.Add(place, Unsupported("a size depends on data, and has no bound that stock "
                                        "ExecuTorch can plan for; --const or --dim may decide it "
                                        "ahead, and the native backend needs none"));
    } else if (!is_told && !std::exchange(has_told_size_, true)) {
      obstacles_.Add(place, Unsupported("the tensor ", value.TypeText(),
                                        " has no bound that stock ExecuTorch can plan for: a size "
                                        "has 32 bits, so it must stay below ",
                                        kLargestDim, ", and the whole within ",
                                        HumanBytes(kMaxTensorBytes), "; --dim may lower it"));
    }
  }

 private:
  Obstacles& obstacles_;
  HashSet<const shape::Atom*> told_;
  bool has_told_size_ = false;
};

}  // namespace

void FindStockObstaclesInInputs(const Graph& graph, Obstacles& obstacles) {
  std::string flags;
  HashSet<std::string_view> named;
  const std::span<const Value> inputs = graph.main.inputs;
  for (const Value& input : inputs.first(inputs.size() - graph.states.size())) {
    for (const int axis : input->binding_dims) {
      const shape::Atom& symbol = *shape::SoleAtom(input.dim(axis));
      if (symbol.range.max >= kLargestDim && named.insert(symbol.name).second)
        flags += Text(" --dim ", Printable(symbol.name), "=1:MAX");
    }
  }
  if (!flags.empty()) {
    obstacles.Add("",
                  Invalid("stock ExecuTorch needs a bound for each dynamic dimension; add", flags));
  }
  for (const Value& state : inputs.last(graph.states.size())) {
    if (AsInts(state.dims())) continue;
    obstacles.Add(
        "state " + Quoted(state->name),
        Unsupported(
            "it is ", state.TypeText(),
            ", and stock ExecuTorch keeps only state of a fixed shape; --dim "
            "may fix a size that does not grow, and without --state the app passes it in and out"));
  }
}

void FindStockObstaclesInTensors(const Graph& graph, Obstacles& obstacles) {
  TensorCheck check(graph, obstacles);
  for (const Value& input : graph.main.inputs) check.Check("input", input->name, input);
  ForEachNode(graph.main, [&](const Node& node) {
    for (const Argument& argument : node.arguments) {
      for (const Value& value : argument.tensors) {
        if (value.is_constant()) check.Check("node", node.origin, value);
      }
    }
    for (const Value& result : node.outputs) check.Check("node", node.origin, result);
    for (const Block& block : node.blocks) {
      for (const Value& result : block.outputs) {
        if (result.is_constant()) check.Check("node", node.origin, result);
      }
    }
  });
  for (size_t i = 0; i < graph.main.outputs.size(); ++i) {
    if (graph.main.outputs[i].is_constant())
      check.Check("output", graph.output_names[i], graph.main.outputs[i]);
  }
}

}  // namespace pteron::converter
