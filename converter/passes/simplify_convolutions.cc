// A transposed convolution of stride s makes each run of s results from the same few inputs, with
// every s-th tap. So it is a plain convolution with s times the outputs, and no product with zero:
//
//   out[q * s + r] = sum over j of in[q - j] * weights[j * s + r]
//
// A convolution whose groups each have one input is a depthwise one of repeated channels. With
// a few inputs, it is a sum of those.
#include "base/arithmetic.h"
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

// One axis of the plain convolution.
struct Phases {
  int64_t stride;
  int64_t taps;
  int64_t pad_before;
  int64_t pad_after;
  int64_t skipped;  // of the results
};

std::optional<std::vector<Phases>> PhasesOf(const DenseArgs& transposed) {
  const std::optional<Ints> kernel = AsInts(transposed.kernel);
  const std::optional<Ints> pads = AsInts(transposed.pads);
  if (!kernel || !pads) return std::nullopt;
  std::vector<Phases> axes;
  for (size_t i = 0; i < kernel->size(); ++i) {
    const int64_t stride = Fixed(transposed.strides[i]);
    const int64_t dilation = Fixed(transposed.dilations[i]);
    const int64_t reach = ((*kernel)[i] - 1) * dilation + 1;
    const int64_t before = (*pads)[i];
    const int64_t after = (*pads)[kernel->size() + i];
    if ((stride > 1 && dilation > 1) || stride > reach || before < 0 ||
        std::max(before, after) >= reach)
      return std::nullopt;
    axes.push_back({stride, CeilDiv((*kernel)[i], stride),
                    CeilDiv(reach, stride) - 1 - before / stride,
                    CeilDiv(reach - after, stride) - 1, before % stride});
  }
  return axes;
}

// [groups, outputs, kernel * inputs] as [groups, phases * outputs, taps * inputs].
Value WeightsByPhase(const DenseArgs& transposed, const std::vector<Phases>& axes) {
  const Value given = transposed.weights;
  const auto rank = std::ssize(axes);
  const Expr inputs = FloorDiv(given.dim(2), shape::ProductOf(transposed.kernel));
  Dims split = {given.dim(0), given.dim(1)};
  Dims missing(rank + 3, 0);
  Ints order(2 * rank + 3, 0);
  Expr taps = 1;
  for (int64_t i = 0; i < rank; ++i) {
    split.insert(split.end(), {axes[i].taps, axes[i].stride});
    missing[2 + i] = axes[i].taps * axes[i].stride - transposed.kernel[i];
    order[1 + i] = 3 + 2 * i;
    order[2 + rank + i] = 2 + 2 * i;
    taps = taps * axes[i].taps;
  }
  split.push_back(inputs);
  order[1 + rank] = 1;
  order.back() = 2 * rank + 2;
  Value weights = View(given, Joined({Part(given.dims(), 0, 2), transposed.kernel, {inputs}}));
  weights = View(Pad(weights, Dims(rank + 3, 0), missing, ScalarLike(weights, 0)), split);
  for (int64_t i = 0; i < rank; ++i) {
    if (axes[i].taps > 1) weights = Flip(weights, 2 + 2 * i);
  }
  return View(Permute(weights, order),
              {given.dim(0), FloorDiv(weights.element_count(), given.dim(0) * taps * inputs),
               taps * inputs});
}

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

// [batch, positions..., groups * phases... * outputs] as the result of the transposed convolution.
Value Interleaved(Value x, const DenseArgs& transposed, const std::vector<Phases>& axes,
                  const Dims& result) {
  const auto rank = std::ssize(axes);
  Dims split = Joined({Part(x.dims(), 0, rank + 1), {transposed.weights.dim(0)}});
  Dims joined = result;
  Ints order = {0};
  for (int64_t i = 0; i < rank; ++i) {
    split.emplace_back(axes[i].stride);
    joined[1 + i] = x.dim(1 + i) * axes[i].stride;
    order.insert(order.end(), {1 + i, 2 + rank + i});
  }
  split.push_back(transposed.weights.dim(1));
  order.insert(order.end(), {1 + rank, 2 + 2 * rank});
  x = View(Permute(View(x, split), order), joined);
  for (int64_t i = 0; i < rank; ++i)
    x = Slice(x, 1 + i, axes[i].skipped, axes[i].skipped + result[1 + i]);
  return x;
}

Value WithoutTransposition(const DenseArgs& transposed, const Dims& result) {
  const std::optional<std::vector<Phases>> axes = PhasesOf(transposed);
  if (!axes) return {};
  DenseArgs plain = transposed;
  plain.transposed = false;
  plain.weights = WeightsByPhase(transposed, *axes);
  if (EncodingOf(transposed.weights) != nullptr && EncodingOf(plain.weights) == nullptr) return {};
  Type type{DType::kFloat32, result};
  const Expr groups = plain.weights.dim(0);
  type.dims.back() = groups * plain.weights.dim(1);
  Expr phases = 1;
  for (size_t i = 0; i < axes->size(); ++i) {
    const Phases& axis = (*axes)[i];
    plain.kernel[i] = axis.taps;
    plain.strides[i] = 1;
    plain.pads[i] = axis.pad_before;
    plain.pads[axes->size() + i] = axis.pad_after;
    type.dims[1 + i] = plain.input.dims()[1 + i] + axis.pad_before + axis.pad_after -
                       (axis.taps - 1) * plain.dilations[i];
    phases = phases * axis.stride;
  }
  if (const Expr outputs = transposed.weights.dim(1); plain.bias) {
    plain.bias = View(Expand(View(plain.bias, {groups, 1, outputs}), {groups, phases, outputs}),
                      {type.dims.back()});
  }
  const bool adds_later = transposed.residual && phases != 1;
  if (adds_later) {
    plain.residual = {};
    plain.activation = {};
  }
  const bool is_depthwise = GoesByDepthwise(plain);
  const Value y =
      Interleaved(is_depthwise ? AsDepthwise(plain, type) : Emit(native::kConvolution, plain, type),
                  transposed, *axes, result);
  if (!adds_later) return y;
  const Value sum = y + transposed.residual;
  return transposed.activation.kind == Activation::Kind::kNone
             ? sum
             : Activate(sum, transposed.activation);
}

}  // namespace

void SimplifyConvolutions(Graph& graph) {
  if (!graph.MayCall({native::kConvolution}) || graph.swappable_weights) return;
  Rewrite(graph, [](const Node& node) -> Value {
    const auto dense = Match(node, native::kConvolution);
    if (!dense || !dense->weights.is_constant() || dense->weights.element_count() == 0) return {};
    if (dense->transposed) return WithoutTransposition(*dense, node.outputs[0].dims());
    return GoesByDepthwise(*dense) ? AsDepthwise(*dense, node.outputs[0]->type) : Value();
  });
}

}  // namespace pteron::converter
