// A convolution whose groups each have one input is a depthwise one of repeated channels. With
// a few inputs, it is a sum of those.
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

// Of one group.
int64_t InputsOf(const DenseArgs& dense) {
  return Fixed(FloorDiv(dense.weights.dim(2), shape::ProductOf(dense.kernel)));
}

bool GoesByDepthwise(const DenseArgs& dense) {
  if (EncodingOf(dense.weights) != nullptr || !AsInts(dense.kernel)) return false;
  const int64_t inputs = InputsOf(dense);
  if (dense.weights.dim(0) == 1)
    return inputs == 1 && dense.weights.dim(1) == 1 && dense.strides.back() == 1;
  return inputs == 1 ||
         (std::max(inputs, Fixed(dense.weights.dim(1))) <= kWidestNarrowGroup &&
          (shape::ProductOf(dense.strides) * inputs).range().max <= kMostCopiedPerResult &&
          !AllAre(dense.kernel, 1));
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

void FilterNarrowGroups(Graph& graph) {
  if (!graph.MayCall({native::kConvolution}) || graph.swappable_weights) return;
  Rewrite(graph, [](const Node& node) -> Value {
    const auto dense = Match(node, native::kConvolution);
    if (!dense || dense->transposed || !dense->weights.is_constant() ||
        dense->weights.element_count() == 0)
      return {};
    return GoesByDepthwise(*dense) ? AsDepthwise(*dense, node.outputs[0]->type) : Value();
  });
}

}  // namespace pteron::converter
