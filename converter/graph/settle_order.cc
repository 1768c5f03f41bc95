#include "converter/graph/settle_order.h"

#include <algorithm>
#include <limits>

namespace pteron::converter {
namespace {

// The others do something that no argument shows, or are best left after the readers of a state.
bool MayMove(const Node& node) {
  return node.kernel != nullptr && !node.outputs.empty() && !node.Has(ops::Trait::kRandom) &&
         !node.Has(ops::Trait::kUpdates) &&
         std::ranges::all_of(node.outputs, [](Value each) { return each->binding_dims.empty(); });
}

// Goes backwards, so that whatever uses a run of nodes is in order before that run is.
class Settler {
 public:
  void Settle(Block& block) {
    Need(block.outputs);
    for (size_t end = block.nodes.size(), begin = 0; end > 0; end = begin) {
      const Node& last = *block.nodes[end - 1];
      const auto joins = [&](const Node& node) {
        return node.origin == last.origin && MayMove(node) && MayMove(last);
      };
      begin = end - 1;
      while (begin > 0 && joins(*block.nodes[begin - 1])) --begin;
      if (end - begin > 1) Sort(std::span(block.nodes).subspan(begin, end - begin));
      for (size_t at = end; at-- > begin;) Visit(*block.nodes[at]);
    }
  }

 private:
  struct Facts {
    int64_t needed_at = std::numeric_limits<int64_t>::max();
    bool awaits_place = false;
  };

  Facts& FactsOf(const Node& node) {
    const int64_t id = node.outputs[0]->id;
    if (id >= std::ssize(facts_)) facts_.resize(id + 1 + id / 2);
    return facts_[id];
  }

  void Need(const Values& values) {
    for (auto value = values.rbegin(); value != values.rend(); ++value) {
      if (const Node* producer = (*value)->producer) FactsOf(*producer).needed_at = --clock_;
    }
  }

  void Visit(Node& node) {
    for (auto block = node.blocks.rbegin(); block != node.blocks.rend(); ++block) Settle(*block);
    for (auto argument = node.arguments.rbegin(); argument != node.arguments.rend(); ++argument)
      Need(argument->tensors);
  }

  // Depth first, and without recursion: an unrolled layer can be a very long chain.
  void Sort(std::span<Node*> run) {
    for (const Node* node : run) FactsOf(*node).awaits_place = true;
    std::vector<Node*> roots(run.begin(), run.end());
    std::ranges::stable_sort(roots, {}, [&](const Node* node) { return FactsOf(*node).needed_at; });
    // With whether its operands have been seen to.
    std::vector<std::pair<Node*, bool>> stack;
    for (auto root = roots.rbegin(); root != roots.rend(); ++root) stack.emplace_back(*root, false);
    for (size_t placed = 0; placed < run.size();) {
      const auto [node, is_ready] = stack.back();
      stack.pop_back();
      if (is_ready) {
        run[placed++] = node;
      } else if (std::exchange(FactsOf(*node).awaits_place, false)) {
        stack.emplace_back(node, true);
        const auto first = std::ssize(stack);
        for (const Argument& argument : node->arguments) {
          for (const Value& value : argument.tensors) {
            if (value->producer != nullptr) stack.emplace_back(value->producer, false);
          }
        }
        std::reverse(stack.begin() + first, stack.end());
      }
    }
  }

  std::vector<Facts> facts_;  // by the id of a node's first output
  int64_t clock_ = 0;
};

}  // namespace

void SettleOrder(Graph& graph) { Settler().Settle(graph.main); }

}  // namespace pteron::converter
