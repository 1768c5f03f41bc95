#include "converter/import/pt2/state_pairs.h"

#include "converter/core/state_names.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"

namespace pteron::converter::pt2 {

void JoinStates(const ConvertOptions& options, Graph& graph) {
  Block& main = graph.main;
  const std::vector<std::string> names = graph.output_names;
  const std::vector<std::string_view> outputs(names.begin(),
                                              names.end() - std::ssize(graph.states));
  std::vector<std::string_view> inputs;
  for (size_t i = 0; i + graph.states.size() < main.inputs.size(); ++i)
    inputs.push_back(main.inputs[i]->name);
  std::vector<bool> is_joined(names.size());
  for (const auto& [input, output] : JoinByName(outputs, inputs, options, graph.warnings)) {
    const Value state = std::exchange(main.inputs[input], {});
    const Value next = main.outputs[output];
    if (!AsInts(state.dims())) {
      Refuse("input ", Quoted(state->name), " is ", state.TypeText(),
             ", and a state of an archive has a fixed shape; fix it with --shape or --dim");
    }
    PTERON_EXPECT(
        next.dtype() == state.dtype() && std::ranges::equal(next.dims(), state.dims(), MayBeEqual),
        "output ", Quoted(names[output]), " is ", next.TypeText(),
        ", so it cannot be the next value of input ", Quoted(state->name), ", which is ",
        state.TypeText());
    is_joined[output] = true;
    main.inputs.push_back(state);
    main.outputs.push_back(View(next, state.dims()));
    graph.output_names.push_back(names[output]);
    graph.states.emplace_back();
  }
  std::erase(main.inputs, Value());
  for (int64_t i = std::ssize(names) - 1; i >= 0; --i) {
    if (!is_joined[i]) continue;
    main.outputs.erase(main.outputs.begin() + i);
    graph.output_names.erase(graph.output_names.begin() + i);
  }
}

}  // namespace pteron::converter::pt2
