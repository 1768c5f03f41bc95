// Where only one position of a tensor is wanted, the operators that treat each position alone need
// compute no other:
//
//     slice(linear(norm(x + y)))   becomes   linear(norm(slice(x) + slice(y)))
//
// A result that something else needs whole is sliced, so that no work is done twice. The position
// may also be an index in a tensor, which is how ONNX takes a classifier's first token.
#include <algorithm>
#include <unordered_map>

#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// Takes a tensor as [outer, positions, inner], whichever way its own shape groups the first two.
class Cut {
 public:
  // With an index, the position is not used.
  Cut(Value whole, int axis, Expr position, Value index = {})
      : outer_(shape::ProductOf(Part(whole.dims(), 0, axis))),
        positions_(whole.dim(axis)),
        position_(position),
        index_(index) {}

  Expr positions() const { return positions_; }

  // How many of its first dimensions make up the first two. 0 if none do.
  int LeadingRank(Value value) const {
    const Expr rows = outer_ * positions_;
    Expr product = 1;
    for (int i = 0; i < value.rank(); ++i) {
      product = product * value.dim(i);
      if (product == rows) return i + 1;
    }
    return 0;
  }

  Dims NarrowDims(Value value) const {
    const int leading = LeadingRank(value);
    Dims dims = value.dims();
    const bool is_merged = dims[leading - 1] != positions_;
    std::fill(dims.begin() + (is_merged ? 0 : leading - 1), dims.begin() + leading, 1);
    if (is_merged) dims[0] = outer_;
    return dims;
  }

  Value Narrow(Value value) const {
    const Dims inner = Part(value.dims(), LeadingRank(value), value.rank());
    const Dims outer = value.dim(0) == outer_ || outer_ != 1 ? Dims{outer_} : Dims{};
    const Value apart = View(value, Joined({outer, {positions_}, inner}));
    const int64_t axis = std::ssize(outer);
    return View(index_ ? Emit(aten::kIndexSelect, {.self = apart, .dim = axis, .index = index_},
                              {value.dtype(), Joined({outer, {1}, inner})})
                       : Slice(apart, axis, position_, position_ + 1),
                NarrowDims(value));
  }

 private:
  Expr outer_;
  Expr positions_;
  Expr position_;
  Value index_;
};

// If the node takes one position of its first argument.
std::optional<Cut> CutOf(const Node& node) {
  if (const auto select = Match(node, aten::kIndexSelect)) {
    if (select->index.element_count() != 1 || select->self.rank() == 0) return std::nullopt;
    return Cut(select->self, select->self.Axis(Fixed(select->dim)), 0, select->index);
  }
  const auto slice = Match(node, aten::kSliceCopy);
  if (!slice || slice->step != 1) return std::nullopt;
  const int axis = slice->self.Axis(Fixed(slice->dim));
  const Expr position = slice->start.value_or(0);
  if (node.outputs[0].dim(axis) != 1 || slice->end != position + 1 ||
      !ProvablyLessEqual(position + 1, slice->self.dim(axis)) ||
      (position != slice->self.dim(axis) - 1 && !ProvablyLessEqual(0, position)))
    return std::nullopt;
  return Cut(slice->self, axis, position);
}

using Places = std::optional<std::vector<size_t>>;

Places ElementwiseOperands(const Node& node, int leading) {
  const Value result = node.outputs[0];
  std::vector<size_t> places;
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    const Value operand = node.input(i);
    if (!operand) continue;
    const Dims dims = Joined({Dims(result.rank() - operand.rank(), 1), operand.dims()});
    if (Part(dims, 0, leading) == Dims(leading, 1)) continue;
    if (Part(dims, 0, leading) != Part(result.dims(), 0, leading) ||
        operand.rank() != result.rank())
      return std::nullopt;
    places.push_back(i);
  }
  return places;
}

// The arguments that have positions, if the node treats each alone.
Places OperandsWithPositions(const Node& node, const Cut& cut) {
  if (node.kernel == nullptr || node.outputs.size() != 1) return std::nullopt;
  const Value result = node.outputs[0];
  const int leading = cut.LeadingRank(result);
  const int inner_rank = result.rank() - leading;
  const std::vector<size_t> first{0};
  if (node.Has(ops::Trait::kElementwise)) return ElementwiseOperands(node, leading);
  if (const auto view = Match(node, aten::kViewCopy)) {
    const bool keeps_rows =
        cut.LeadingRank(view->self) > 0 && view->self.element_count() == result.element_count();
    return keeps_rows ? Places(first) : std::nullopt;
  }
  if (inner_rank == 0) return std::nullopt;
  if (node.Is(native::kLayerNorm)) return first;
  if (const auto linear = Match(node, native::kLinear))
    return linear->residual ? std::vector{size_t{0}, native::kLinear.PositionOf("residual")}
                            : first;
  if (const auto slice = Match(node, aten::kSliceCopy))
    return slice->self.Axis(Fixed(slice->dim)) >= leading ? Places(first) : std::nullopt;
  // The last dimension of a grid is its pair.
  if (node.Is(native::kChooseGrid)) return first;
  if (node.Is(native::kQuantize) || node.Is(native::kDequantize)) {
    const int grid_rank = node.input(1).rank() - 1;
    if (grid_rank == 0) return first;
    if (grid_rank >= leading) return std::vector<size_t>{0, 1};
  }
  return std::nullopt;
}

Value Hoist(const Node& root) {
  const std::optional<Cut> found = CutOf(root);
  if (!found || found->positions() == 1 || root.input(0).element_count() == 0) return {};
  const Cut& cut = *found;
  const Value whole = root.input(0);

  // Each node comes after all that read its result.
  std::vector<std::pair<const Node*, std::vector<size_t>>> moved;
  std::unordered_map<int64_t, int> narrow_uses;
  const auto use = [&](Value value) {
    if (++narrow_uses[value->id] != value->uses || value->producer == nullptr) return;
    if (Places places = OperandsWithPositions(*value->producer, cut))
      moved.emplace_back(value->producer, std::move(*places));
  };
  use(whole);
  bool saves_a_product = false;
  for (size_t i = 0; i < moved.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    const auto [node, places] = moved[i];
    saves_a_product |= node->Is(native::kLinear);
    for (const size_t place : places) use(node->input(place));
  }
  if (!saves_a_product) return {};

  Graph& graph = whole.graph();
  std::unordered_map<int64_t, Value> narrowed;
  std::ranges::reverse(moved);
  for (const auto& [node, places] : moved) {
    graph.origin = node->origin;
    Arguments arguments = node->arguments;
    for (const size_t place : places) {
      Value& operand = narrowed[node->input(place)->id];
      if (!operand) operand = cut.Narrow(node->input(place));
      arguments[place] = operand;
    }
    const Value result = node->outputs[0];
    const Dims dims = cut.NarrowDims(result);
    narrowed[result->id] = node->Is(aten::kViewCopy)
                               ? View(arguments[0].tensor(), dims)
                               : EmitList(*node->kernel, arguments, {result.dtype(), dims});
  }
  return View(narrowed[whole->id], root.outputs[0].dims());
}

}  // namespace

void HoistSlices(Graph& graph) {
  if (graph.MayCall({aten::kSliceCopy, aten::kIndexSelect}) && graph.MayCall({native::kLinear}))
    Rewrite(graph, Hoist);
}

}  // namespace pteron::converter
