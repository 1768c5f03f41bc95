// Translate is both the test of whether XNNPACK takes a node and the translation, so the two cannot
// disagree: it throws the obstacle.
#include "converter/backends/stock/xnnpack_nodes.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "converter/core/error.h"
#include "converter/graph/arguments.h"

namespace pteron::converter {
namespace {

using Kind = kernels::Activation::Kind;
using xnnpack::Op;

constexpr int kMostDimensions = 6;
constexpr uint32_t kKeepDimensions = 0x40;

constexpr std::pair<const ops::Definition&, Op> kElementwise[] = {
    {aten::kAdd, Op::kAdd},     {aten::kSub, Op::kSubtract},    {aten::kMul, Op::kMultiply},
    {aten::kDiv, Op::kDiv},     {aten::kMinimum, Op::kMinimum}, {aten::kMaximum, Op::kMaximum},
    {aten::kFloor, Op::kFloor}, {aten::kCeil, Op::kCeiling},    {aten::kNeg, Op::kNegate},
    {aten::kAbs, Op::kAbs},     {aten::kExp, Op::kExp},
};

void Need(bool condition, std::string_view obstacle) {
  if (!condition) Refuse(obstacle);
}

void TranslateActivation(kernels::Activation activation, xnnpack::Node& out) {
  switch (activation.kind) {
    case Kind::kClamp:
      Need(activation.alpha < activation.beta, "its range is empty");
      out.op = Op::kClamp;
      out.min = activation.alpha;
      out.max = activation.beta;
      return;
    case Kind::kGelu:
      out.op = Op::kGelu;
      return;
    case Kind::kSigmoid:
      out.op = Op::kSigmoid;
      return;
    case Kind::kTanh:
      out.op = Op::kTanh;
      return;
    case Kind::kLeakyRelu:
      out.op = Op::kLeakyRelu;
      out.scalar = activation.alpha;
      return;
    default:
      Need(activation.kind == Kind::kHardSwish && std::abs(6 * activation.alpha - 1) < 1e-6 &&
               activation.beta == 0.5,
           "XNNPACK has no such operator");
      out.op = Op::kHardSwish;
  }
}

void TranslateWindow(const Node& node, xnnpack::Node& out) {
  const auto window = *MatchPart<native::Window>(node);
  Need(window.kernel.size() == 2, "XNNPACK's windows have 2 dimensions");
  const auto pair = [](const Dims& list) {
    return xnnpack::Node::Pair{Fixed(list[0]), Fixed(list[1])};
  };
  const Ints pads = Fixed(window.pads);
  out.kernel = pair(window.kernel);
  out.strides = pair(window.strides);
  out.dilations = pair(window.dilations);
  for (const size_t i : {0, 1}) {
    out.before.push_back(pads[i]);
    out.after.push_back(std::max<int64_t>(pads[2 + i], 0));
    out.output_padding[i] = std::max<int64_t>(-pads[2 + i], 0);
    Need(pads[i] >= 0 && out.output_padding[i] < out.strides[i],
         "its pads are out of XNNPACK's range");
  }
}

void TranslateProduct(const Matched<native::Product>& args, Translation& out) {
  const Value weights = args.weights;
  Need(weights.is_constant() && (!args.bias || args.bias.is_constant()),
       "its weights are not constant");
  out.inputs = {args.input, weights, args.bias};
  const Ints sizes = AsInts(weights.dims()).value_or(Ints());
  xnnpack::Node& x = out.node;
  x.op = Op::kFullyConnected;
  out.weight_sizes = sizes;
  if (args.node->Is(native::kLinear)) return;
  TranslateWindow(*args.node, x);
  const auto dense = Match(*args.node, native::kConvolution);
  const bool is_depthwise = !dense;
  x.op = is_depthwise ? Op::kDepthwiseConv : (dense->transposed ? Op::kConvTranspose : Op::kConv);
  x.groups = sizes[is_depthwise ? 1 : 0];
  x.group_outputs = is_depthwise ? 1 : sizes[1];
  x.group_inputs = is_depthwise ? 1 : sizes[2] / (x.kernel[0] * x.kernel[1]);
  out.weight_sizes = {is_depthwise ? 1 : x.groups * x.group_outputs, x.kernel[0], x.kernel[1],
                      is_depthwise ? x.groups : x.group_inputs};
}

void TranslatePool(const Matched<native::Pool>& args, xnnpack::Node& out) {
  TranslateWindow(*args.node, out);
  const auto average = Match(*args.node, native::kAveragePool);
  out.op = average ? Op::kAveragePool : Op::kMaxPool;
  Need(!args.ceil_mode, "XNNPACK cannot round its size up");
  Need(out.kernel[0] * out.kernel[1] > 1 && out.strides[0] <= out.kernel[0] &&
           out.strides[1] <= out.kernel[1],
       "its window is 1, or smaller than its stride");
  const bool has_pads = out.before != Ints{0, 0} || out.after != Ints{0, 0};
  Need(!average ||
           (out.dilations == xnnpack::Node::Pair{1, 1} && (!has_pads || !average->count_pads)),
       "XNNPACK cannot count pads, or dilate, in an average");
}

void TranslateMove(const Node& node, Translation& out) {
  const Value result = node.outputs[0];
  xnnpack::Node& x = out.node;
  if (const auto permutation = Match(node, aten::kPermuteCopy)) {
    x.op = Op::kTranspose;
    x.sizes = Fixed(permutation->dims);
  } else if (node.Is(aten::kViewCopy)) {
    x.op = Op::kReshape;
    for (const Expr& dim : result.dims()) x.sizes.push_back(dim.is_constant() ? dim.offset() : 0);
    Need(std::ranges::count(x.sizes, 0) <= 1, "more than one of its sizes varies");
  } else if (const auto cat = Match(node, aten::kCat)) {
    constexpr Op kByCount[] = {Op::kConcatenate2, Op::kConcatenate3, Op::kConcatenate4,
                               Op::kConcatenate5};
    out.inputs = cat->tensors;
    Need(out.inputs.size() >= 2 && out.inputs.size() <= 5, "XNNPACK joins at most 5 tensors");
    x.op = kByCount[out.inputs.size() - 2];
    x.sizes = {Fixed(cat->dim)};
  } else if (const auto slice = Match(node, aten::kSliceCopy)) {
    x.op = Op::kSlice;
    x.sizes = Fixed(result.dims());
    x.before.resize(x.sizes.size());
    x.before[Fixed(slice->dim)] = Fixed(slice->start.value_or(0));
    Need(slice->step == 1 && AsInts(slice->self.dims()), "it has a step, or its sizes vary");
  } else {
    const auto pad = Match(node, aten::kConstantPadNd);
    Need(pad.has_value(), "XNNPACK has no such operator");
    x.op = Op::kPad;
    const Ints pads = Fixed(pad->pad);
    Need(std::ranges::min(pads) >= 0 && pad->value.is_real(), "it crops");
    for (size_t i = pads.size(); i > 0; i -= 2) {
      x.before.push_back(pads[i - 2]);
      x.after.push_back(pads[i - 1]);
    }
    x.scalar = static_cast<float>(pad->value.real);
  }
}

void CheckTensors(const Values& tensors) {
  for (const Value& tensor : tensors) {
    if (!tensor) continue;
    Need(tensor.dtype() == DType::kFloat32, "its tensors are not float32");
    Need(tensor.rank() <= kMostDimensions && tensor.element_count() != 0,
         "a tensor is empty, or has more than 6 dimensions");
  }
}

}  // namespace

Translation Translate(const Node& node) {
  Need(node.kernel != nullptr && node.outputs.size() == 1 && !node.arguments[0].tensors.empty(),
       "XNNPACK has no such operator");
  // Even of perfect squares; and near the largest float it is half as much again.
  Need(!node.Is(aten::kSqrt), "XNNPACK's square root is inexact");
  Translation out{.inputs = {node.input(0)}};
  const auto* elementwise =
      std::ranges::find_if(kElementwise, [&](const auto& entry) { return node.Is(entry.first); });
  if (elementwise != std::end(kElementwise)) {
    out.node.op = elementwise->second;
    if (const auto binary = MatchPart<aten::Binary>(node)) out.inputs.push_back(binary->other);
  } else if (const auto activate = Match(node, native::kActivate)) {
    TranslateActivation(activate->activation, out.node);
  } else if (const auto product = MatchPart<native::Product>(node)) {
    TranslateProduct(*product, out);
  } else if (node.Is(native::kMaxPool) || node.Is(native::kAveragePool)) {
    TranslatePool(*MatchPart<native::Pool>(node), out.node);
  } else if (const auto matmul = Match(node, native::kMatmul)) {
    Need(!matmul->transposed && matmul->left.rank() == matmul->right.rank() &&
             matmul->left.rank() > 2,
         "its operands differ in rank");
    out.node.op = Op::kBatchMatmul;
    out.inputs.push_back(matmul->right);
  } else if (const auto rounding = Match(node, native::kRoundToGrid)) {
    const double scale = rounding->scale.AsReal();
    const int64_t zero_point = Fixed(rounding->zero_point);
    Need(rounding->quant_min == 0 && rounding->quant_max == UINT8_MAX && zero_point >= 0 &&
             zero_point <= UINT8_MAX && scale >= FLT_MIN && scale <= FLT_MAX,
         "XNNPACK has no such grid");
    out.node.op = Op::kConvert;
  } else if (const auto softmax = Match(node, aten::kSoftmax)) {
    Need(softmax->dim == softmax->self.rank() - 1, "XNNPACK's softmax is along the last axis");
    out.node.op = Op::kSoftmax;
  } else if (const auto mean = Match(node, aten::kMean)) {
    Ints axes = Fixed(mean->dim.value_or(Dims()));
    std::ranges::sort(axes);
    Need(mean->self.rank() == 4 && axes == Ints{1, 2},
         "XNNPACK's mean is over the pixels of an image");
    out.node.op = Op::kGlobalAveragePool;
    out.node.flags = kKeepDimensions;
  } else {
    TranslateMove(node, out);
  }
  CheckTensors(out.inputs);
  CheckTensors(node.outputs);
  Need(node.outputs[0].rank() > 0 &&
           (node.arguments.size() < 2 || node.Has(kernels::Trait::kElementwise) ||
            out.inputs[0].rank() > 0),
       "it has a scalar");
  return out;
}

std::string XnnpackObstacle(const Node& node) {
  return std::string(MessageOf(Catch([&] { Translate(node); })));
}

}  // namespace pteron::converter
