// ShuffleNet joins two tensors and then shuffles their channels. That is one concatenation, along
// a new last axis.
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

Value JoinedInPairs(const Node& node) {
  const auto swap = Match(node, aten::kPermuteCopy);
  const auto view = swap ? MadeOnlyFor(swap->self, aten::kViewCopy) : std::nullopt;
  const auto joined = view ? MadeOnlyFor(view->self, aten::kCat) : std::nullopt;
  if (!joined || joined->tensors.size() != 2 || view->self.dtype() != DType::kFloat32) return {};
  const int last = view->self.rank() - 1;
  Ints swapped = Iota(0, last);
  swapped.insert(swapped.end(), {last + 1, last});
  if (OrderOf(*swap) != swapped || view->self.Axis(Fixed(joined->dim)) != last) return {};
  Values halves;
  for (const Value half : joined->tensors) {
    if (half.dtype() != DType::kFloat32 || Joined({half.dims(), {2}}) != node.outputs[0].dims())
      return {};
    halves.push_back(half);
  }
  for (Value& half : halves) half = Unsqueeze(half, {-1});
  return Concat(halves, -1);
}

}  // namespace

void InterleaveHalves(Graph& graph) {
  if (graph.MayCall({aten::kCat}) && graph.MayCall({aten::kPermuteCopy}))
    Rewrite(graph, JoinedInPairs);
}

}  // namespace pteron::converter
