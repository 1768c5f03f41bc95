// Networks such as RepVGG are trained with parallel branches, and often exported so. A sum of
// convolutions of one image is one convolution, if the largest window covers the others. The image
// itself, scaled and shifted or not, counts as a convolution with one tap.
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/channel_scaling.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

template <typename S>
constexpr bool kIsDepthwise = std::is_same_v<S, native::DepthwiseConvolution>;

template <typename S>
bool IsFoldable(const Args<S>& call) {
  if constexpr (!kIsDepthwise<S>) {
    if (call.transposed) return false;
  }
  return HasOwnFloatWeights(call) &&
         AsInts(Joined({call.kernel, call.strides, call.pads, call.dilations}));
}

// `whole`, with `part` added to its box from `start` on. No step is larger than `whole`, so each
// folds.
Value WithPartAdded(Value whole, Value part, const Ints& start, int axis = 0) {
  if (axis == whole.rank()) return whole + part;
  const Expr end = part.dim(axis) + start[axis];
  Values pieces = {WithPartAdded(Slice(whole, axis, start[axis], end), part, start, axis + 1)};
  if (start[axis] > 0) pieces.insert(pieces.begin(), Slice(whole, axis, 0, start[axis]));
  if (end != whole.dim(axis)) pieces.push_back(Slice(whole, axis, end, whole.dim(axis)));
  return Concat(pieces, axis);
}

// The weights of both, if the window of `large` has all the taps of `small`.
template <typename S>
Value SummedWeights(const Args<S>& small, const Args<S>& large) {
  const Dims& dims = small.weights.dims();
  const Dims outer = kIsDepthwise<S> ? Dims() : Part(dims, 0, 2);
  if (small.strides != large.strides || (!kIsDepthwise<S> && dims[0] != large.weights.dim(0)))
    return {};
  Ints start(outer.size(), 0);
  for (size_t i = 0; i < small.kernel.size(); ++i) {
    const int64_t dilation = Fixed(large.dilations[i]);
    const int64_t offset = Fixed(large.pads[i] - small.pads[i]);
    if (offset < 0 || offset % dilation != 0 ||
        offset / dilation > Fixed(large.kernel[i] - small.kernel[i]) ||
        (small.kernel[i] != 1 && small.dilations[i] != dilation))
      return {};
    start.push_back(offset / dilation);
  }
  start.push_back(0);
  const Expr inner = FloorDiv(small.weights.element_count(),
                              shape::ProductOf(outer) * shape::ProductOf(small.kernel));
  const auto by_taps = [&](const Args<S>& call) {
    return View(call.weights, Joined({outer, call.kernel, {inner}}));
  };
  return View(WithPartAdded(by_taps(large), by_taps(small), start), large.weights.dims());
}

// `value` as a convolution with one tap, if it is the input of `like` times and plus a vector.
template <typename S>
std::optional<Args<S>> AsScaling(Value value, const Args<S>& like) {
  const auto [source, scale, shift] = ScalingOf(value);
  // A dense convolution adds a tensor at no cost.
  if (source != like.input || (!kIsDepthwise<S> && !scale && !shift)) return std::nullopt;
  const Expr channels = value.dim(-1);
  Value weights = scale ? scale : Expand(ScalarLike(value, 1), {channels});
  if constexpr (kIsDepthwise<S>) {
    weights = View(weights, {1, channels});
  } else {
    const Expr size = like.weights.dim(1);
    const Value index = Arange(value.graph(), size);
    weights = Where(Equal(View(index, {size, 1}), index),
                    View(weights, {like.weights.dim(0), size, 1}), ScalarLike(value, 0));
  }
  if (!weights.is_constant()) return std::nullopt;  // too large to be folded
  const Dims ones(like.kernel.size(), 1);
  return Args<S>{.input = source,
                 .weights = weights,
                 .bias = shift,
                 .kernel = ones,
                 .strides = ones,
                 .pads = Dims(2 * ones.size(), 0),
                 .dilations = ones};
}

// Moves the residual of `sum` into its weights, if it is a branch.
template <typename S>
bool TakeResidual(Args<S>& sum, const ops::Operator<S>& op) {
  std::optional<Args<S>> branch = AsScaling<S>(sum.residual, sum);
  if (const auto call = branch ? std::nullopt : MadeOnlyFor(sum.residual, op)) {
    if (call->input == sum.input && call->activation.kind == Activation::Kind::kNone &&
        IsFoldable<S>(*call))
      branch = *call;
  }
  if (!branch) return false;
  const bool is_larger =
      Fixed(shape::ProductOf(branch->kernel)) > Fixed(shape::ProductOf(sum.kernel));
  Args<S> large = is_larger ? *branch : sum;
  const Args<S>& small = is_larger ? sum : *branch;
  large.weights = SummedWeights<S>(small, large);
  if (!large.weights) return false;
  if (small.bias) large.bias = large.bias ? large.bias + small.bias : small.bias;
  large.residual = branch->residual;
  large.activation = sum.activation;
  sum = large;
  return true;
}

template <typename S>
Value WithBranchesFolded(Args<S> sum, const ops::Operator<S>& op, const Type& result) {
  if (!sum.residual || !IsFoldable<S>(sum) || !TakeResidual(sum, op)) return {};
  while (sum.residual && TakeResidual(sum, op)) continue;
  return Emit(op, sum, result);
}

// A convolution has one residual, so a third branch comes as a sum, and then the activation.
template <typename S>
Value Fold(const Node& node, const ops::Operator<S>& op) {
  const Type& result = node.outputs[0]->type;
  if (const auto call = Match(node, op)) return WithBranchesFolded<S>(*call, op, result);
  const auto open = [&](Value value) {
    const auto call = MadeOnlyFor(value, op);
    return call && call->activation.kind == Activation::Kind::kNone ? call : std::nullopt;
  };
  if (const auto activate = Match(node, native::kActivate)) {
    auto call = open(activate->input);
    if (!call) return {};
    call->activation = activate->activation;
    return Reissue(*call);
  }
  if (!node.Is(aten::kAdd) || !IsPlainArithmetic(node) ||
      node.input(0).dims() != node.input(1).dims())
    return {};
  for (const int side : {0, 1}) {
    auto call = open(node.input(side));
    if (!call || call->residual) continue;
    call->residual = node.input(1 - side);
    if (const Value folded = WithBranchesFolded<S>(*call, op, result)) return folded;
  }
  return {};
}

}  // namespace

void FoldBranches(Graph& graph) {
  if (!graph.MayCall({native::kConvolution, native::kDepthwiseConvolution}) ||
      graph.swappable_weights)
    return;
  Rewrite(graph, [](const Node& node) {
    const Value dense = Fold(node, native::kConvolution);
    return dense ? dense : Fold(node, native::kDepthwiseConvolution);
  });
}

}  // namespace pteron::converter
