// What each XNNPACK operator means.
#include <algorithm>

#include "plan/xnnpack/decoder.h"

namespace pteron::xnnpack {
namespace {

using kernels::Activation;
using Ints = std::vector<int64_t>;
using Operand = PlanBuilder::Tensor;

constexpr uint32_t kTensorFlowMode = 4;
constexpr uint32_t kAlignCorners = 8;

constexpr std::pair<Op, const ops::Operator<aten::Binary>&> kBinary[] = {
    {Op::kMultiply, aten::kMul},
    {Op::kDiv, aten::kDiv},
    {Op::kMinimum, aten::kMinimum},
    {Op::kMaximum, aten::kMaximum}};
constexpr std::pair<Op, const ops::Operator<aten::Unary>&> kUnary[] = {
    {Op::kFloor, aten::kFloor},     {Op::kCeiling, aten::kCeil},
    {Op::kSquareRoot, aten::kSqrt}, {Op::kReciprocalSquareRoot, aten::kRsqrt},
    {Op::kNegate, aten::kNeg},      {Op::kAbs, aten::kAbs},
    {Op::kLog, aten::kLog},         {Op::kExp, aten::kExp},
    {Op::kSin, aten::kSin},         {Op::kCos, aten::kCos},
};

Ints ListOf(const Node::Pair& pair) { return {pair[0], pair[1]}; }

class NodeSteps {
 public:
  NodeSteps(const Node& node, std::span<const Operand> inputs, int rank, PlanBuilder& builder)
      : node_(node), in_(inputs), rank_(rank), builder_(builder) {}

  // It runs only at load, so it is compiled for size.
  [[gnu::cold]] absl::StatusOr<Operand> Run() {
    for (const auto& [theirs, ours] : kBinary) {
      if (theirs == node_.op) return Step(ours, {in_[0], in_[1]});
    }
    for (const auto& [theirs, ours] : kUnary) {
      if (theirs == node_.op) return Step(ours, {in_[0]});
    }
    if (const std::optional<Activation> activation = ActivationOf(node_))
      return Step(native::kActivate, {in_[0], *activation});
    switch (node_.op) {
      case Op::kClamp:
      case Op::kConvert:
      case Op::kCopy:
        return in_[0];
      case Op::kAdd:
        return Step(aten::kAdd, {in_[0], in_[1]});
      case Op::kSubtract:
        return Step(aten::kSub, {in_[0], in_[1]});
      case Op::kSquare:
        return Step(aten::kMul, {in_[0], in_[0]});
      case Op::kElu:
        return Step(aten::kElu, {in_[0], double{node_.scalar}});
      case Op::kPRelu:
        return PRelu();
      case Op::kSoftmax:
        return Step(aten::kSoftmax, {.self = in_[0], .dim = -1, .half_to_float = false});
      case Op::kTranspose:
        return Step(aten::kPermuteCopy, {in_[0], node_.sizes});
      case Op::kReshape:
        return Reshape();
      case Op::kSlice:
        return Slice();
      case Op::kPad:
        return Pad();
      case Op::kConcatenate2:
      case Op::kConcatenate3:
      case Op::kConcatenate4:
      case Op::kConcatenate5:
        return Step(aten::kCat, {std::vector(in_.begin(), in_.end()), node_.sizes[0]});
      case Op::kBatchMatmul:
        return Step(native::kMatmul,
                    {.left = in_[0], .right = in_[1], .transposed = Has(kTransposedWeights)});
      case Op::kFullyConnected:
        return FullyConnected();
      case Op::kConv:
      case Op::kDepthwiseConv:
      case Op::kConvTranspose:
        return Convolution();
      case Op::kMaxPool:
      case Op::kArgMaxPool:
      case Op::kAveragePool:
        return Pool();
      case Op::kGlobalAveragePool:
        return Step(aten::kMean,
                    {.self = in_[0], .dim = Ints{-3, -2}, .keepdim = rank_ == in_[0].rank});
      case Op::kResizeBilinear:
        return Resize(Resize(in_[0], 1), 0);
      default:
        return Unsupported("Pteron cannot run this operator");
    }
  }

 private:
  template <typename S>
  Operand Step(const ops::Operator<S>& op, const PlanBuilder::Args<S>& arguments) {
    return builder_.Step(op, arguments, in_[0].dtype, rank_);
  }
  Operand Permute(Operand x, const Ints& dims) {
    return builder_.Step(aten::kPermuteCopy, {x, dims}, x.dtype, x.rank);
  }
  bool Has(uint32_t flag) const { return (node_.flags & flag) != 0; }
  std::optional<Operand> Bias() const {
    return in_.size() > 2 ? std::optional(in_[2]) : std::nullopt;
  }

  Operand PRelu() {
    const Operand negative = builder_.Step(aten::kLtScalar, {in_[0], 0}, DType::kBool, in_[0].rank);
    return Step(
        aten::kWhere,
        {.condition = negative, .self = Step(aten::kMul, {in_[0], in_[1]}), .other = in_[0]});
  }

  Operand Reshape() {
    Ints sizes = node_.sizes;
    std::ranges::replace(sizes, 0, -1);
    return builder_.View(in_[0], sizes);
  }

  absl::StatusOr<Operand> Slice() {
    PTERON_REQUIRE(std::ssize(node_.sizes) == rank_ && std::ssize(node_.before) == rank_,
                   "its offsets or sizes do not fit rank ", rank_);
    Operand x = in_[0];
    for (int dim = 0; dim < rank_; ++dim) {
      // A size of 0 takes the whole dimension.
      if (node_.sizes[dim] == 0) continue;
      x = Step(aten::kNarrowCopy,
               {.self = x, .dim = dim, .start = node_.before[dim], .length = node_.sizes[dim]});
    }
    return x;
  }

  absl::StatusOr<Operand> Pad() {
    PTERON_REQUIRE(node_.before.size() == node_.after.size(), "its pads do not come in pairs");
    Ints pads;
    for (size_t i = node_.before.size(); i-- > 0;)
      pads.insert(pads.end(), {node_.before[i], node_.after[i]});
    return Step(aten::kConstantPadNd, {.self = in_[0], .pad = pads, .value = double{node_.scalar}});
  }

  Operand FullyConnected() {
    return Step(native::kLinear,
                {.input = in_[0],
                 .weights = Has(kTransposedWeights) ? Permute(in_[1], {1, 0}) : in_[1],
                 .bias = Bias()});
  }

  absl::StatusOr<Operand> Convolution() {
    PTERON_ASSIGN_OR_RETURN(const WindowSettings window, WindowOf(node_));
    const auto convolve = [&](const auto& op, Operand weights, auto... transposed) {
      return Step(op, {in_[0], weights, Bias(), std::nullopt, Activation(), window.kernel,
                       window.strides, window.pads, window.dilations, transposed...});
    };
    if (node_.op != Op::kDepthwiseConv) {
      return convolve(native::kConvolution,
                      builder_.View(in_[1], {node_.groups, node_.group_outputs, -1}),
                      node_.op == Op::kConvTranspose);
    }
    const int64_t multiplier = node_.group_outputs / std::max<int64_t>(node_.group_inputs, 1);
    if (multiplier == 1)
      return convolve(native::kDepthwiseConvolution, builder_.View(in_[1], {-1, node_.groups}));
    return convolve(native::kConvolution,
                    Permute(builder_.View(in_[1], {-1, node_.groups, multiplier}), {1, 2, 0}));
  }

  absl::StatusOr<Operand> Pool() {
    PTERON_ASSIGN_OR_RETURN(const WindowSettings window, WindowOf(node_));
    const auto pool = [&](const auto& op) {
      return Step(op, {.input = in_[0],
                       .kernel = window.kernel,
                       .strides = node_.op == Op::kArgMaxPool ? window.kernel : window.strides,
                       .pads = window.pads,
                       .dilations = node_.op == Op::kMaxPool ? window.dilations : Ints{1, 1}});
    };
    if (in_[0].dtype == DType::kUInt8) return pool(native::kIntegerMaxPool);
    return node_.op == Op::kAveragePool ? pool(native::kAveragePool) : pool(native::kMaxPool);
  }

  Operand Resize(Operand x, int axis) {
    const char* coordinates =
        Has(kAlignCorners) ? "align_corners" : (Has(kTensorFlowMode) ? "asymmetric" : "half_pixel");
    return Step(native::kResize, {.input = x,
                                  .dim = 1 + axis,
                                  .size = node_.kernel[axis],
                                  .mode = "linear",
                                  .coordinates = coordinates});
  }

  const Node& node_;
  std::span<const Operand> in_;
  int rank_;
  PlanBuilder& builder_;
};

}  // namespace

std::optional<Activation> ActivationOf(const Node& node) {
  using Kind = Activation::Kind;
  switch (node.op) {
    case Op::kSigmoid:
      return Activation{Kind::kSigmoid};
    case Op::kTanh:
      return Activation{Kind::kTanh};
    case Op::kGelu:
      return Activation{Kind::kGelu};
    case Op::kHardSwish:
      return Activation{Kind::kHardSwish, 1.0F / 6, 0.5F};
    case Op::kLeakyRelu:
      return Activation{Kind::kLeakyRelu, node.scalar};
    default:
      return std::nullopt;
  }
}

Activation ClampOf(const Node& node) {
  if (node.min == Node().min && node.max == Node().max) return {};
  return {Activation::Kind::kClamp, node.min, node.max};
}

absl::StatusOr<WindowSettings> WindowOf(const Node& node) {
  if (node.before.empty()) return WindowSettings();
  if ((node.flags & kTensorFlowMode) != 0)
    return Unsupported("Pteron cannot pad as TensorFlow does");
  return WindowSettings{ListOf(node.kernel),
                        ListOf(node.strides),
                        {node.before[0], node.before[1], node.after[0] - node.output_padding[0],
                         node.after[1] - node.output_padding[1]},
                        ListOf(node.dilations)};
}

absl::StatusOr<Operand> AddNode(const Node& node, std::span<const Operand> inputs, int result_rank,
                                PlanBuilder& builder) {
  return NodeSteps(node, inputs, result_rank, builder).Run();
}

}  // namespace pteron::xnnpack
