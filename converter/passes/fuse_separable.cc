// Joins [pointwise ->] depthwise [-> pointwise] in two steps: the depthwise convolution takes in
// the one before it, and the one after it then takes in either form. A max pool can take that
// last place. It also joins a first layer, whose result is large beside its work.
#include "converter/graph/emit.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"
#include "kernels/core/fusion_limits.h"
#include "kernels/core/packing.h"
#include "kernels/simd/depthwise_line.h"

namespace pteron::converter {
namespace {

using Dense = Matched<native::Convolution>;
using Depthwise = Matched<native::DepthwiseConvolution>;
using Separable = Args<native::SeparableConvolution>;

// Each thread expands the lines at the edge of its part again, which a low image does not repay.
constexpr int64_t kFewestLines = 14;

bool IsWorthFusing(const Depthwise& depthwise) {
  const Value result = depthwise.node->outputs[0];
  const std::optional<Ints> kernel = AsInts(depthwise.kernel);
  const std::optional<Ints> strides = AsInts(depthwise.strides);
  if (result.rank() != 4 || depthwise.residual || !kernel || !strides ||
      !AllAre(depthwise.dilations, 1) ||
      !kernels::simd::DepthwiseLineFits((*kernel)[0], (*kernel)[1], (*strides)[1]))
    return false;
  if (result.dim(2).range().max < kernels::simd::DepthwiseLine::kFewestPixels) return false;
  return result.dim(1).is_constant()
             ? result.dim(1).offset() >= kFewestLines
             : result.dim(3).range().max <= kernels::kMostChannelsOfEarlyLayer;
}

Separable FilterAlone(const Depthwise& depthwise) {
  return {.input = depthwise.input,
          .filter_weights = depthwise.weights,
          .filter_bias = depthwise.bias,
          .filter_activation = depthwise.activation,
          .kernel = depthwise.kernel,
          .strides = depthwise.strides,
          .pads = depthwise.pads,
          .dilations = depthwise.dilations};
}

Value WithExpansion(const Depthwise& depthwise) {
  const auto before = MadeOnlyFor(depthwise.input, native::kConvolution);
  if (!before || !IsPointwise(*before) || before->residual || !IsWorthFusing(depthwise)) return {};
  Separable fused = FilterAlone(depthwise);
  fused.input = before->input;
  fused.expand_weights = before->weights;
  fused.expand_bias = before->bias;
  fused.expand_activation = before->activation;
  return Emit(native::kSeparableConvolution, fused, depthwise.node->outputs[0]->type);
}

Value WithProjection(Separable fused, const Dense& pointwise) {
  fused.project_weights = pointwise.weights;
  fused.project_bias = pointwise.bias;
  fused.project_activation = pointwise.activation;
  fused.residual = pointwise.residual;
  return Emit(native::kSeparableConvolution, fused, pointwise.node->outputs[0]->type);
}

Value WithPool(const Separable& fused, const Matched<native::Pool>& pool) {
  return Emit(native::kPooledDepthwise,
              {.input = fused.input,
               .expand_weights = fused.expand_weights,
               .expand_bias = fused.expand_bias,
               .expand_activation = fused.expand_activation,
               .filter_weights = fused.filter_weights,
               .filter_bias = fused.filter_bias,
               .filter_activation = fused.filter_activation,
               .kernel = fused.kernel,
               .strides = fused.strides,
               .pads = fused.pads,
               .dilations = fused.dilations,
               .pool = pool.kernel},
              pool.node->outputs[0]->type);
}

bool TakesBlocks(const Args<native::Pool>& pool) {
  const std::optional<Ints> kernel = AsInts(pool.kernel);
  const std::optional<Ints> strides = AsInts(pool.strides);
  return kernel && strides && kernels::PoolsBlocks(*kernel, *strides) && AllAre(pool.pads, 0) &&
         AllAre(pool.dilations, 1) && !pool.ceil_mode;
}

Value AfterFirstLayer(const Matched<native::Pool>& pool) {
  const auto dense = MadeOnlyFor(pool.input, native::kConvolution);
  if (!dense || dense->transposed || dense->residual || dense->weights.dim(0) != 1) return {};
  const std::optional<Ints> kernel = AsInts(dense->kernel);
  if (!kernel || !kernels::IsFirstLayer(dense->input.dim(-1).range().max, *kernel) ||
      !dense->weights.is_constant() ||
      kernels::GoesByDots(Fixed(dense->weights.dim(1)), 1, Fixed(dense->weights.dim(2))))
    return {};
  return Emit(native::kPooledConvolution,
              {.input = dense->input,
               .weights = dense->weights,
               .bias = dense->bias,
               .activation = dense->activation,
               .kernel = dense->kernel,
               .strides = dense->strides,
               .pads = dense->pads,
               .dilations = dense->dilations,
               .pool = pool.kernel},
              pool.node->outputs[0]->type);
}

// The stages that make `value` for one user, if they end in a filter.
std::optional<Separable> FilterThatMakes(Value value) {
  if (const auto fused = MadeOnlyFor(value, native::kSeparableConvolution))
    return fused->project_weights ? std::nullopt : std::optional<Separable>(*fused);
  const auto depthwise = MadeOnlyFor(value, native::kDepthwiseConvolution);
  if (!depthwise || !IsWorthFusing(*depthwise)) return std::nullopt;
  return FilterAlone(*depthwise);
}

Value FuseAroundDepthwise(const Node& node) {
  if (const auto depthwise = Match(node, native::kDepthwiseConvolution))
    return WithExpansion(*depthwise);
  if (const auto pool = Match(node, native::kMaxPool); pool && TakesBlocks(*pool)) {
    const std::optional<Separable> stages = FilterThatMakes(pool->input);
    return stages ? WithPool(*stages, *pool) : AfterFirstLayer(*pool);
  }
  const auto after = Match(node, native::kConvolution);
  if (!after || !IsPointwise(*after)) return {};
  const std::optional<Separable> stages = FilterThatMakes(after->input);
  return stages ? WithProjection(*stages, *after) : Value();
}

}  // namespace

void FuseSeparableConvolutions(Graph& graph) {
  if (!graph.MayCall(
          {native::kDepthwiseConvolution, native::kSeparableConvolution, native::kMaxPool}))
    return;
  Rewrite(graph, FuseAroundDepthwise);
}

}  // namespace pteron::converter
