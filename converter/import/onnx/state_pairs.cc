#include "converter/import/onnx/state_pairs.h"

#include "converter/core/hash_tables.h"
#include "converter/core/state_names.h"
#include "converter/graph/math_ops.h"

namespace pteron::converter::onnx {
namespace {

// A size that is the states' own may change, even by a fixed amount in each run.
void ExpectSameType(Value state, Value next, std::string_view output, const Dims& own_sizes) {
  const auto fits = [&](Expr after, Expr before) {
    return MayBeEqual(after, before) || std::ranges::count(own_sizes, before) > 0;
  };
  PTERON_EXPECT(
      next.dtype() == state.dtype() && std::ranges::equal(next.dims(), state.dims(), fits),
      "output ", Quoted(output), " is ", next.TypeText(),
      ", so it cannot be the next value of input ", Quoted(state->name), ", which is ",
      state.TypeText());
}

}  // namespace

std::vector<StatePair> FindStatePairs(const GraphProto& proto, const ConvertOptions& options,
                                      std::vector<std::string>& warnings) {
  if (options.states.empty()) return {};
  HashMap<Name, const ValueInfoProto*> inputs;
  for (const ValueInfoProto& input : proto.inputs) inputs[input.name] = &input;
  for (const TensorProto& weight : proto.initializers) inputs.erase(weight.name);

  std::vector<std::string_view> names;
  for (const ValueInfoProto& input : proto.inputs) {
    if (inputs.contains(input.name)) names.push_back(input.name);
  }
  std::vector<std::string_view> outputs;
  for (const ValueInfoProto& output : proto.outputs) outputs.push_back(output.name);
  std::vector<StatePair> pairs;
  for (const auto& [input, output] : JoinByName(outputs, names, options, warnings))
    pairs.push_back({inputs[names[input]], output});
  return pairs;
}

std::vector<size_t> OutputsJoinedBy(const GraphProto& proto, const StatePattern& pattern) {
  std::vector<size_t> joined;
  for (size_t i = 0; i < proto.outputs.size(); ++i) {
    const std::optional<std::string> name = InputFor(proto.outputs[i].name, pattern);
    if (name && std::ranges::count(proto.inputs, Name(*name), &ValueInfoProto::name) > 0)
      joined.push_back(i);
  }
  return joined;
}

void ForEachAlternative(Value& value, absl::FunctionRef<void(Value&)> visit) {
  Node* const choice = value->producer;
  if (choice == nullptr || choice->kind != Plan::StepKind::kIf) return visit(value);
  const auto position = std::ranges::find(choice->outputs, value) - choice->outputs.begin();
  for (Block& branch : choice->blocks) {
    // One from outside the branch is visited as it is, so no If is entered twice.
    Value& result = branch.outputs[position];
    const bool is_own = std::ranges::count(branch.nodes, result->producer) > 0;
    is_own ? ForEachAlternative(result, visit) : visit(result);
  }
}

void JoinStates(std::span<const StatePair> pairs, Graph& graph) {
  const std::span<const Value> states = std::span(graph.main.inputs).last(pairs.size());
  const Values outputs = std::exchange(graph.main.outputs, {});
  const std::vector<std::string> names = std::exchange(graph.output_names, {});
  std::vector<bool> is_state(outputs.size());
  for (const StatePair& pair : pairs) is_state[pair.output] = true;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_state[i]) continue;
    graph.main.outputs.push_back(outputs[i]);
    graph.output_names.push_back(names[i]);
  }
  Dims own_sizes;
  for (const Value& state : states) {
    for (const int axis : state->binding_dims) own_sizes.push_back(state.dim(axis));
  }
  for (size_t i = 0; i < pairs.size(); ++i) {
    const std::string& name = graph.output_names.emplace_back(names[pairs[i].output]);
    Value& next = graph.main.outputs.emplace_back(outputs[pairs[i].output]);
    ForEachAlternative(next, [&](Value& each) {
      if (IsPlaceholder(each) && each.dtype() == states[i].dtype() &&
          each.rank() == states[i].rank()) {
        each = states[i];
      }
    });
    ExpectSameType(states[i], next, name, own_sizes);
    graph.states.emplace_back();
  }
}

}  // namespace pteron::converter::onnx
