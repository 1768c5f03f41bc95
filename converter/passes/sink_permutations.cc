// op(permute(x)) becomes permute(op'(x)), where op' has its axes and other operands moved back.
// A permutation that so reaches another merges with it, and two that undo each other vanish:
//
//   convolution -> to channels first -> relu -> to channels last -> convolution
//   convolution -> relu -> convolution
#include "converter/passes/sink_permutations.h"

#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"
#include "ops/transformer.h"

namespace pteron::converter {
namespace {

// An operator that keeps the rank of its first argument, and the parameter that has axes of that.
struct AxisOperator {
  consteval AxisOperator(const ops::Definition& definition, std::string_view parameter)
      : op(&definition), axes(definition.PositionOf(parameter)) {}

  const ops::Definition* op;
  size_t axes;
};

constexpr AxisOperator kAxisOperators[] = {
    {aten::kSliceCopy, "dim"}, {aten::kFlip, "dims"}, {aten::kIndexSelect, "dim"},
    {aten::kSum, "dim"},       {aten::kMean, "dim"},  {aten::kAmax, "dim"},
    {aten::kAmin, "dim"},      {aten::kCat, "dim"},   {aten::kConstantPadNd, "pad"},
    {native::kResize, "dim"},
};

// `node`, with `arguments` that are for the layout before `dims`, and then that permutation.
Value Sunk(const Node& node, Arguments arguments, const Ints& dims) {
  const Value result = node.outputs[0];
  Dims sizes(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) sizes[dims[i]] = result.dims()[i];
  return Permute(EmitList(*node.kernel, std::move(arguments), {result.dtype(), sizes}), dims);
}

// The permutation to sink past a node of several operands: that of a largest one, provided that
// undoing it for the others does not add work.
std::optional<Ints> ChooseDims(const Values& operands, Value result, bool broadcasts) {
  const auto is_large = [&](Value operand) {
    return !operand.is_constant() && operand.rank() == result.rank() &&
           (!broadcasts ||
            std::ranges::count(operand.dims(), 1) == std::ranges::count(result.dims(), 1));
  };
  std::optional<Ints> dims;
  int balance = 0;
  for (const Value& operand : operands) {
    if (!is_large(operand)) continue;
    const auto permutation = MadeBy(operand, aten::kPermuteCopy);
    if (permutation && !dims) dims = OrderOf(*permutation);
    if (!permutation) --balance;
    if (permutation && OrderOf(*permutation) == dims) ++balance;
  }
  return balance > 0 ? dims : std::nullopt;
}

Value Unpermuted(Value operand, const Ints& dims) {
  if (operand.element_count() == 1 && operand.rank() < std::ssize(dims)) return operand;
  return Permute(WithRank(operand, static_cast<int>(dims.size())), InversePermutation(dims));
}

Value SinkPastElementwise(const Node& node) {
  Values operands;
  for (const Argument& argument : node.arguments) {
    if (argument.tensor()) operands.push_back(argument.tensor());
  }
  const std::optional<Ints> dims = ChooseDims(operands, node.outputs[0], true);
  if (!dims) return {};
  Arguments arguments = node.arguments;
  for (Argument& argument : arguments) {
    if (argument.tensor()) argument = Unpermuted(argument.tensor(), *dims);
  }
  return Sunk(node, arguments, *dims);
}

Value SinkPastAxes(const Node& node, size_t axes) {
  const std::optional<Ints> dims = ChooseDims(node.arguments[0].tensors, node.outputs[0], false);
  if (!dims) return {};
  Arguments arguments = node.arguments;
  for (Value& tensor : arguments[0].tensors) tensor = Unpermuted(tensor, *dims);
  if (node.Is(aten::kConstantPadNd)) {
    // The list runs from the last axis back, and may stop short of the first.
    Dims pads = node.arguments[axes].integers;
    pads.resize(2 * dims->size(), 0);
    arguments[axes] = pads;
    const size_t last = dims->size() - 1;
    for (size_t i = 0; i < 2 * dims->size(); ++i) {
      arguments[axes].integers[2 * (last - (*dims)[last - i / 2]) + i % 2] = pads[i];
    }
  } else {
    for (Expr& axis : arguments[axes].integers) axis = (*dims)[node.outputs[0].Axis(Fixed(axis))];
  }
  return Sunk(node, arguments, *dims);
}

// The first `count` axes are those of a grid, which must stay where they are.
bool KeepsLeadingAxes(const Ints& order, int64_t count) {
  return std::ranges::equal(std::span(order).first(count), Iota(0, count));
}

// For the operators that treat each element alike within the blocks of a grid.
Value SinkPastGrid(const Node& node, const Args<aten::PermuteCopy>& permutation) {
  const Ints order = OrderOf(permutation);
  Arguments arguments = node.arguments;
  arguments[0] = permutation.self;
  if (node.Is(native::kChooseGrid)) {
    return KeepsLeadingAxes(order, node.outputs[0].rank() - 1) ? ReissueList(node, arguments)
                                                               : Value();
  }
  // A table is a vector, as a grid for the whole tensor is.
  return KeepsLeadingAxes(order, node.input(1).rank() - 1) ? Sunk(node, arguments, order) : Value();
}

Value SinkPastRotary(Matched<native::Rotary> rotary, const Args<aten::PermuteCopy>& permutation) {
  const Ints order = OrderOf(permutation);
  if (order.back() != rotary.input.rank() - 1) return {};
  for (Value* operand : {&rotary.input, &rotary.cos, &rotary.sin})
    *operand = Unpermuted(*operand, order);
  return Sunk(*rotary.node, ListOf(rotary), order);
}

// A shuffle of channels splits them in two axes, swaps those, and joins them again. If they were
// last before, they are shuffled there, and the rest of the permutation goes on.
Value SinkPastShuffle(const Args<aten::PermuteCopy>& permutation, const Dims& target) {
  const Value source = permutation.self;
  const int64_t last = source.rank() - 1;
  constexpr int64_t kFewestChannelsOfGroup = 16;  // to fill a vector
  if (last < 3 || std::ssize(target) != last ||
      source.dim(last).range().min < kFewestChannelsOfGroup)
    return {};
  Ints shuffled_first = {0, last, last - 1};
  std::ranges::copy(Iota(1, last - 1), std::back_inserter(shuffled_first));
  const Expr channels = source.dim(last) * source.dim(last - 1);
  const Dims pixels = Part(source.dims(), 1, last - 1);
  if (OrderOf(permutation) != shuffled_first ||
      target != Joined({{source.dim(0), channels}, pixels}))
    return {};
  return MoveAxis(View(Transpose(source), Joined({{source.dim(0)}, pixels, {channels}})), -1, 1);
}

}  // namespace

Value SinkPast(const Node& node) {
  if (node.Has(kernels::Trait::kElementwise)) return SinkPastElementwise(node);
  for (const AxisOperator& each : kAxisOperators) {
    if (node.Is(*each.op)) return SinkPastAxes(node, each.axes);
  }
  const auto permutation = MadeBy(node.input(0), aten::kPermuteCopy);
  if (!permutation) return {};
  if (const auto second = Match(node, aten::kPermuteCopy))
    return Permute(second->self, Fixed(second->dims));
  if (node.Has(kernels::Trait::kView)) {
    const Value sunk = SinkPastView(*permutation, node.outputs[0].dims());
    return sunk ? sunk : SinkPastShuffle(*permutation, node.outputs[0].dims());
  }
  if (node.Is(native::kQuantize) || node.Is(native::kDequantize) || node.Is(native::kChooseGrid) ||
      node.Is(native::kLookup))
    return SinkPastGrid(node, *permutation);
  if (const auto rotary = Match(node, native::kRotary))
    return SinkPastRotary(*rotary, *permutation);
  // Softmax is fastest along the last axis.
  const auto softmax = Match(node, aten::kSoftmax);
  const bool becomes_last =
      softmax &&
      OrderOf(*permutation)[softmax->self.Axis(Fixed(softmax->dim))] == softmax->self.rank() - 1;
  return becomes_last ? SinkPastAxes(node, aten::kSoftmax.PositionOf("dim")) : Value();
}

Value SinkPastView(const Args<aten::PermuteCopy>& permutation, const Dims& target) {
  struct Group {
    int64_t source_axis;
    Ints result_axes;
  };
  const Value source = permutation.self;
  Ints order = OrderOf(permutation);
  std::erase_if(order, [&](int64_t axis) { return source.dim(axis) == 1; });
  std::vector<Group> groups = {{-1, {}}};
  size_t from = 0;
  for (size_t to = 0; to < target.size();) {
    if (target[to] == 1) {
      groups.back().result_axes.push_back(static_cast<int64_t>(to++));
      continue;
    }
    // The shortest runs on both sides that have the same size.
    bool found = false;
    for (size_t end = from; !found && end < order.size(); ++end) {
      const Expr size = shape::ProductOf(Part(source.dims(), order[from], order[end] + 1));
      for (size_t stop = to + 1; !found && stop <= target.size(); ++stop) {
        found = shape::ProductOf(std::span(target).subspan(to, stop - to)) == size;
        if (!found) continue;
        groups.push_back({order[from], Iota(static_cast<int64_t>(to), static_cast<int64_t>(stop))});
        from = end + 1;
        to = stop;
      }
      const bool continues =
          end + 1 < order.size() && order[end + 1] > order[end] &&
          shape::ProductOf(Part(source.dims(), order[end] + 1, order[end + 1])) == 1;
      if (!continues) break;
    }
    if (!found) return {};
  }
  if (from != order.size()) return {};
  std::ranges::sort(groups, {}, &Group::source_axis);
  Ints inverse;
  Dims sizes;
  for (const Group& group : groups) {
    for (const int64_t axis : group.result_axes) {
      inverse.push_back(axis);
      sizes.push_back(target[axis]);
    }
  }
  return Permute(View(source, sizes), InversePermutation(inverse));
}

void SinkPermutations(Graph& graph) {
  if (!graph.MayCall({aten::kPermuteCopy})) return;
  Rewrite(graph, SinkPast);
}

}  // namespace pteron::converter
