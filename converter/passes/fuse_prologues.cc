// A scale and a shift that follow an activation cannot move into the layer before them. They move
// into the weights and the bias of the convolution after them, unless that pads what was shifted.
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/channel_scaling.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

Value WithScalingOfInput(const Node& node) {
  auto dense = Match(node, native::kConvolution);
  if (!dense || dense->transposed || dense->weights.dim(0) != 1 || !HasOwnFloatWeights(*dense))
    return {};
  const auto [source, scale, shift] = ScalingOf(dense->input);
  // A layer's result is rounded already. An exact input could lose the digits that a shift bares.
  const auto pool = MadeBy(source, native::kMaxPool);
  const Value unpooled = pool ? pool->input : source;
  const bool follows_layer =
      MadeBy(unpooled, native::kConvolution) || MadeBy(unpooled, native::kDepthwiseConvolution);
  if (source == dense->input || !follows_layer || (shift && !AllAre(dense->pads, 0))) return {};
  const Expr depth = dense->weights.dim(2);
  const auto for_each_tap = [&](Value vector) {
    return View(Expand(WithRank(vector, 2), {shape::ProductOf(dense->kernel), vector.dim(0)}),
                {depth});
  };
  if (shift) {
    dense->bias = Linear(for_each_tap(shift), Squeeze(dense->weights, {0}), dense->bias);
  }
  if (scale) dense->weights = dense->weights * for_each_tap(scale);
  dense->input = source;
  return Reissue(*dense);
}

}  // namespace

void FusePrologues(Graph& graph) {
  if (graph.MayCall({native::kConvolution}) && !graph.swappable_weights)
    Rewrite(graph, WithScalingOfInput);
}

}  // namespace pteron::converter
