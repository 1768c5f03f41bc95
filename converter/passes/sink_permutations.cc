#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

constexpr std::string_view kPermute = "aten::permute_copy.out";

// The kernels whose argument 1 is an axis or a list of axes of argument 0, and that keep the rank.
constexpr std::string_view kAxisKernels[] = {"aten::slice_copy.Tensor_out",
                                             "aten::flip.out",
                                             "aten::index_select.out",
                                             "aten::sum.IntList_out",
                                             "aten::mean.out",
                                             "aten::amax.out",
                                             "aten::amin.out",
                                             "aten::cat.out",
                                             "pteron::resize"};

// `node`, with `arguments` that are for the layout before `dims`, and then that permutation.
Value Sunk(const Node& node, Arguments arguments, const Ints& dims) {
  const Value result = node.outputs[0];
  Dims sizes(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) sizes[dims[i]] = result.dims()[i];
  return Permute(Emit(node.kernel->name, std::move(arguments), {result.dtype(), sizes}), dims);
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
    const Node* permutation = MadeBy(operand, kPermute);
    if (permutation != nullptr && !dims) dims = DimsOf(*permutation);
    if (permutation == nullptr) --balance;
    if (permutation != nullptr && DimsOf(*permutation) == dims) ++balance;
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

Value SinkPastAxisKernel(const Node& node) {
  const std::optional<Ints> dims = ChooseDims(node.arguments[0].tensors, node.outputs[0], false);
  if (!dims) return {};
  Arguments arguments = node.arguments;
  for (Value& tensor : arguments[0].tensors) tensor = Unpermuted(tensor, *dims);
  if (node.Is("aten::constant_pad_nd.out")) {
    const size_t last = dims->size() - 1;
    for (size_t i = 0; i < 2 * dims->size(); ++i) {
      arguments[1].integers[2 * (last - (*dims)[last - i / 2]) + i % 2] =
          node.arguments[1].integers[i];
    }
  } else {
    for (Expr& axis : arguments[1].integers) axis = (*dims)[axis.offset()];
  }
  return Sunk(node, arguments, *dims);
}

// A reshape can go first if each group of axes that it merges or splits is also a run in the
// source.
Value SinkPastView(const Node& view, const Node& permutation) {
  struct Group {
    int64_t source_axis;
    Ints result_axes;
  };
  const Value source = permutation.input(0);
  const Dims& target = view.outputs[0].dims();
  Ints order = DimsOf(permutation);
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

Value Sink(const Node& node) {
  if (node.Has(kernels::Trait::kElementwise)) return SinkPastElementwise(node);
  if (std::ranges::count(kAxisKernels, node.kernel->name) == 1 ||
      node.Is("aten::constant_pad_nd.out")) {
    return SinkPastAxisKernel(node);
  }
  const Node* permutation = MadeBy(node.input(0), kPermute);
  if (permutation == nullptr) return {};
  if (node.Is(kPermute)) return Permute(node.input(0), DimsOf(node));
  if (node.Has(kernels::Trait::kView)) return SinkPastView(node, *permutation);
  // Softmax is fastest along the last axis.
  const bool becomes_last =
      node.Is("aten::_softmax.out") &&
      DimsOf(*permutation)[node.arguments[1].integer()] == node.input(0).rank() - 1;
  return becomes_last ? SinkPastAxisKernel(node) : Value();
}

}  // namespace

void SinkPermutations(Graph& graph) { Rewrite(graph, Sink); }

}  // namespace pteron::converter
