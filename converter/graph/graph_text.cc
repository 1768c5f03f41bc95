#include <map>

#include "converter/graph/graph.h"
#include "shape/expr_text.h"

namespace pteron::converter {
namespace {

class Printer {
 public:
  std::string Print(const Block& block, const std::string& indent) {
    std::string text = block.inputs.empty() ? "" : Text(indent, Define(block.inputs), " = input\n");
    for (const Node* node : block.nodes) {
      std::vector<std::string> arguments;
      for (const Argument& argument : node->arguments) arguments.push_back(Describe(argument));
      const std::string outputs = node->kind == Plan::StepKind::kRead
                                      ? shape::ToString(node->symbols)
                                      : Define(node->outputs);
      text += Text(indent, outputs, outputs.empty() ? "" : " = ",
                   Plan::Step{node->kind, node->kernel}.name(), "(", Join(arguments), ")\n");
      for (const Block& inner : node->blocks) text += Print(inner, indent + "  ");
    }
    return text + Text(indent, "return ", Refer(block.outputs), "\n");
  }

 private:
  std::string Define(const Values& values) {
    std::vector<std::string> parts;
    for (const Value& value : values) {
      const size_t number = numbers_.try_emplace(value->id, numbers_.size()).first->second;
      parts.push_back(Text("%", number, " ", value.TypeText()));
    }
    return Join(parts);
  }

  std::string Refer(const Values& values) {
    std::vector<std::string> parts;
    for (const Value& value : values) {
      parts.push_back(value.is_constant() ? "const" + shape::ToString(value.dims())
                                          : Text("%", numbers_[value->id]));
    }
    return Join(parts);
  }

  std::string Describe(const Argument& argument) {
    std::vector<std::string> reals;
    for (const double real : argument.reals) reals.push_back(Text(real));
    switch (argument.kind) {
      case Argument::Kind::kNone:
        return "none";
      case Argument::Kind::kTensor:
        return Refer(argument.tensors);
      case Argument::Kind::kTensorList:
        return Text("[", Refer(argument.tensors), "]");
      case Argument::Kind::kInt:
        return shape::ToString(argument.integers[0]);
      case Argument::Kind::kIntList:
        return shape::ToString(argument.integers);
      case Argument::Kind::kDouble:
        return reals[0];
      case Argument::Kind::kDoubleList:
        return Text("[", Join(reals), "]");
      case Argument::Kind::kBool:
        return argument.integer() != 0 ? "true" : "false";
      case Argument::Kind::kString:
        break;
    }
    return Quoted(argument.text);
  }

  std::map<int64_t, size_t> numbers_;
};

}  // namespace

std::string GraphText(const Graph& graph) { return Printer().Print(graph.main, ""); }

}  // namespace pteron::converter
