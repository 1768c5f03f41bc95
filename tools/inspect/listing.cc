#include "tools/inspect/listing.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/number_text.h"

namespace pteron::tools {
namespace {

using schema::Instruction;

std::string Literal(std::monostate /*none*/) { return "none"; }
std::string Literal(int64_t value) { return Text(value); }
std::string Literal(bool value) { return value ? "true" : "false"; }
std::string Literal(double value) { return ExactText(value); }
std::string Literal(const std::string& value) { return Text("\"", value, "\""); }
template <typename T>
std::string Literal(const std::vector<T>& list) {
  std::vector<std::string> items;
  items.reserve(list.size());
  for (const T item : list) items.push_back(Literal(item));
  return Text("[", Join(items), "]");
}

class MethodLister {
 public:
  MethodLister(const schema::Method& method, const schema::Notes& notes, Detail detail)
      : method_(method),
        notes_(notes),
        comparing_(detail == Detail::kForComparing),
        variables_(VariablesOf(method)) {
    for (size_t i = 0; i < method.values.size(); ++i) {
      const auto* tensor = std::get_if<schema::Tensor>(&method.values[i]);
      if (tensor == nullptr || (!tensor->external && tensor->data_index == 0)) continue;
      constant_numbers_.emplace(i, constant_numbers_.size());
    }
  }

  std::vector<std::string> Run() {
    for (const int32_t input : method_.inputs) lines_.push_back("input " + Define(input));
    for (const schema::Chain& chain : method_.chains) {
      if (method_.chains.size() > 1) lines_.emplace_back("chain");
      for (size_t i = 0; i < chain.instructions.size(); ++i) {
        const std::string text = TextOf(chain.instructions[i]);
        lines_.push_back(comparing_ ? text : Text(i, ": ", text));
      }
    }
    lines_.push_back("return " + UseAll(method_.outputs));
    return std::move(lines_);
  }

 private:
  std::string TextOf(const schema::Instruction& instruction) {
    const std::vector<int32_t>& arguments = instruction.arguments;
    switch (instruction.kind) {
      case Instruction::Kind::kKernelCall:
        return KernelCall(instruction);
      case Instruction::Kind::kDelegateCall:
        return Text("delegate ", instruction.target, " ",
                    method_.delegates[instruction.target].backend, "(", UseAll(arguments, false),
                    ")");
      case Instruction::Kind::kMove: {
        const std::string source = Use(arguments[0]);
        return Text(Define(arguments[1]), " = ", source);
      }
      case Instruction::Kind::kJumpIfFalse:
        return Text("unless ", Use(arguments[0]), " jump to ", instruction.target);
      case Instruction::Kind::kFree:
        return "free " + Use(arguments[0]);
    }
    return {};
  }

  std::string KernelCall(const schema::Instruction& call) {
    const std::string name = method_.operators[call.target].FullName();
    if (call.arguments.empty()) return name + "()";
    const auto [arguments, results] = SplitKernelCall(method_, call);
    const std::string inputs = UseAll(arguments);
    std::vector<std::string> defined;
    defined.reserve(results.size());
    for (const int32_t result : results) defined.push_back(Define(result));
    return Text(Join(defined), " = ", name, "(", inputs, ")");
  }

  std::string Label(int64_t index) {
    const size_t number = numbers_.try_emplace(index, numbers_.size()).first->second;
    return comparing_ ? Text("%", number) : Text("%", index);
  }

  std::string Define(int64_t index) {
    if (index < 0) return "none";
    const auto* tensor = std::get_if<schema::Tensor>(&method_.values[index]);
    if (tensor == nullptr) return Label(index);
    if (tensor->placement) last_at_[{tensor->placement->arena, tensor->placement->offset}] = index;
    return Text(Label(index), " ", BoundedTypeText(*tensor));
  }

  // A static view has no instruction, only the address of its source.
  void Introduce(int64_t index, const schema::Tensor& tensor, bool is_read) {
    std::string origin;
    if (const auto constant = constant_numbers_.find(index); constant != constant_numbers_.end()) {
      origin =
          Text(tensor.placement ? " = state from constant " : " = constant ", constant->second);
      const std::string_view name = NameOf(tensor, notes_);
      if (!comparing_ && !name.empty())
        origin += Text(tensor.external ? " external " : " ", Quoted(name));
    } else if (is_read && tensor.placement) {
      const auto source = last_at_.find({tensor.placement->arena, tensor.placement->offset});
      origin = source == last_at_.end() ? " = state" : " = view of " + Label(source->second);
    }
    lines_.push_back(Text("let ", Define(index), origin));
  }

  template <typename Indices>
  std::string UseAll(const Indices& indices, bool are_read = true) {
    std::vector<std::string> items;
    items.reserve(indices.size());
    for (const int64_t index : indices) items.push_back(Use(index, are_read));
    return Join(items);
  }

  std::string Use(int64_t index, bool is_read = true) {
    if (index < 0) return "none";
    const auto text_of = [&]<typename T>(const T& value) -> std::string {
      if constexpr (std::is_same_v<T, schema::Tensor>) {
        if (!numbers_.contains(index)) Introduce(index, value, is_read);
        return Label(index);
      } else if constexpr (std::is_same_v<T, schema::IntList> ||
                           std::is_same_v<T, schema::TensorList>) {
        return Text("[", UseAll(value.items, is_read), "]");
      } else {
        return variables_.contains(index) ? Label(index) : Literal(value);
      }
    };
    return std::visit(text_of, method_.values[index]);
  }

  const schema::Method& method_;
  const schema::Notes& notes_;
  bool comparing_;
  std::set<int64_t> variables_;
  std::map<int64_t, size_t> constant_numbers_;
  std::map<int64_t, size_t> numbers_;
  std::map<std::pair<uint32_t, uint64_t>, int64_t> last_at_;
  std::vector<std::string> lines_;
};

}  // namespace

std::set<int64_t> VariablesOf(const schema::Method& method) {
  std::set<int64_t> variables(method.inputs.begin(), method.inputs.end());
  for (const schema::Chain& chain : method.chains) {
    for (const schema::Instruction& instruction : chain.instructions) {
      const bool assigns = instruction.kind == schema::Instruction::Kind::kKernelCall ||
                           instruction.kind == schema::Instruction::Kind::kMove;
      if (assigns && !instruction.arguments.empty()) variables.insert(instruction.arguments.back());
    }
  }
  return variables;
}

KernelCallParts SplitKernelCall(const schema::Method& method, const schema::Instruction& call) {
  std::span<const int32_t> arguments = call.arguments;
  if (arguments.empty()) return {};
  const auto tensors_of = [&](int32_t index) {
    const auto* list = std::get_if<schema::TensorList>(&method.values[index]);
    return list != nullptr ? list->items : std::vector{index};
  };
  std::vector<int32_t> results = tensors_of(arguments.back());
  arguments = arguments.first(arguments.size() - 1);
  // The out arguments are one for each result, or one list of them.
  if (!arguments.empty() && tensors_of(arguments.back()) == results) {
    arguments = arguments.first(arguments.size() - 1);
  } else if (arguments.size() >= results.size() &&
             std::ranges::equal(arguments.last(results.size()), results)) {
    arguments = arguments.first(arguments.size() - results.size());
  }
  return {arguments, std::move(results)};
}

std::string_view KindOf(const schema::Value& value) {
  constexpr std::string_view kNames[] = {"none",      "int",        "bool",     "double",
                                         "tensor",    "string",     "int list", "double list",
                                         "bool list", "tensor list"};
  static_assert(std::size(kNames) == std::variant_size_v<schema::Value>);
  return kNames[value.index()];
}

std::string BoundedTypeText(const schema::Tensor& tensor) {
  return Text(tensor.dynamism == schema::Dynamism::kStatic ? "" : "up to ", tensor.TypeText());
}

std::string LiteralOf(const schema::Method& method, int64_t index,
                      const std::set<int64_t>& variables) {
  const auto text_of = [&]<typename T>(const T& value) -> std::string {
    if constexpr (std::is_same_v<T, schema::IntList>) {
      std::vector<std::string> items;
      for (const int64_t item : value.items)
        items.push_back(variables.contains(item) ? Text("%", item)
                                                 : LiteralOf(method, item, variables));
      return Text("[", Join(items), "]");
    } else if constexpr (std::is_same_v<T, schema::Tensor> ||
                         std::is_same_v<T, schema::TensorList>) {
      return Text("%", index);
    } else {
      return Literal(value);
    }
  };
  return std::visit(text_of, method.values[index]);
}

std::vector<std::string> ListMethod(const InspectedMethod& method, const schema::Notes& notes,
                                    Detail detail) {
  if (method.plan() != nullptr) return ListPlan(*method.plan(), detail);
  std::vector<std::string> lines = MethodLister(*method.method, notes, detail).Run();
  for (size_t i = 0; i < method.delegates.size(); ++i) {
    const std::optional<xnnpack::Graph>& graph = method.delegates[i].graph;
    if (!graph) continue;
    lines.push_back(Text("inside delegate ", i, ":"));
    for (const std::string& line : ListGraph(*graph)) lines.push_back("  " + line);
  }
  return lines;
}

}  // namespace pteron::tools
