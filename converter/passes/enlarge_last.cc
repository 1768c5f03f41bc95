// An image is resized one axis at a time, in any order. Along an outer axis that is a loop over
// long lines, so that step should be the one that writes the most:
//
//     permute(widen(heighten(x)))   becomes   heighten(permute(widen(x)))
#include "converter/graph/shape_ops.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

using Resize = Args<native::Resize>;

Value Applied(Resize resize, Value x, int64_t axis) {
  resize.input = x;
  resize.dim = axis;
  return Resized(resize);
}

Value Reorder(const Node& node) {
  const auto first = MadeOnlyFor(node.input(0), native::kResize);
  if (!first || !Enlarges(*first)) return {};
  const int axis = AxisOf(*first);
  if (const auto second = Match(node, native::kResize)) {
    if (!Enlarges(*second) || AxisOf(*second) <= axis) return {};
    return Applied(*first, Applied(*second, first->input, AxisOf(*second)), axis);
  }
  const auto permutation = Match(node, aten::kPermuteCopy);
  if (!permutation) return {};
  const Ints order = OrderOf(*permutation);
  if (order.back() == axis) return {};
  return Applied(*first, Permute(first->input, order), InversePermutation(order)[axis]);
}

}  // namespace

void EnlargeLast(Graph& graph) {
  if (!graph.MayCall({native::kResize})) return;
  Rewrite(graph, [](const Node& node) {
    return node.Is(native::kResize) || node.Is(aten::kPermuteCopy) ? Reorder(node) : Value();
  });
}

}  // namespace pteron::converter
