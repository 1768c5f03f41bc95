// A recurrent cell that is written as a loop multiplies one entry of its sequence in each pass, and
// so reads all its weights for a few rows. One product before the loop serves all the passes.
#include <unordered_set>

#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// With more rows a pass is efficient as it is. With more outputs, the loop may be there to save
// memory.
constexpr int64_t kMostRowsOfPass = 8;
constexpr int64_t kMostProjectedOutputs = 8192;

class LoopBody {
 public:
  explicit LoopBody(const Block& body) : body_(body), own_(body.nodes.begin(), body.nodes.end()) {}

  // If `value` is the entry of an outer tensor that the loop's count picks, the step that does.
  std::optional<Matched<aten::IndexSelect>> EntryIn(Value value) const {
    const Expr depth = value.dim(-1);
    while (IsOwn(value) && value->producer->Has(ops::Trait::kView))
      value = value->producer->input(0);
    const auto entry = IsOwn(value) ? MadeBy(value, aten::kIndexSelect) : std::nullopt;
    return entry && entry->self.Axis(Fixed(entry->dim)) < entry->self.rank() - 1 &&
                   entry->self.dim(-1) == depth && entry->index.element_count() == 1 &&
                   !entry->self.is_constant() && IsOuter(entry->self) && Counts(entry->index)
               ? entry
               : std::nullopt;
  }

 private:
  bool IsOwn(Value value) const { return own_.contains(value->producer); }
  bool IsOuter(Value value) const {
    return !IsOwn(value) && std::ranges::count(body_.inputs, value) == 0;
  }

  // Through casts, views, and sums with outer values.
  Value OriginOf(Value value) const {
    while (IsOwn(value)) {
      const Node& node = *value->producer;
      if (node.Is(aten::kAdd) || node.Is(aten::kSub)) {
        if (!IsOuter(node.input(0)) && !IsOuter(node.input(1))) break;
        value = node.input(IsOuter(node.input(0)) ? 1 : 0);
      } else if (node.Has(ops::Trait::kView) || node.Is(aten::kToCopy) ||
                 node.Is(native::kFlatIndex)) {
        value = node.input(0);
      } else {
        break;
      }
    }
    return value;
  }

  // An index that comes from the data could leave most entries unused.
  bool Counts(Value index) const {
    const Value origin = OriginOf(index);
    for (size_t i = 2; i < body_.inputs.size(); ++i) {
      if (origin == body_.inputs[i]) return OriginOf(body_.outputs[i - 1]) == origin;
    }
    return origin == body_.inputs[0];
  }

  const Block& body_;
  std::unordered_set<const Node*> own_;
};

// New nodes go before the loop.
void ProjectBefore(Graph& graph, Block& body) {
  const LoopBody loop(body);
  std::vector<Node*> nodes;
  for (Node* node : body.nodes) {
    const auto linear = node->kernel != nullptr ? Match(*node, native::kLinear) : std::nullopt;
    const auto entry = linear ? loop.EntryIn(linear->input) : std::nullopt;
    nodes.push_back(node);
    if (!entry || !linear->weights.is_constant() || (linear->bias && !linear->bias.is_constant()) ||
        linear->residual || linear->activation.kind != Activation::Kind::kNone ||
        linear->weights.dim(0).range().max > kMostProjectedOutputs ||
        shape::ProductOf(Part(linear->input.dims(), 0, linear->input.rank() - 1)).range().min >
            kMostRowsOfPass)
      continue;
    graph.origin = node->origin;
    Args<aten::IndexSelect> projected = *entry;
    projected.self = Linear(entry->self, linear->weights, linear->bias);
    Type type = entry->node->outputs[0]->type;
    type.dims.back() = linear->weights.dim(0);
    Block added;
    const Graph::Insertion insertion(graph, added);
    node->outputs[0]->replacement =
        View(Emit(aten::kIndexSelect, projected, type), node->outputs[0].dims());
    nodes.insert(nodes.end(), added.nodes.begin(), added.nodes.end());
  }
  body.nodes = std::move(nodes);
}

void ProjectInLoopsOf(Graph& graph, Block& block) {
  const Graph::Insertion insertion(graph, block);
  for (Node* node : std::exchange(block.nodes, {})) {
    for (Block& inner : node->blocks) ProjectInLoopsOf(graph, inner);
    if (node->kind == Plan::StepKind::kLoop) ProjectBefore(graph, node->blocks[0]);
    graph.Append(*node);
  }
}

}  // namespace

void ProjectSequences(Graph& graph) {
  if (!graph.MayCall({aten::kIndexSelect})) return;
  if (!graph.is_swept) RemoveDeadNodes(graph);
  ProjectInLoopsOf(graph, graph.main);
  if (!graph.is_swept) RemoveDeadNodes(graph);
}

}  // namespace pteron::converter
