// A convolution whose groups each have one input is a depthwise one of repeated channels. With
// a few inputs, it is a sum of those.
#include "converter/passes/filter_narrow_groups.h"

#include "converter/graph/index_ops.h"
#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

using DenseArgs = Args<native::Convolution>;

// Beyond these, products that leave lanes idle are faster than copying the channels.
constexpr int64_t kWidestNarrowGroup = 4;
constexpr int64_t kMostCopiedPerResult = 8;
// Quantised weights go this way as float32, so they must be few.
constexpr int64_t kMostWidenedWeights = 1 << 14;

// Of one group.
int64_t InputsOf(const DenseArgs& dense) {
  return Fixed(FloorDiv(dense.weights.dim(2), shape::ProductOf(dense.kernel)));
}

Value AsDepthwise(const DenseArgs& dense, const Type& result) {
  const Expr channels = result.dims.back();
  const int64_t inputs = InputsOf(dense);
  const Value weights = View(dense.weights, {channels, shape::ProductOf(dense.kernel), inputs});
  Value sum = dense.residual;
  for (int64_t i = 0; i < inputs; ++i) {
    const Value own = Slice(dense.input, -1, i, dense.input.dim(-1), inputs);
    sum = Emit(native::kDepthwiseConvolution,
               {.input = RepeatEach(own, -1, dense.weights.dim(1)),
                .weights = Transpose(Pick(weights, 2, i)),
                .bias = i == 0 ? dense.bias : Value(),
                .residual = sum,
                .activation = i + 1 == inputs ? dense.activation : Activation(),
                .kernel = dense.kernel,
                .strides = dense.strides,
                .pads = dense.pads,
                .dilations = dense.dilations},
               result);
  }
  return sum;
}

}  // namespace

bool GoesByDepthwise(const DenseArgs& dense) {
  const Value weights = dense.weights;
  if (dense.transposed || !weights.is_constant() || weights.graph().swappable_weights ||
      weights.element_count() == 0 || !AsInts(dense.kernel) ||
      (EncodingOf(weights) != nullptr && Fixed(weights.element_count()) > kMostWidenedWeights))
    return false;
  const int64_t inputs = InputsOf(dense);
  if (weights.dim(0) == 1) return inputs == 1 && weights.dim(1) == 1 && dense.strides.back() == 1;
  return inputs == 1 ||
         (std::max(inputs, Fixed(weights.dim(1))) <= kWidestNarrowGroup &&
          (shape::ProductOf(dense.strides) * inputs).range().max <= kMostCopiedPerResult &&
          !AllAre(dense.kernel, 1));
}

void FilterNarrowGroups(Graph& graph) {
  if (!graph.MayCall({native::kConvolution})) return;
  Rewrite(graph, [](const Node& node) {
    const auto dense = Match(node, native::kConvolution);
    return dense && GoesByDepthwise(*dense) ? AsDepthwise(*dense, node.outputs[0]->type) : Value();
  });
}

}  // namespace pteron::converter
