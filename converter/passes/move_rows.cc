// Exporters index single elements where whole rows move. An index for each row leaves one check and
// one copy for it, and fewer indices to store.
#include <numeric>

#include "base/cast.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

constexpr int64_t kShortestMovedRow = 4;
// With fixed sizes, the file holds their numbers.
constexpr int64_t kMostNumberedRows = 1 << 14;

// PyTorch expands the indices of `gather` along the rows. This gathers the rows' numbers first.
Value GatherRows(const Node& node) {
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
  const Dims rows = Part(x.dims(), 0, rank);
  if (row.range().max < kShortestMovedRow || shape::ProductOf(rows).range().min > kMostNumberedRows)
    return {};

  indices = Expand(View(few, Part(few.dims(), 0, rank)), Part(indices.dims(), 0, rank));
  if (wrapped) indices = FlatIndex(Unsqueeze(indices, {-1}), wrapped->sizes);
  const Value numbers = Emit(aten::kGather,
                             {.self = View(Arange(x.graph(), shape::ProductOf(rows)), rows),
                              .dim = axis,
                              .index = indices},
                             {DType::kInt64, indices.dims()});
  return View(Take(View(x, {shape::ProductOf(rows), row}), 0, numbers), node.outputs[0].dims());
}

// An assignment to a slice is exported with a constant index for each element.
Value ScatterRows(const Node& node) {
  auto scatter = Match(node, native::kScatter);
  if (!scatter || scatter->input.rank() != 1 || !scatter->input.dim(0).is_constant() ||
      !scatter->indices.is_literal())
    return {};
  const Value indices = scatter->indices;
  const int64_t count = Fixed(indices.element_count());
  const auto bytes = indices->constant->ReadAll();
  const auto at = [&](int64_t i) { return LoadAs<int64_t>(indices.dtype(), bytes.data(), i); };
  const int64_t size = Fixed(scatter->input.dim(0));
  int64_t row = std::gcd(size, count);
  for (int64_t i = 0; i < count; ++i) {
    if (at(i) < 0 || at(i) >= size) return {};
    if (i == 0 || at(i) != at(i - 1) + 1) row = std::gcd(row, std::gcd(i, at(i)));
  }
  if (row < kShortestMovedRow) return {};
  Dims rows;
  for (int64_t i = 0; i < count; i += row) rows.emplace_back(at(i) / row);
  scatter->input = View(scatter->input, {size / row, row});
  scatter->dim = 0;
  scatter->indices = IntegerTensor(indices.graph(), {count / row}, rows);
  scatter->updates = View(scatter->updates, {count / row, row});
  return View(Emit(native::kScatter, *scatter, scatter->input->type), {size});
}

// ONNX picks the real or the imaginary parts with a gather. A slice has no indices to follow, and a
// chain reads it where it lies.
Value SliceEvenSteps(const Matched<aten::IndexSelect>& select) {
  const Value x = select.self;
  const std::optional<Dims> known = KnownElements(select.index);
  const std::optional<Ints> indices = known ? AsInts(*known) : std::nullopt;
  if (x.is_constant() || !indices || indices->empty()) return {};
  const int64_t size = x.dim(Fixed(select.dim)).range().min;
  if (std::ranges::any_of(*indices, [&](int64_t i) { return i < 0 || i >= size; })) return {};
  const int64_t step = indices->size() > 1 ? (*indices)[1] - (*indices)[0] : 1;
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step < 1 || std::ranges::adjacent_find(*indices, is_uneven) != indices->end()) return {};
  return Slice(x, Fixed(select.dim), indices->front(), indices->back() + 1, step);
}

}  // namespace

void MoveRows(Graph& graph) {
  if (!graph.MayCall({aten::kGather, aten::kIndexSelect, native::kScatter})) return;
  Rewrite(graph, [](const Node& node) {
    if (const auto select = Match(node, aten::kIndexSelect)) return SliceEvenSteps(*select);
    return node.Is(aten::kGather) ? GatherRows(node) : ScatterRows(node);
  });
}

}  // namespace pteron::converter
