// The dataflow inside native and XNNPACK delegates.
#include <map>

#include "base/number_text.h"
#include "converter/backends/native/backend.h"
#include "kernels/core/weight_format.h"
#include "kernels/simd/activation.h"
#include "plan/state_flow.h"
#include "tools/inspect/dataflow.h"
#include "tools/inspect/listing.h"

namespace pteron::tools {
namespace {

using kernels::Activation;
using Kind = Dataflow::Kind;

// Empty for none.
std::string ActivationText(const Activation& activation) {
  constexpr std::string_view kNames[] = {"",        "clamp",      "gelu",         "gelu (tanh)",
                                         "silu",    "hard swish", "hard sigmoid", "leaky relu",
                                         "sigmoid", "tanh"};
  static_assert(std::size(kNames) == static_cast<size_t>(Activation::Kind::kTanh) + 1);
  if (activation.kind != Activation::Kind::kClamp)
    return std::string(kNames[static_cast<size_t>(activation.kind)]);
  if (activation.beta == Activation::kInfinity) {
    if (activation.alpha == -Activation::kInfinity) return "";
    if (activation.alpha == 0) return "relu";
  }
  return activation.alpha == 0 && activation.beta == 6 ? "relu6" : "clamp";
}

void AddRemark(Dataflow::Node& node, std::string_view text) {
  if (!text.empty()) node.remark += Text(node.remark.empty() ? "" : ", ", text);
}

class PlanFlow {
 public:
  explicit PlanFlow(const Plan& plan)
      : plan_(plan), states_(TraceStates(plan)), values_(plan.tensors.size(), Dataflow::kNone) {}

  Dataflow Run() {
    const Plan::Block& block = plan_.blocks[0];
    for (size_t i = 0; i < block.inputs.size(); ++i) {
      const bool is_state = i >= plan_.input_count();
      Dataflow::Node node{is_state ? Kind::kState : Kind::kInput, is_state ? "state" : "input",
                          plan_.input_names[i]};
      if (is_state) DescribeState(i - plan_.input_count(), node);
      Define(block.inputs[i], flow_.Add(std::move(node)));
    }
    AddSteps(block, Dataflow::kNone);
    for (size_t i = 0; i < plan_.output_count(); ++i)
      flow_.Add({Kind::kOutput,
                 "output",
                 plan_.output_names[i],
                 Dataflow::kNone,
                 {{"", Use(block.outputs[i])}}});
    for (size_t i = 0; i < plan_.states.size(); ++i) {
      if (plan_.StateOutput(i) == plan_.StateInput(i)) continue;
      flow_.Add({Kind::kState,
                 "new state",
                 StateName(i),
                 Dataflow::kNone,
                 {{"", Use(plan_.StateOutput(i))}}});
    }
    return std::move(flow_);
  }

 private:
  const std::string& StateName(size_t state) const {
    return plan_.input_names[plan_.input_count() + state];
  }

  void DescribeState(size_t state, Dataflow::Node& node) const {
    if (states_.kinds[state] == StateKind::kCache) node.remark = "cache";
    node.attributes.emplace_back("starts as", plan_.states[state] >= 0 ? "a stored value"
                                              : node.remark.empty()    ? "zeros"
                                                                       : "empty");
  }

  Dataflow::Value ValueOf(int64_t tensor, int32_t maker) const {
    return {Text("%", tensor), plan_.SpecOf(tensor, "").TypeText(), maker};
  }

  void Define(uint32_t tensor, int32_t maker) {
    values_[tensor] = flow_.Add(ValueOf(tensor, maker));
  }

  // In a checked plan, only a constant is used before it is defined.
  int32_t Use(int64_t index) {
    if (values_[index] != Dataflow::kNone) return values_[index];
    const Plan::Tensor& tensor = plan_.tensors[index];
    Dataflow::Value value = ValueOf(index, Dataflow::kNone);
    value.size = converter::StoredTypeOf(tensor).byte_size();
    value.name = tensor.name;
    if (tensor.layout != Layout::kRowMajor) value.format = kernels::FormatOf(tensor.layout).name;
    return values_[index] = flow_.Add(std::move(value));
  }

  void AddArgument(const ops::Parameter& parameter, const Plan::Argument& argument,
                   Dataflow::Node& node) {
    if (argument.kind == kernels::Argument::Kind::kNone) return;
    if (argument.holds_tensors()) {
      for (const int64_t tensor : argument.integers)
        node.inputs.emplace_back(parameter.name, Use(tensor));
      return;
    }
    if (parameter.type != ops::Type::kActivation) {
      node.attributes.emplace_back(parameter.name, LiteralOf(plan_, argument));
      return;
    }
    const Activation activation = Activation::FromList(argument.reals).value_or(Activation());
    std::string text = ActivationText(activation);
    if (text.empty()) return;
    AddRemark(node, text);
    if (activation.alpha != 0 || activation.beta != 0)
      text += Text(" (", ExactText(activation.alpha), ", ", ExactText(activation.beta), ")");
    node.attributes.emplace_back(parameter.name, text);
  }

  void AddSteps(const Plan::Block& block, int32_t parent) {
    for (const Plan::Step& step : block.steps) {
      Dataflow::Node node{step.blocks.empty() ? Kind::kOperator : Kind::kGroup,
                          std::string(step.name()), step.origin, parent};
      const ops::Definition& op =
          step.kernel != nullptr ? *step.kernel : ControlArguments(step.kind);
      for (size_t i = 0; i < std::min(step.arguments.size(), op.parameters.size()); ++i)
        AddArgument(op.parameters[i], step.arguments[i], node);
      node.step_sizes.emplace();
      if (!step.outputs.empty()) {
        node.step_sizes = plan_.tensors[step.outputs[0]].sizes;
        if (const int32_t home = states_.HomeOf(step.outputs[0]); home >= 0) {
          AddRemark(node, "in place");
          node.attributes.emplace_back("updates", StateName(home));
        }
      }
      const int32_t index = flow_.Add(std::move(node));
      if (step.kind == Plan::StepKind::kLoop) AddBody(plan_.blocks[step.blocks[0]], index);
      if (step.kind == Plan::StepKind::kIf) {
        AddBranch("then", plan_.blocks[step.blocks[0]], index);
        AddBranch("else", plan_.blocks[step.blocks[1]], index);
      }
      for (const uint32_t output : step.outputs) Define(output, index);
    }
  }

  void AddBranch(const char* name, const Plan::Block& block, int32_t parent) {
    const int32_t group = flow_.Add({Kind::kGroup, name, "", parent});
    AddSteps(block, group);
    for (size_t i = 0; i < block.outputs.size(); ++i)
      flow_.Add({Kind::kOutput, "result", Text(i), group, {{"", Use(block.outputs[i])}}});
  }

  // Plan::StepKind gives the order of the block's inputs and outputs.
  void AddBody(const Plan::Block& block, int32_t loop) {
    const size_t carried = block.inputs.size() - 2;
    for (size_t i = 0; i < block.inputs.size(); ++i) {
      const char* const role = i == 0 ? "iteration" : (i == 1 ? "condition" : "carried");
      Define(block.inputs[i], flow_.Add({Kind::kInput, role, i < 2 ? "" : Text(i - 2), loop}));
    }
    AddSteps(block, loop);
    for (size_t i = 0; i < block.outputs.size(); ++i) {
      const char* const role = i == 0 ? "goes on if" : (i <= carried ? "carries" : "stacks");
      flow_.Add(
          {Kind::kOutput, role, i == 0 ? "" : Text(i - 1), loop, {{"", Use(block.outputs[i])}}});
    }
  }

  const Plan& plan_;
  StateFlow states_;
  std::vector<int32_t> values_;  // by tensor
  Dataflow flow_;
};

Dataflow::Value ValueOf(const xnnpack::Value& value, int32_t maker) {
  Dataflow::Value result{Text("#", value.id), Text(DatatypeName(value.datatype), value.dims),
                         maker};
  if (!value.constant) return result;
  result.size = value.constant->size;
  result.name = value.constant->key.value_or("");
  if (value.quantization.group_size > 0)
    result.format = Text("groups of ", value.quantization.group_size);
  return result;
}

}  // namespace

Dataflow DataflowOf(const Plan& plan) { return PlanFlow(plan).Run(); }

void AddDelegate(const xnnpack::Graph& graph, int32_t group, std::span<int32_t> arguments,
                 bool is_dynamic, Dataflow& flow) {
  std::map<uint32_t, const xnnpack::Value*> declared;
  std::map<uint32_t, int32_t> values;
  for (const xnnpack::Value& value : graph.values) {
    declared[value.id] = &value;
    if (value.is_input && value.argument < arguments.size() &&
        arguments[value.argument] != Dataflow::kNone)
      values[value.id] = arguments[value.argument];
  }
  const auto use = [&](uint32_t id) {
    const auto [entry, is_new] = values.try_emplace(id);
    return is_new ? entry->second = flow.Add(ValueOf(*declared[id], Dataflow::kNone))
                  : entry->second;
  };
  for (const xnnpack::Node& source : graph.nodes) {
    const std::string op = OpName(source.op);
    Dataflow::Node node{Kind::kOperator, op,
                        Text(op, " ", &source - graph.nodes.data(), " of ", flow.nodes[group].name),
                        group};
    for (const uint32_t id : source.inputs) {
      if (declared.contains(id)) node.inputs.emplace_back("", use(id));
    }
    AddRemark(node, ActivationText({Activation::Kind::kClamp, source.min, source.max}));
    if (const std::string text = AttributesOf(source); !text.empty())
      node.attributes.emplace_back("with", text.substr(1));
    const int32_t index = flow.Add(std::move(node));
    for (const uint32_t id : source.outputs) {
      if (!declared.contains(id)) continue;
      values[id] = flow.Add(ValueOf(*declared[id], index));
      if (is_dynamic) flow.values.back().type.insert(0, "up to ");
      if (const std::string text = QuantizationText(declared[id]->quantization); !text.empty())
        flow.nodes[index].attributes.emplace_back("quantised", text.substr(1));
    }
  }
  for (const xnnpack::Value& value : graph.values) {
    if (value.is_output && value.argument < arguments.size())
      arguments[value.argument] = use(value.id);
  }
}

}  // namespace pteron::tools
