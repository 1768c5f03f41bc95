#include "converter/import/onnx/state_pairs.h"

#include "converter/core/hash_tables.h"
#include "converter/graph/math_ops.h"

namespace pteron::converter::onnx {
namespace {

constexpr size_t kNamesShown = 6;

std::vector<std::string_view> SplitAtStars(std::string_view pattern) {
  std::vector<std::string_view> parts;
  for (size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    parts.push_back(pattern.substr(0, star));
  }
  parts.push_back(pattern);
  return parts;
}

struct Patterns {
  std::string flag;  // for messages
  std::vector<std::string_view> from;
  std::vector<std::string_view> to;
};

Patterns Split(const std::pair<std::string, std::string>& given) {
  Patterns patterns{"--state " + Quoted(Text(given.first, "=", given.second)),
                    SplitAtStars(given.first), SplitAtStars(given.second)};
  PTERON_EXPECT(patterns.from.size() == patterns.to.size(), patterns.flag,
                ": its sides differ in the number of *");
  return patterns;
}

// `to`, with each star replaced by what that of `from` stands for in `name`, if that matches. Every
// star but the last stands for as little as it can.
std::optional<std::string> Translate(std::string_view name, std::span<const std::string_view> from,
                                     std::span<const std::string_view> to) {
  if (from.size() == 1) return name == from[0] ? std::optional(std::string(to[0])) : std::nullopt;
  if (!name.starts_with(from[0])) return std::nullopt;
  name.remove_prefix(from[0].size());
  if (!name.ends_with(from.back())) return std::nullopt;
  name.remove_suffix(from.back().size());
  std::string result(to[0]);
  for (size_t i = 1; i + 1 < from.size(); ++i) {
    const size_t at = name.find(from[i]);
    if (at == std::string_view::npos) return std::nullopt;
    result += Text(name.substr(0, at), to[i]);
    name.remove_prefix(at + from[i].size());
  }
  return Text(result, name, to.back());
}

std::string SomeNames(std::span<const ValueInfoProto> values) {
  std::vector<std::string> names;
  for (const ValueInfoProto& value : values.first(std::min(values.size(), kNamesShown)))
    names.push_back(Quoted(value.name));
  if (values.size() > kNamesShown) names.push_back(Text(values.size() - kNamesShown, " more"));
  return names.empty() ? "none" : Join(names);
}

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

  std::map<const ValueInfoProto*, size_t> joined;
  HashSet<Name> paired;
  std::vector<std::pair<std::string, std::vector<ValueInfoProto>>> left_over;  // by each flag
  for (const auto& patterns : options.states) {
    const auto [flag, from, to] = Split(patterns);
    std::vector<ValueInfoProto> unpaired;
    bool joins = false;
    for (size_t i = 0; i < proto.outputs.size(); ++i) {
      const std::optional<std::string> name = Translate(proto.outputs[i].name, from, to);
      if (!name) continue;
      const auto input = inputs.find(*name);
      if (input == inputs.end()) {
        unpaired.push_back(proto.outputs[i]);
        continue;
      }
      PTERON_EXPECT(!options.constants.contains(*name), "input ", Quoted(*name),
                    " cannot be both a constant and state");
      const size_t first = joined.try_emplace(input->second, i).first->second;
      PTERON_EXPECT(first == i, "input ", Quoted(*name), " is to take both ",
                    Quoted(proto.outputs[first].name), " and ", Quoted(proto.outputs[i].name));
      paired.insert(proto.outputs[i].name);
      joins = true;
    }
    PTERON_EXPECT(joins, flag, " joins no output to an input; the outputs are ",
                  SomeNames(proto.outputs), ", and the inputs are ", SomeNames(proto.inputs));
    left_over.emplace_back(flag, std::move(unpaired));
  }
  for (auto& [flag, unpaired] : left_over) {
    std::erase_if(unpaired, [&](const ValueInfoProto& each) { return paired.contains(each.name); });
    if (!unpaired.empty())
      warnings.push_back(Text(flag, ": no input matches the outputs ", SomeNames(unpaired)));
  }
  std::vector<StatePair> pairs;
  pairs.reserve(joined.size());
  for (const auto& [input, output] : joined) pairs.push_back({input, output});
  return pairs;
}

std::vector<size_t> OutputsJoinedBy(const GraphProto& proto,
                                    const std::pair<std::string, std::string>& patterns) {
  const auto [flag, from, to] = Split(patterns);
  std::vector<size_t> joined;
  for (size_t i = 0; i < proto.outputs.size(); ++i) {
    const std::optional<std::string> name = Translate(proto.outputs[i].name, from, to);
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
