#include <unordered_set>

#include "converter/passes/passes.h"

namespace pteron::converter {
namespace {

void Sweep(Block& block, std::unordered_set<int64_t>& needed) {
  for (const Value& output : block.outputs) needed.insert(output->id);
  std::vector<Node*> kept;
  for (auto at = block.nodes.rbegin(); at != block.nodes.rend(); ++at) {
    Node& node = **at;
    // A node without results is a check or a read, and a result that binds symbols may be needed
    // for its shape alone.
    const auto matters = [&](Value output) {
      return needed.contains(output->id) || !output->binding_dims.empty();
    };
    if (!node.outputs.empty() && std::ranges::none_of(node.outputs, matters)) continue;
    kept.push_back(&node);
    for (Block& inner : node.blocks) Sweep(inner, needed);
    for (const Argument& argument : node.arguments) {
      for (const Value& tensor : argument.tensors) needed.insert(tensor->id);
    }
  }
  block.nodes.assign(kept.rbegin(), kept.rend());
}

}  // namespace

void RemoveDeadNodes(Graph& graph) {
  std::unordered_set<int64_t> needed;
  Sweep(graph.main, needed);
}

}  // namespace pteron::converter
