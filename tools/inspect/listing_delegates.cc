// The listings of what is inside native and XNNPACK delegates.
#include <algorithm>

#include "base/hash.h"
#include "base/number_text.h"
#include "shape/formula_text.h"
#include "tools/inspect/listing.h"

namespace pteron::tools {
namespace {

class PlanLister {
 public:
  PlanLister(const Plan& plan, Detail detail)
      : plan_(plan),
        comparing_(detail == Detail::kForComparing),
        introduced_(plan.tensors.size()) {}

  std::vector<std::string> Run() {
    AddBlock(0, "");
    return std::move(lines_);
  }

 private:
  void AddBlock(uint32_t index, const std::string& indent) {
    const Plan::Block& block = plan_.blocks[index];
    for (const uint32_t input : block.inputs)
      lines_.push_back(Text(indent, "input ", Define(input)));
    for (const Plan::Step& step : block.steps) {
      std::vector<std::string> arguments;
      std::vector<std::string> results;
      for (const Plan::Argument& argument : step.arguments)
        arguments.push_back(TextOf(argument, indent));
      for (const uint32_t output : step.outputs) results.push_back(Define(output));
      lines_.push_back(Text(indent, Join(results), results.empty() ? "" : " = ", step.name(), "(",
                            Join(arguments), ")",
                            comparing_ || step.origin.empty() ? "" : "  # " + step.origin));
      for (const uint32_t inner : step.blocks) AddBlock(inner, indent + "  ");
    }
    std::vector<std::string> results;
    for (const uint32_t output : block.outputs) results.push_back(Use(output, indent));
    lines_.push_back(Text(indent, "return ", Join(results)));
  }

  std::string Define(uint32_t tensor) const {
    return Text("%", tensor, " ", plan_.SpecOf(tensor, "").TypeText());
  }

  std::string Use(int64_t index, const std::string& indent) {
    const Plan::Tensor& tensor = plan_.tensors[index];
    if (tensor.is_constant && !introduced_[index]) {
      introduced_[index] = true;
      lines_.push_back(Text(indent, "let ", Define(index), " = constant",
                            comparing_ || tensor.name.empty() ? "" : " " + Quoted(tensor.name)));
    }
    return Text("%", index);
  }

  std::string TextOf(const Plan::Argument& argument, const std::string& indent) {
    if (!argument.holds_tensors()) return LiteralOf(plan_, argument);
    std::vector<std::string> items;
    for (const int64_t tensor : argument.integers) items.push_back(Use(tensor, indent));
    return argument.kind == kernels::Argument::Kind::kTensorList ? Text("[", Join(items), "]")
                                                                 : Join(items);
  }

  const Plan& plan_;
  bool comparing_;
  std::vector<bool> introduced_;
  std::vector<std::string> lines_;
};

std::string Ids(const std::vector<uint32_t>& ids) {
  std::vector<std::string> items;
  items.reserve(ids.size());
  for (const uint32_t id : ids) items.push_back(id == xnnpack::kNoValue ? "none" : Text("#", id));
  return Join(items);
}

}  // namespace

std::string LiteralOf(const Plan& plan, const Plan::Argument& argument) {
  if (argument.kind == kernels::Argument::Kind::kNone) return "none";
  if (argument.kind == kernels::Argument::Kind::kString) return Text("\"", argument.text, "\"");
  if (argument.kind == kernels::Argument::Kind::kBool)
    return argument.integers[0] != 0 ? "true" : "false";
  const auto names = [&](int64_t symbol) -> std::string_view { return plan.symbols[symbol].name; };
  std::vector<std::string> items;
  for (const double real : argument.reals) items.push_back(ExactText(real));
  for (const int64_t integer : argument.integers)
    items.push_back(argument.is_formula ? FormulaText(plan.formulas, names, integer)
                                        : Text(integer));
  const bool is_list = argument.kind == kernels::Argument::Kind::kIntList ||
                       argument.kind == kernels::Argument::Kind::kDoubleList;
  return is_list ? Text("[", Join(items), "]") : Join(items);
}

std::string QuantizationText(const xnnpack::Quantization& quantization) {
  std::string text;
  if (quantization.scales.size() == 1) text = " scale " + ExactText(quantization.scales[0]);
  if (quantization.scales.size() > 1) {
    Hasher hasher;
    hasher.Update(std::as_bytes(std::span(quantization.scales)));
    text = Text(" ", quantization.scales.size(), " scales with hash ", hasher.Digest());
  }
  if (quantization.zero_point != 0) text += Text(" zero ", quantization.zero_point);
  if (quantization.axis) text += Text(" along ", *quantization.axis);
  if (quantization.group_size != 0) text += Text(" in groups of ", quantization.group_size);
  if (quantization.inner_rank != 0) text += Text(" over ", quantization.inner_rank);
  return text;
}

std::string AttributesOf(const xnnpack::Node& node) {
  std::string text;
  const auto list = [&](std::string_view name, std::span<const int64_t> values) {
    if (std::ranges::any_of(values, [](int64_t value) { return value != 0; }))
      text += Text(" ", name, " ", values);
  };
  if (!node.sizes.empty()) text += Text(" ", node.sizes);
  list("kernel", node.kernel);
  list("strides", node.strides);
  list("dilations", node.dilations);
  list("before", node.before);
  list("after", node.after);
  list("output padding", node.output_padding);
  if (node.groups != 0)
    text += Text(" groups ", node.groups, " of ", node.group_inputs, " to ", node.group_outputs);
  if (node.scalar != 0) text += " scalar " + ExactText(node.scalar);
  if (node.min != xnnpack::Node().min || node.max != xnnpack::Node().max) {
    text += Text(" clamp [", ExactText(node.min), ", ", ExactText(node.max), "]");
  }
  if (node.flags != 0) text += Text(" flags ", node.flags);
  return text;
}

std::vector<std::string> ListPlan(const Plan& plan, Detail detail) {
  return PlanLister(plan, detail).Run();
}

std::vector<std::string> ListGraph(const xnnpack::Graph& graph) {
  std::vector<std::string> lines;
  for (const xnnpack::Value& value : graph.values) {
    std::string role = value.constant ? " = constant" : "";
    if (value.is_input || value.is_output)
      role = Text(value.is_input ? " = input" : " = output", " argument ", value.argument);
    lines.push_back(Text("let #", value.id, " ", DatatypeName(value.datatype), value.dims,
                         QuantizationText(value.quantization), role));
  }
  for (const xnnpack::Node& node : graph.nodes) {
    lines.push_back(Text(Ids(node.outputs), " = ", OpName(node.op), "(", Ids(node.inputs), ")",
                         AttributesOf(node)));
  }
  return lines;
}

}  // namespace pteron::tools
