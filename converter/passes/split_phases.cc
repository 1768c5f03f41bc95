// A transposed convolution of stride s makes each run of s results from the same few inputs, with
// every s-th tap. So it is a plain convolution with s times the outputs, and no product with zero:
//
//   out[q * s + r] = sum over j of in[q - j] * weights[j * s + r]
#include "base/arithmetic.h"
#include "converter/graph/integer_ops.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

using DenseArgs = Args<native::Convolution>;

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
Value WeightsByPhase(Value given, const DenseArgs& transposed, const std::vector<Phases>& axes) {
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

// [groups, 1, outputs] as [groups, phases * outputs, 1].
Value ForEachPhase(Value values, Value weights, Expr phases) {
  const Dims rows = {weights.dim(0), phases, weights.dim(1)};
  return View(Expand(values, rows), {rows[0], phases * rows[2], 1});
}

// As WeightsByPhase, in the encoding of the weights. None if a scale changes along their depth.
Value EncodedByPhase(const DenseArgs& transposed, const std::vector<Phases>& axes, Expr phases) {
  const Value given = transposed.weights;
  Encoding encoding = *EncodingOf(given);
  const DType stored = encoding.elements->dtype();
  Value levels = given;
  if (encoding.is_integer()) {
    if (encoding.scales->shape().back() != 1) return {};
    encoding = WithBlocks(encoding, {1, 1, encoding.blocks.back()});
    levels = Cast(InPlaceOf(given, encoding.elements), DType::kFloat32);
    if (encoding.zero_points) levels = levels - InPlaceOf(given, encoding.zero_points);
    for (ConstantPtr* part : {&encoding.scales, &encoding.zero_points}) {
      if (*part == nullptr) continue;
      const Value repeated = ForEachPhase(Transpose(InPlaceOf(given, *part)), given, phases);
      if (!repeated.is_constant()) return {};
      *part = repeated->constant;
    }
  }
  levels = WeightsByPhase(levels, transposed, axes);
  if (encoding.zero_points) levels = levels + InPlaceOf(given, encoding.zero_points);
  levels = Cast(levels, stored);
  if (!levels.is_constant()) return {};
  encoding.elements = levels->constant;
  if (encoding.is_integer()) encoding.blocks.back() = Fixed(levels.dim(2));
  return InPlaceOf(levels, Encoded(std::move(encoding)));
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
  const Expr phases = shape::ProductOf(transposed.strides);
  DenseArgs plain = transposed;
  plain.transposed = false;
  plain.weights = EncodingOf(transposed.weights) != nullptr
                      ? EncodedByPhase(transposed, *axes, phases)
                      : WeightsByPhase(transposed.weights, transposed, *axes);
  if (!plain.weights) return {};
  Type type{DType::kFloat32, result};
  const Expr groups = plain.weights.dim(0);
  type.dims.back() = groups * plain.weights.dim(1);
  for (size_t i = 0; i < axes->size(); ++i) {
    const Phases& axis = (*axes)[i];
    plain.kernel[i] = axis.taps;
    plain.strides[i] = 1;
    plain.pads[i] = axis.pad_before;
    plain.pads[axes->size() + i] = axis.pad_after;
    type.dims[1 + i] = plain.input.dims()[1 + i] + axis.pad_before + axis.pad_after -
                       (axis.taps - 1) * plain.dilations[i];
  }
  if (plain.bias) {
    const Value bias = View(plain.bias, {groups, 1, transposed.weights.dim(1)});
    plain.bias = View(ForEachPhase(bias, transposed.weights, phases), {type.dims.back()});
  }
  const bool adds_later = transposed.residual && phases != 1;
  if (adds_later) {
    plain.residual = {};
    plain.activation = {};
  }
  const Value y = Interleaved(Emit(native::kConvolution, plain, type), transposed, *axes, result);
  if (!adds_later) return y;
  const Value sum = y + transposed.residual;
  return transposed.activation.kind == Activation::Kind::kNone
             ? sum
             : Activate(sum, transposed.activation);
}

}  // namespace

void SplitPhases(Graph& graph) {
  if (!graph.MayCall({native::kConvolution}) || graph.swappable_weights) return;
  Rewrite(graph, [](const Node& node) -> Value {
    const auto dense = Match(node, native::kConvolution);
    if (!dense || !dense->transposed || !dense->weights.is_constant() ||
        dense->weights.element_count() == 0)
      return {};
    return WithoutTransposition(*dense, node.outputs[0].dims());
  });
}

}  // namespace pteron::converter
