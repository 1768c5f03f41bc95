// Walking ONNX graphs and lowering their nodes.
#pragma once

#include <map>
#include <span>

#include "converter/core/hash_tables.h"
#include "converter/core/obstacles.h"
#include "converter/import/onnx/context.h"
#include "converter/import/onnx/tensors.h"

namespace pteron::converter::onnx {

// The names that a graph can see.
struct Scope {
  const Frame* frame = nullptr;
  const Scope* parent = nullptr;
  HashMap<Name, Value> values;
  HashMap<Name, const TensorProto*> initializers;
  Values states;  // the inputs that the session keeps, and no app sees
};

// What is left to do in a graph after some node.
struct Remainder {
  const GraphProto* graph = nullptr;
  std::span<const NodeProto* const> nodes;
};

class Importer {
 public:
  Importer(const ModelProto& model, TensorReader& tensors, Graph& graph);

  Graph& graph() const { return graph_; }

  // An error that names every operator and attribute that cannot be lowered. Throws if the model
  // cannot even be walked.
  absl::Status CheckSupported(const GraphProto& proto, int64_t opset);
  // survey.cc. For a model that does not convert, after that check: lowers each node that it can,
  // and notes why others fail. `scope` holds the inputs, or some of them.
  void Survey(const GraphProto& proto, Scope& scope, Obstacles& obstacles);

  // Lowers a graph into the current block and returns its outputs. `scope` is new, and holds the
  // graph's inputs.
  Values ImportGraph(const GraphProto& proto, Scope& scope);
  // As that, for a graph inside a node, whose inputs are given in order.
  Values ImportSubgraph(const GraphProto& proto, const Scope& outer, const Values& inputs);
  // Gives `node` these results in `scope`, and goes on with the rest of its graph.
  Values Resume(const NodeProto& node, const Values& results, Scope& scope, Remainder rest);

  // Each tensor becomes a constant once, however often its graph is lowered.
  Value ConstantOf(const TensorProto& tensor);
  // Whether a Transpose in any graph that CheckSupported has seen reads this weight.
  bool Transposes(Value weight) const;

 private:
  using Missing = std::map<std::string, std::vector<std::string>>;

  const std::vector<const NodeProto*>& OrderOf(const GraphProto& proto);
  const FunctionProto* FunctionFor(const NodeProto& node) const;
  void FindMissing(const GraphProto& proto, int64_t opset, int depth, Missing& missing);
  Value Find(const Scope& scope, Name name);
  Values ImportNodes(Scope& scope, Remainder rest);
  std::optional<Values> ImportNode(const NodeProto& node, Scope& scope, Remainder rest);
  Values Lower(const Operator& entry, const NodeProto& node, const Scope& scope, Values inputs);
  Values Call(const FunctionProto& function, const NodeProto& node, const Context& context);
  static void Bind(const NodeProto& node, const Values& results, Scope& scope);

  TensorReader& tensors_;
  Graph& graph_;
  std::map<std::tuple<Name, Name, Name>, const FunctionProto*> functions_;
  std::map<const GraphProto*, std::vector<const NodeProto*>> orders_;
  HashSet<const GraphProto*> checked_;
  HashSet<const NodeProto*> unsupported_;
  HashSet<Name> transposed_;
  HashMap<const TensorProto*, Value> constants_;
  int64_t budget_ = 0;  // nodes that may still be lowered
  int depth_ = 0;
};

// "node 'a' (Conv, opset 18)"
std::string PlaceOf(const NodeProto& node, const Scope& scope);
// survey.cc. For a refusal that a flag may lift: the same with that flag.
absl::Status WithHelpfulFlag(const absl::Status& refusal, const Values& operands);

// control_flow.cc. The results of an If, or nothing if its branches give different ranks.
std::optional<Values> LowerIf(const Context& context);
// For that case: lowers the rest of the graph once for each branch, and returns the graph's
// outputs.
Values LowerIfWithRemainder(const Context& context, const NodeProto& node, Remainder rest);

}  // namespace pteron::converter::onnx
