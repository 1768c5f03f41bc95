#include "converter/import/onnx/importer.h"

#include "converter/import/onnx/node_order.h"

namespace pteron::converter::onnx {
namespace {

constexpr int kDeepestNesting = 48;
// Functions, loops whose shapes change, and branches of different rank lower a node several times.
// These limits stop that from taking exponential time.
constexpr int64_t kBaseBudget = 500'000;
constexpr int64_t kBudgetPerNode = 16;
constexpr size_t kNodesNamed = 5;

// Some exporters keep their weights in Constant nodes. PyTorch's stores equal weights once, and
// makes the others by Identity: each is a weight of its own, since training would part them.
Value AsWeight(const NodeProto& node, Value result) {
  if (!result.is_constant()) return result;
  const bool is_copy =
      node.op_type == "Identity" && !result->sources.empty() && result.graph().swappable_weights;
  const bool is_data = result.rank() > 0 && (result.rank() > 1 || result.dtype() != DType::kInt64);
  if (!is_copy && (node.op_type != "Constant" || !is_data)) return result;
  if (is_copy) {
    const bool has_four_bits = result->has_four_bits;
    result = result.graph().NewConstant(result->constant);
    result->has_four_bits = has_four_bits;
  }
  result->sources = {std::string(node.outputs[0])};
  return result;
}

// Apart from casts, the operators that take 4-bit integers and give bytes only move them.
void PassOnFourBits(const Context& c, const Values& results) {
  const Value x = c.Optional(0);
  if (!x || !x->has_four_bits || c.op_type().starts_with("Cast")) return;
  for (const Value& result : results) {
    if (result && result.dtype() == x.dtype()) result->has_four_bits = true;
  }
}

class Nesting {
 public:
  explicit Nesting(int& depth) : depth_(depth) {
    if (depth_ >= kDeepestNesting)
      Refuse("graphs and functions are nested deeper than the limit of ", kDeepestNesting);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

}  // namespace

Importer::Importer(const ModelProto& model, TensorReader& tensors, Graph& graph)
    : tensors_(tensors), graph_(graph), budget_(kBaseBudget) {
  for (const FunctionProto& function : model.functions) {
    functions_.emplace(std::tuple(function.domain, function.name, function.overload), &function);
  }
}

const std::vector<const NodeProto*>& Importer::OrderOf(const GraphProto& proto) {
  const auto known = orders_.find(&proto);
  if (known != orders_.end()) return known->second;
  budget_ += kBudgetPerNode * std::ssize(proto.nodes);
  return orders_.emplace(&proto, OrderNodes(proto)).first->second;
}

const FunctionProto* Importer::FunctionFor(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

void Importer::FindMissing(const GraphProto& proto, int64_t opset, int depth, Missing& missing) {
  if (!checked_.insert(&proto).second) return;
  const Nesting nesting(depth);
  if (opset < kOldestOpset || opset > kNewestOpset) {
    Refuse("the model uses opset ", opset, ", and the supported opsets are ", kOldestOpset, " to ",
           kNewestOpset);
  }
  if (proto.has_sparse_initializers) Refuse("sparse initializers are not supported");
  for (const NodeProto* node : OrderOf(proto)) {
    const FunctionProto* function = FunctionFor(*node);
    const Operator* entry = function == nullptr ? FindOperator(*node) : nullptr;
    if (node->op_type == "Transpose") transposed_.insert(node->inputs.begin(), node->inputs.end());
    const std::string name =
        Printable(Text(node->domain, node->domain.empty() ? "" : "::", node->op_type));
    if (function != nullptr) {
      FindMissing(function->body, function->opset.value_or(opset), depth, missing);
    } else if (entry == nullptr) {
      missing[name].push_back(Quoted(node->label()));
      unsupported_.insert(node);
    }
    for (const AttributeProto& attribute : node->attributes) {
      if (attribute.graph) FindMissing(*attribute.graph, opset, depth, missing);
      // By convention, names that start with two underscores are a tool's own notes.
      if (entry != nullptr && !entry->Knows(attribute.name) && !attribute.name.starts_with("__")) {
        missing[Text(name, " with the attribute ", Quoted(attribute.name))].push_back(
            Quoted(node->label()));
        unsupported_.insert(node);
      }
    }
  }
}

absl::Status Importer::CheckSupported(const GraphProto& proto, int64_t opset) {
  Missing missing;
  FindMissing(proto, opset, 0, missing);
  if (missing.empty()) return absl::OkStatus();
  std::string list;
  for (const auto& [name, nodes] : missing) {
    const size_t shown = std::min(nodes.size(), kNodesNamed);
    list += Text("\n  ", name, nodes.size() == 1 ? ": node " : ": nodes ",
                 Join(std::span(nodes).first(shown)),
                 shown < nodes.size() ? Text(" and ", nodes.size() - shown, " more") : "");
  }
  return Unsupported("the model has ", Counted(missing.size(), "unsupported operator"), " (opset ",
                     opset, "):", list);
}

Value Importer::ConstantOf(const TensorProto& tensor) {
  Value& constant = constants_[&tensor];
  if (!constant) {
    constant = graph_.NewConstant(tensors_.Read(tensor));
    constant->has_four_bits = HasFourBits(tensor.data_type);
  }
  return constant;
}

bool Importer::Transposes(Value weight) const {
  return weight->sources.size() == 1 && transposed_.contains(weight->sources[0]);
}

Value Importer::Find(const Scope& scope, Name name) {
  if (name.empty()) return {};
  for (const Scope* at = &scope; at != nullptr; at = at->parent) {
    if (const auto value = at->values.find(name); value != at->values.end()) return value->second;
    if (const auto tensor = at->initializers.find(name); tensor != at->initializers.end()) {
      const Value weight = ConstantOf(*tensor->second);
      weight->sources = {std::string(name)};
      return weight;
    }
  }
  Fail("the value ", Quoted(name), " is used, but nothing makes it");
}

Values Importer::Lower(const Operator& entry, const NodeProto& node, const Scope& scope,
                       Values inputs) {
  std::optional<DType> first_floating;
  for (Value& input : inputs) {
    if (entry.halves == Halves::kKept) break;
    if (!first_floating && input && IsFloating(input.dtype())) first_floating = input.dtype();
    input = Widen(input);
  }
  const Context context(*this, scope, node, std::move(inputs));
  Values results = entry.lower(context).values;
  PassOnFourBits(context, results);
  for (Value& result : results) result = Narrow(result, first_floating.value_or(DType::kFloat32));
  return results;
}

Values Importer::Call(const FunctionProto& function, const NodeProto& node,
                      const Context& context) {
  Frame frame{function.opset.value_or(context.opset())};
  for (const AttributeProto& attribute : function.defaults)
    frame.attributes[attribute.name] = &attribute;
  for (const AttributeProto& attribute : node.attributes) {
    if (const AttributeProto* given = context.Attribute(attribute.name))
      frame.attributes[attribute.name] = given;
  }
  Scope scope{&frame};
  for (size_t i = 0; i < function.body.inputs.size(); ++i)
    scope.values[function.body.inputs[i].name] = context.Optional(i);
  return ImportGraph(function.body, scope);
}

void Importer::Bind(const NodeProto& node, const Values& results, Scope& scope) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size() || !results[i])
      Refuse("its output ", i, ", ", Quoted(node.outputs[i]), ", is not supported");
    scope.values[node.outputs[i]] = AsWeight(node, results[i]);
  }
}

std::string PlaceOf(const NodeProto& node, const Scope& scope) {
  return Text("node ", Quoted(node.label()), " (", Printable(node.op_type), ", opset ",
              scope.frame->opset, ")");
}

// Gives the outputs of the node's graph if it has taken the `rest` of that along.
std::optional<Values> Importer::ImportNode(const NodeProto& node, Scope& scope, Remainder rest) {
  graph_.origin = node.label();
  Values inputs;
  try {
    for (const Name name : node.inputs) inputs.push_back(Find(scope, name));
    const Context context(*this, scope, node, inputs);
    if (const FunctionProto* function = FunctionFor(node)) {
      Bind(node, Call(*function, node, context), scope);
    } else if (node.op_type != "If") {
      Bind(node, Lower(*FindOperator(node), node, scope, inputs), scope);
    } else if (const std::optional<Values> results = LowerIf(context)) {
      Bind(node, *results, scope);
    } else {
      return LowerIfWithRemainder(context, node, rest);
    }
  } catch (const Error& error) {
    throw Error(WithHelpfulFlag(error.status(), inputs));
  }
  return std::nullopt;
}

Values Importer::ImportNodes(Scope& scope, Remainder rest) {
  const Nesting nesting(depth_);
  while (!rest.nodes.empty()) {
    const NodeProto& node = *rest.nodes.front();
    rest.nodes = rest.nodes.subspan(1);
    if (--budget_ < 0) Refuse("its functions and control flow expand to too many nodes");
    try {
      if (std::optional<Values> outputs = ImportNode(node, scope, rest)) return *std::move(outputs);
    } catch (const Error& error) {
      throw Error(At(PlaceOf(node, scope), error.status()));
    }
  }
  Values outputs;
  for (const ValueInfoProto& output : rest.graph->outputs) {
    PTERON_EXPECT(outputs.emplace_back(Find(scope, output.name)), "the output ",
                  Quoted(output.name), " has no value");
  }
  return outputs;
}

Values Importer::Resume(const NodeProto& node, const Values& results, Scope& scope,
                        Remainder rest) {
  Bind(node, results, scope);
  return ImportNodes(scope, rest);
}

Values Importer::ImportGraph(const GraphProto& proto, Scope& scope) {
  for (const TensorProto& tensor : proto.initializers) scope.initializers[tensor.name] = &tensor;
  return ImportNodes(scope, {&proto, OrderOf(proto)});
}

Values Importer::ImportSubgraph(const GraphProto& proto, const Scope& outer, const Values& inputs) {
  PTERON_EXPECT(proto.inputs.size() >= inputs.size(), "its graph takes ",
                Counted(proto.inputs.size(), "input"), ", and is given ", inputs.size());
  Scope scope{outer.frame, &outer};
  for (size_t i = 0; i < inputs.size(); ++i) scope.values[proto.inputs[i].name] = inputs[i];
  const std::string origin = graph_.origin;
  Values outputs = ImportGraph(proto, scope);
  graph_.origin = origin;
  return outputs;
}

}  // namespace pteron::converter::onnx
