// Group and instance norms come as a layer norm of a channels-first view, which no permutation can
// sink past. This gives them an operator of their own, and sinks the permutations on:
//
//   layer_norm(view(permute(x)))   becomes   view(permute(group_norm(x)))
//
// The scales, shifts and activation that follow then move into that operator.
#include "converter/graph/index_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/channel_scaling.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"
#include "converter/passes/sink_permutations.h"

namespace pteron::converter {
namespace {

constexpr int64_t kFewestNormalizedChannels = 8;

Value BeforeView(Value value) {
  const auto view = MadeBy(value, aten::kViewCopy);
  return view ? view->self : value;
}

// The channels-last image of which `value` is [batch, groups of channels, ...].
Value ImageBehind(Value value) {
  const auto permutation = MadeBy(BeforeView(value), aten::kPermuteCopy);
  if (!permutation || value.rank() < 3 || permutation->self.rank() < 3) return {};
  const Value image = permutation->self;
  Ints order = Iota(0, image.rank() - 1);
  order.insert(order.begin() + 1, image.rank() - 1);
  const Expr channels = image.dim(-1);
  const Expr groups = value.dim(1);
  const bool fits = OrderOf(*permutation) == order && value.dim(0) == image.dim(0) &&
                    channels.is_constant() && groups.is_constant() && groups != 0 &&
                    Fixed(channels) % Fixed(groups) == 0;
  return fits ? image : Value();
}

Value Arranged(Value image, Value like) { return View(MoveAxis(image, -1, 1), like.dims()); }

Value AsGroupNorm(const Args<native::LayerNorm>& norm) {
  if (norm.weight || norm.bias || !norm.centre || norm.input.rank() != 3 ||
      norm.input.dtype() != DType::kFloat32)
    return {};
  const Value image = ImageBehind(norm.input);
  if (!image || Fixed(image.dim(-1)) < kFewestNormalizedChannels) return {};
  return Arranged(
      Emit(native::kGroupNorm,
           {.input = image, .groups = norm.input.dim(1), .epsilon = norm.epsilon}, image->type),
      norm.input);
}

// The norm that makes `value` and nothing else, if it has no activation yet.
std::optional<Matched<native::GroupNorm>> OpenNorm(Value value) {
  const Value image = ImageBehind(value);
  if (!image || value->uses > 1) return std::nullopt;
  const auto norm = MadeBy(BeforeView(image), native::kGroupNorm);
  return norm && norm->input.dim(-1) == image.dim(-1) && norm->input.dim(0) == image.dim(0) &&
                 norm->activation.kind == Activation::Kind::kNone
             ? norm
             : std::nullopt;
}

// `value` again, from its norm with other arguments.
Value Renormalized(Value value, const Matched<native::GroupNorm>& changed) {
  return Arranged(View(Reissue(changed), ImageBehind(value).dims()), value);
}

// For a sum or a product with a constant that has an element for each group of `value`.
Value AbsorbVector(const Node& node, Value value, Value constant) {
  auto norm = OpenNorm(value);
  if (!norm || !constant.is_constant() || value.dims() != node.outputs[0].dims()) return {};
  const Expr size = WithRank(constant, value.rank()).dim(1);
  if (constant.element_count() != size || !IsTame(constant)) return {};
  const Value vector = RepeatEach(View(constant, {size}), 0, FloorDiv(norm->input.dim(-1), size));
  if (node.Is(aten::kAdd)) {
    norm->bias = norm->bias ? norm->bias + vector : vector;
  } else {
    norm->weight = norm->weight ? norm->weight * vector : vector;
    if (norm->bias) norm->bias = norm->bias * vector;
  }
  return Renormalized(value, *norm);
}

Value FuseNorm(const Node& node) {
  if (const auto norm = Match(node, native::kLayerNorm)) return AsGroupNorm(*norm);
  if (const auto view = Match(node, aten::kViewCopy); view && OpenNorm(view->self)) {
    return SinkPastView(*MadeBy(BeforeView(view->self), aten::kPermuteCopy),
                        node.outputs[0].dims());
  }
  if (const auto activate = Match(node, native::kActivate)) {
    auto norm = OpenNorm(activate->input);
    if (!norm) return {};
    norm->activation = activate->activation;
    return Renormalized(activate->input, *norm);
  }
  if ((!node.Is(aten::kAdd) && !node.Is(aten::kMul)) || !IsPlainArithmetic(node)) return {};
  const int side = node.input(0).is_constant() ? 1 : 0;
  return AbsorbVector(node, node.input(side), node.input(1 - side));
}

}  // namespace

void NormalizeChannelsLast(Graph& graph) {
  if (!graph.MayCall({native::kLayerNorm}) || !graph.MayCall({native::kConvolution}) ||
      graph.swappable_weights)
    return;
  bool has_fused = false;
  Rewrite(graph, [&](const Node& node) {
    const Value fused = FuseNorm(node);
    has_fused |= static_cast<bool>(fused);
    return fused || !has_fused ? fused : SinkPast(node);
  });
}

}  // namespace pteron::converter
