// Decomposes the graph, groups its nodes into delegates and the stretches between them, and writes
// the groups in order.
#include "converter/backends/stock/backend.h"

#include <algorithm>
#include <map>

#include "converter/backends/stock/decompose.h"
#include "converter/backends/stock/limits.h"
#include "converter/backends/stock/method_writer.h"
#include "converter/backends/stock/xnnpack_delegate.h"
#include "converter/backends/stock/xnnpack_nodes.h"
#include "converter/core/error.h"
#include "converter/core/hash_tables.h"
#include "converter/graph/settle_order.h"
#include "schema/xnnpack_graph.h"
#include "serializer/xnnpack_writer.h"

namespace pteron::converter {
namespace {

// Nodes that run one after another, all inside one delegate or all outside.
struct Group {
  bool is_delegate = false;
  std::vector<const Node*> nodes;
};

// Each node goes into the earliest group of its kind that comes after all its inputs, which gives
// the fewest delegates. Even groups are outside. No node passes control flow or the reading of a
// size, since those give values and sizes that no argument shows.
std::vector<Group> Partition(const Block& block,
                             absl::FunctionRef<bool(const Node&)> is_delegated) {
  std::vector<Group> groups;
  HashMap<const Node*, size_t> group_of(block.nodes.size());
  size_t earliest = 0;
  for (const Node* node : block.nodes) {
    if (node->kernel == nullptr) earliest = groups.size() / 2 * 2;
    size_t group = earliest;
    for (const Argument& argument : node->arguments) {
      for (const Value& input : argument.tensors)
        group = std::max(group, group_of[input->producer]);
    }
    // A view is free on either side, and so never starts a group.
    const bool stays = node->Has(kernels::Trait::kView) && group % 2 == 0;
    if (!stays && (group % 2 == 1) != is_delegated(*node)) ++group;
    group_of[node] = group;
    while (groups.size() <= group) groups.push_back({groups.size() % 2 == 1});
    groups[group].nodes.push_back(node);
  }
  return groups;
}

using Partitions = std::map<const Block*, std::vector<Group>>;

// The values that each group makes for other ones, or as the results of a block.
HashSet<int64_t> EscapingValues(const Partitions& partitions) {
  HashSet<int64_t> escaping;
  for (const auto& [block, groups] : partitions) {
    for (const Value& output : block->outputs) escaping.insert(output->id);
    for (const Group& group : groups) {
      const HashSet<const Node*> own(group.nodes.begin(), group.nodes.end());
      for (const Node* node : group.nodes) {
        for (const Argument& argument : node->arguments) {
          for (const Value& input : argument.tensors) {
            if (!own.contains(input->producer)) escaping.insert(input->id);
          }
        }
      }
    }
  }
  return escaping;
}

// XNNPACK limits the inputs and outputs of a delegate. One that may pass that is cut into runs of
// nodes that cannot, even if each has five inputs and an output of its own.
std::vector<Group> SplitWideDelegates(const std::vector<Group>& groups,
                                      const HashSet<int64_t>& escaping) {
  constexpr size_t kNodesPerRun = kMostXnnpackArguments / 6;
  std::vector<Group> narrow;
  for (const Group& group : groups) {
    const bool splits = group.is_delegate && group.nodes.size() > kNodesPerRun &&
                        XnnpackArgumentCount(group.nodes, escaping) > kMostXnnpackArguments;
    for (size_t i = 0; i < group.nodes.size(); ++i) {
      if (i == 0 || (splits && i % kNodesPerRun == 0)) narrow.push_back({group.is_delegate});
      narrow.back().nodes.push_back(group.nodes[i]);
    }
  }
  return narrow;
}

class BlockWriter {
 public:
  BlockWriter(Graph& graph, bool delegates, const std::string& name, Output& output)
      : graph_(graph), delegates_(delegates), output_(output), writer_(graph, name, output) {
    Divide(graph.main);
    ForEachNode(graph.main, [&](const Node& node) {
      for (const Block& block : node.blocks) Divide(block);
    });
    escaping_ = EscapingValues(partitions_);
    for (auto& [block, groups] : partitions_) groups = SplitWideDelegates(groups, escaping_);
    escaping_ = EscapingValues(partitions_);
  }

  schema::Method Run(ConvertReport& report) {
    Write(graph_.main);
    for (const auto& [key, count] : outside_)
      report.undelegated.push_back({key.first, count, key.second});
    widened_.Warn(graph_);
    return writer_.Finish();
  }

 private:
  void Divide(const Block& block) {
    partitions_[&block] = Partition(
        block, [&](const Node& node) { return delegates_ && XnnpackObstacle(node).empty(); });
  }

  void Write(const Block& block) {
    const StaticGrids grids = ChooseStaticGrids(block);
    for (const Group& group : partitions_.at(&block)) {
      if (!group.is_delegate) {
        for (const Node* node : group.nodes) WriteOutside(*node);
        continue;
      }
      const XnnpackDelegate delegate =
          MakeXnnpackDelegate(group.nodes, escaping_, grids, output_, widened_);
      NoteWidened(delegate.inputs);
      writer_.CallDelegate(xnnpack::kBackend, delegate.blob, delegate.inputs, delegate.outputs);
    }
  }

  void WriteOutside(const Node& node) {
    if (node.kernel == nullptr)
      return writer_.Control(node, [&](const Block& block) { Write(block); });
    writer_.CallKernel(node);
    for (const Argument& argument : node.arguments) NoteWidened(argument.tensors);
    const bool is_free = node.Has(kernels::Trait::kView) || node.outputs.empty();
    if (delegates_ && !is_free) ++outside_[{std::string(node.kernel->name), XnnpackObstacle(node)}];
  }

  void NoteWidened(const Values& tensors) {
    for (const Value& tensor : tensors) widened_.Add(tensor, "their operator takes only float32");
  }

  Graph& graph_;
  bool delegates_;
  Output& output_;
  MethodWriter writer_;
  Partitions partitions_;
  HashSet<int64_t> escaping_;
  WidenedWeights widened_;
  std::map<std::pair<std::string, std::string>, int64_t> outside_;  // by operator and reason
};

}  // namespace

schema::Method StockMethodOf(Graph& graph, Backend backend, const std::string& name, Output& output,
                             ConvertReport& report) {
  const bool delegates = backend == Backend::kXnnpack;
  Obstacles obstacles;
  FindStockObstaclesInInputs(graph, obstacles);
  obstacles.Try("", [&] { Decompose(graph, delegates); });
  FindStockObstaclesInTensors(graph, obstacles);
  Check(obstacles.status());
  SettleOrder(graph);
  return BlockWriter(graph, delegates, name, output).Run(report);
}

}  // namespace pteron::converter
