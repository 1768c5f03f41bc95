// Walks the graphs of an archive, and lowers each node.
#pragma once

#include <deque>

#include "converter/core/obstacles.h"
#include "converter/import/pt2/missing_operators.h"
#include "converter/import/pt2/operator_table.h"

namespace pteron::converter::pt2 {

class Importer {
 public:
  Importer(Graph& graph, const Sizes& sizes) : graph_(graph), sizes_(sizes) {}

  Sizes& sizes() { return sizes_; }
  // What is not supported does not stop a walk. This then throws, and names all of it.
  void RefuseIfObstructed();

  // A tensor with memory of its own.
  Binding NewTensor(Value value, const TensorMeta* meta, Value imaginary = {});

  // Adds the nodes to the current block. An output that is None, or a string, is left out.
  Bindings Run(const Function& function, const Bindings& inputs);
  // For the body of a branch or a loop, which may not write to its inputs.
  Values RunInBlock(const Function& function, Bindings inputs);

 private:
  Bindings Lower(const Scope& scope, const Statement& statement);
  Bindings Stored(const Scope& scope, const Statement& statement, const Target& target,
                  Values values);
  Alias* ViewOf(const Scope& scope, const Statement& statement, const Target& target, size_t result,
                Alias& viewed, Value value);
  Value Conformed(Value value, const TensorMeta& meta);
  Numeral NumberOf(const Scope& scope, const Operand& name, Value value);
  Binding StandIn(const Scope& scope, const Operand& name);

  Graph& graph_;
  Sizes sizes_;
  MissingOperators missing_;
  Obstacles obstacles_;
  std::map<std::string_view, Target> targets_;
  HashMap<const Function*, int> walks_;
  std::deque<Scope> scopes_;
  std::deque<Alias> aliases_;
};

}  // namespace pteron::converter::pt2
