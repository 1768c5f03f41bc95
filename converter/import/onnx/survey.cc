// Going on past a node that cannot be lowered, to find what else stops a model.
//
// The node's results are lost, and with them all that is computed from them. But where the model
// declares the type of a lost tensor of floats, a stand-in takes its place. Integers get none: they
// are often sizes, and a node that could not see their values would be blamed for it.
#include "converter/import/onnx/importer.h"
#include "shape/compile.h"
#include "shape/pool.h"

namespace pteron::converter::onnx {
namespace {

// Empty unless it is floats, and each size is a number or one of the inputs' names.
Value StandIn(const ValueInfoProto& info, Graph& graph) {
  Value value;
  Catch([&] {
    if (!info.shape || !IsFloating(ToDType(info.data_type))) return;
    Dims dims;
    for (const ValueInfoProto::Dim& dim : *info.shape)
      dims.push_back(dim.value >= 0 ? Expr(dim.value) : graph.pool().FindSymbol(dim.name));
    if (std::ranges::all_of(dims, &Expr::is_defined))
      value = graph.NewValue({ToDType(info.data_type), dims});
  }).IgnoreError();
  return value;
}

// " --dim NAME=N" for each size of the model's inputs that the operands' shapes depend on.
std::string DimFlagsFor(const Values& operands) {
  shape::FormulaCompiler compiler;
  const Graph* graph = nullptr;
  for (const Value& operand : operands) {
    if (!operand) continue;
    graph = &operand.graph();
    for (const Expr& dim : operand.dims()) compiler.Add(dim);
    for (const Expr& element : operand->elements.value_or(Dims())) compiler.Add(element);
  }
  std::set<std::string> flags;
  for (const Value& input : graph != nullptr ? graph->main.inputs : Values()) {
    for (const int axis : input->binding_dims) {
      const shape::Atom* const symbol = shape::SoleAtom(input.dim(axis));
      if (std::ranges::count(compiler.symbols(), symbol) > 0)
        flags.insert(Text(" --dim ", Printable(symbol->name), "=N"));
    }
  }
  return Join(std::vector(flags.begin(), flags.end()), "");
}

}  // namespace

absl::Status WithHelpfulFlag(const absl::Status& refusal, const Values& operands) {
  const std::string_view message = MessageOf(refusal);
  const auto says = [&](std::string_view words) { return message.find(words) != message.npos; };
  if (!absl::IsUnimplemented(refusal) || says(" --")) return refusal;
  const std::string flags = says("fixed") || says("input's shape") ? DimFlagsFor(operands) : "";
  if (!flags.empty()) return Unsupported(message, "; try", flags);
  if (says("must be constant"))
    return Unsupported(message, "; if it is an input of the model, give its value with --const");
  return refusal;
}

void Importer::Survey(const GraphProto& proto, Scope& scope, Obstacles& obstacles) {
  for (const TensorProto& tensor : proto.initializers) scope.initializers[tensor.name] = &tensor;
  const std::vector<ValueInfoProto> infos = ParseValueInfos(proto);
  HashMap<Name, const ValueInfoProto*> declared;
  for (const auto* list : {&infos, &proto.outputs}) {
    for (const ValueInfoProto& info : *list) declared[info.name] = &info;
  }
  const auto is_there = [&](Name name) {
    return name.empty() || scope.values.contains(name) || scope.initializers.contains(name);
  };
  const auto is_weight = [&](Name name) {
    const auto value = scope.values.find(name);
    return value == scope.values.end() ? is_there(name) : value->second.is_constant();
  };
  // An inner graph may use any value, and may hold any operator.
  bool is_whole = obstacles.empty();
  const GraphProto nothing;
  for (const NodeProto* node : OrderOf(proto)) {
    const bool has_graphs = FunctionFor(*node) != nullptr ||
                            std::ranges::any_of(node->attributes, [](const auto& each) {
                              return each.graph != nullptr;
                            });
    if (!unsupported_.contains(node) && (is_whole || !has_graphs) &&
        std::ranges::all_of(node->inputs, is_there)) {
      obstacles.Try(PlaceOf(*node, scope), [&] { ImportNode(*node, scope, {&nothing}); });
    }
    for (const Name name : node->outputs) {
      if (is_there(name)) continue;
      is_whole = false;
      const auto info = declared.find(name);
      if (info == declared.end() || std::ranges::all_of(node->inputs, is_weight)) continue;
      if (const Value stand_in = StandIn(*info->second, graph_)) scope.values[name] = stand_in;
    }
  }
}

}  // namespace pteron::converter::onnx
