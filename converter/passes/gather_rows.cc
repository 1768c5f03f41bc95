// PyTorch takes whole rows with `gather`, by indices that it has expanded along them. Gathering the
// rows' numbers first leaves one check and one copy for each row, in place of each element.
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

constexpr int64_t kShortestGatheredRow = 4;

}  // namespace

void GatherRows(Graph& graph) {
  if (!graph.MayCall({aten::kGather})) return;
  Rewrite(graph, [&](const Node& node) -> Value {
    const auto gather = Match(node, aten::kGather);
    if (!gather || gather->self.rank() < 2 || gather->self.is_constant()) return {};
    const Value x = gather->self;
    const int axis = x.Axis(Fixed(gather->dim));
    Value indices = gather->index;
    const auto wrapped = MadeBy(indices, native::kFlatIndex);
    if (wrapped) {
      const auto view = MadeBy(wrapped->coordinates, aten::kViewCopy);
      if (!view || view->self.dims() != indices.dims() || wrapped->sizes != Dims{x.dim(axis)})
        return {};
      indices = view->self;
    }
    const auto expansion = MadeBy(indices, aten::kExpandCopy);
    if (!expansion) return {};
    const Value few = WithRank(expansion->self, x.rank());
    int rank = x.rank();
    while (rank > axis + 1 && few.dim(rank - 1) == 1 && indices.dim(rank - 1) == x.dim(rank - 1))
      --rank;
    const Expr row = shape::ProductOf(Part(x.dims(), rank, x.rank()));
    if (row.range().max < kShortestGatheredRow) return {};

    const Dims rows = Part(x.dims(), 0, rank);
    indices = Expand(View(few, Part(few.dims(), 0, rank)), Part(indices.dims(), 0, rank));
    if (wrapped) indices = FlatIndex(Unsqueeze(indices, {-1}), wrapped->sizes);
    const Value numbers = Emit(
        aten::kGather,
        {.self = View(Arange(graph, shape::ProductOf(rows)), rows), .dim = axis, .index = indices},
        {DType::kInt64, indices.dims()});
    return View(Take(View(x, {shape::ProductOf(rows), row}), 0, numbers), node.outputs[0].dims());
  });
}

}  // namespace pteron::converter
