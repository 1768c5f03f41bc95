#include <cmath>

#include "converter/graph/window_ops.h"
#include "converter/import/pte/rule.h"

namespace pteron::converter::lift {
namespace {

using Kind = Activation::Kind;

bool IsFloat32(const Call& c) { return c.working_dtype() == DType::kFloat32; }

Values Activated(const Call& c, Value x, Activation activation) {
  return IsFloat32(c) ? Values{Activate(c.Operand(x), activation)} : Values();
}

Values Clamped(const Call& c, Value x, std::optional<Number> min, std::optional<Number> max) {
  const Number low = min.value_or(-Activation::kInfinity);
  const Number high = max.value_or(Activation::kInfinity);
  if (!low.is_fixed() || !high.is_fixed()) return {};
  return Activated(
      c, x, {Kind::kClamp, static_cast<float>(low.AsReal()), static_cast<float>(high.AsReal())});
}

// No dims means all of them.
Values Reduced(Reduction reduction, Value x, const std::optional<IntList>& dims, bool keep_dims) {
  const Ints axes = dims ? Fixed(*dims) : Ints();
  return {
      Reduce(reduction, x, axes.empty() || x.rank() == 0 ? Iota(0, x.rank()) : axes, keep_dims)};
}

Values ArgExtreme(const Call& c, const Args<aten::ArgExtreme>& args) {
  Dims dims;
  for (int axis = 0; axis < args.self.rank(); ++axis) {
    const bool reduces = !args.dim || axis == args.self.Axis(Fixed(*args.dim));
    if (!reduces || args.keepdim) dims.push_back(reduces ? 1 : args.self.dim(axis));
  }
  return {c.Giving(dims)};
}

Values BatchNorm(const Call& c, const Args<aten::BatchNormNoTraining>& args) {
  const auto along = [&](Value vector) { return AlongAxis(vector, 1, args.input.rank()); };
  const Value deviation = Sqrt(c.Operand(args.running_var) + args.eps.AsReal());
  const Value scale = (args.weight ? c.Operand(args.weight) : ScalarLike(deviation, 1)) / deviation;
  const Value shift = args.bias ? c.Operand(args.bias) - c.Operand(args.running_mean) * scale
                                : -(c.Operand(args.running_mean) * scale);
  return {c.Operand(args.input) * along(scale) + along(shift), Value(), Value()};
}

// The mean and the inverse deviation along the last axis.
std::pair<Value, Value> StatisticsOf(Value x, double epsilon) {
  const Value mean = Reduce(Reduction::kMean, x, {-1});
  const Value centred = x - mean;
  return {mean, Unary(aten::kRsqrt, Reduce(Reduction::kMean, centred * centred, {-1}) + epsilon)};
}

Values NativeLayerNorm(const Call& c, const Args<aten::NativeLayerNorm>& args) {
  if (!IsFloat32(c)) return {};
  const Dims outer =
      Part(args.input.dims(), 0, args.input.rank() - std::ssize(args.normalized_shape));
  const Expr length = shape::ProductOf(args.normalized_shape);
  const auto flat = [&](Value parameter) {
    return parameter ? View(c.Operand(parameter), {length}) : Value();
  };
  const Value rows = View(c.Operand(args.input), Joined({outer, {length}}));
  const auto [mean, scale] = StatisticsOf(rows, args.eps.AsReal());
  const Dims statistics = Joined({outer, Dims(args.normalized_shape.size(), 1)});
  return {View(LayerNorm(rows, flat(args.weight), flat(args.bias), args.eps.AsReal(), true),
               Joined({outer, args.normalized_shape})),
          View(mean, statistics), View(scale, statistics)};
}

Values GroupNorm(const Call& c, const Args<aten::NativeGroupNorm>& args) {
  if (!IsFloat32(c)) return {};
  const Expr groups = args.group;
  const Value rows = View(
      c.Operand(args.input),
      {args.input.dim(0), groups,
       FloorDiv(args.C, groups) * shape::ProductOf(Part(args.input.dims(), 2, args.input.rank()))});
  const auto [mean, scale] = StatisticsOf(rows, args.eps.AsReal());
  Value x = View(LayerNorm(rows, {}, {}, args.eps.AsReal(), true), args.input.dims());
  if (args.weight) x = x * AlongAxis(c.Operand(args.weight), 1, x.rank());
  if (args.bias) x = x + AlongAxis(c.Operand(args.bias), 1, x.rank());
  return {x, Squeeze(mean, {2}), Squeeze(scale, {2})};
}

Ints PerAxis(const Dims& list, size_t count, const Ints& otherwise) {
  const Ints given = list.empty() ? otherwise : Fixed(list);
  Ints settings;
  for (size_t axis = 0; axis < count; ++axis) settings.push_back(given[axis % given.size()]);
  return settings;
}

Dims AsDims(const Ints& ints) { return {ints.begin(), ints.end()}; }

WindowSpec Checked(WindowSpec window) {
  const size_t axes = window.kernel.size();
  PTERON_EXPECT(window.strides.size() == axes && window.dilations.size() == axes &&
                    window.pads.size() == 2 * axes,
                "its window has the wrong number of settings");
  return window;
}

Values StockConvolution(const Call& c, const Args<aten::Convolution>& args) {
  if (!IsFloat32(c)) return {};
  const size_t axes = Part(args.weight.dims(), 2, args.input.rank()).size();
  WindowSpec window{Part(args.weight.dims(), 2, args.weight.rank()),
                    PerAxis(args.stride, axes, {1}), AsDims(PerAxis(args.padding, 2 * axes, {0})),
                    PerAxis(args.dilation, axes, {1})};
  for (size_t i = 0; args.transposed && i < axes; ++i)
    window.pads[axes + i] = window.pads[axes + i] - PerAxis(args.output_padding, axes, {0})[i];
  return {(args.transposed ? TransposedConvolution : Convolution)(
      c.Operand(args.input), c.Operand(args.weight), c.Operand(args.bias), Checked(window),
      Fixed(args.groups))};
}

WindowSpec PoolWindow(const auto& args, const Ints& dilations) {
  const Ints kernel = PerAxis(args.kernel_size, 2, {1});
  return {AsDims(kernel), PerAxis(args.stride, 2, kernel), AsDims(PerAxis(args.padding, 4, {0})),
          dilations};
}

Values MaxPool(const Call& c, const Args<aten::MaxPool2dWithIndices>& args) {
  if (!IsFloat32(c) || args.self.rank() != 4) return {};
  const WindowSpec window = PoolWindow(args, PerAxis(args.dilation, 2, {1}));
  return {Pool(Pooling::kMax, c.Operand(args.self), window, args.ceil_mode),
          Pool(Pooling::kMaxIndices, c.Operand(args.self), window, args.ceil_mode)};
}

Values AveragePool(const Call& c, const Args<aten::AvgPool2d>& args) {
  if (!IsFloat32(c) || args.self.rank() != 4 || args.divisor_override) return {};
  return {Pool(args.count_include_pad ? Pooling::kAverageWithPads : Pooling::kAverage,
               c.Operand(args.self), PoolWindow(args, {1, 1}), args.ceil_mode)};
}

// For a channels-last operator.
Values Windowed(const Call& c, const auto& args, Expr channels, bool transposed = false) {
  const WindowSpec window =
      Checked({args.kernel, Fixed(args.strides), args.pads, Fixed(args.dilations)});
  PTERON_EXPECT(args.input.rank() == std::ssize(window.kernel) + 2, "its window does not fit ",
                args.input.TypeText());
  return {c.Giving(WindowedDims(MoveAxis(args.input, -1, 1), window, transposed, channels))};
}

Values Upsampled(const Call& c, const auto& args) {
  Dims dims = args.input.dims();
  const Dims sizes = args.output_size.value_or(Dims());
  const std::vector<double> scales = args.scale_factors.value_or(std::vector<double>());
  const bool has_sizes = sizes.size() == 2;
  if (dims.size() != 4 || (!has_sizes && scales.size() != 2)) return {};
  for (size_t i = 0; i < 2; ++i) {
    if (!has_sizes && (scales[i] != std::floor(scales[i]) || std::abs(scales[i]) > kLargestDim))
      return {};
    dims[2 + i] = has_sizes ? sizes[i] : dims[2 + i] * static_cast<int64_t>(scales[i]);
  }
  return {c.Giving(dims)};
}

constexpr Rule kMathRules[] = {
    PTERON_RULE((aten::kAdd, aten::kAddScalar),
                {c.Operand(args.self) + c.Operand(args.other) * c.Operand(args.alpha)}),
    PTERON_RULE((aten::kSub, aten::kSubScalar),
                {c.Operand(args.self) - c.Operand(args.other) * c.Operand(args.alpha)}),
    PTERON_RULE((aten::kMul, aten::kMulScalar), {c.Operand(args.self) * c.Operand(args.other)}),
    PTERON_RULE((aten::kDiv, aten::kDivScalar),
                {Binary(aten::kDiv, c.Operand(args.self), c.Operand(args.other))}),
    PTERON_RULE((aten::kPowScalar, aten::kPow),
                {Power(c.Operand(args.self), c.Operand(args.exponent))}),
    PTERON_RULE((aten::kWhere),
                {Where(args.condition, c.Operand(args.self), c.Operand(args.other))}),
    PTERON_RULE((aten::kRelu), Activated(c, args.self, Activation::Relu())),
    PTERON_RULE((aten::kSigmoid), Activated(c, args.self, {Kind::kSigmoid})),
    PTERON_RULE((aten::kTanh), Activated(c, args.self, {Kind::kTanh})),
    PTERON_RULE(
        (aten::kGelu),
        Activated(c, args.self, {args.approximate == "tanh" ? Kind::kGeluTanh : Kind::kGelu})),
    PTERON_RULE((aten::kLeakyRelu),
                Activated(c, args.self,
                          {Kind::kLeakyRelu, static_cast<float>(args.negative_slope.AsReal())})),
    PTERON_RULE((aten::kClamp), Clamped(c, args.self, args.min, args.max)),
    PTERON_RULE((aten::kHardtanh), Clamped(c, args.self, args.min_val, args.max_val)),

    PTERON_RULE((aten::kSum),
                Reduced(Reduction::kSum, c.Operand(args.self), args.dim, args.keepdim)),
    PTERON_RULE((aten::kMean),
                Reduced(Reduction::kMean, c.Operand(args.self), args.dim, args.keepdim)),
    PTERON_RULE((aten::kAmax), Reduced(Reduction::kMax, args.self, args.dim, args.keepdim)),
    PTERON_RULE((aten::kAmin), Reduced(Reduction::kMin, args.self, args.dim, args.keepdim)),
    PTERON_RULE((aten::kAny), Reduced(Reduction::kMax, Cast(args.self, DType::kBool),
                                      Dims{args.dim}, args.keepdim)),
    PTERON_RULE((aten::kArgmax, aten::kArgmin), ArgExtreme(c, args)),
    PTERON_RULE((aten::kSoftmax), {Softmax(args.self, Fixed(args.dim))}),

    PTERON_RULE((aten::kMm, aten::kBmm), {Matmul(c.Operand(args.self), c.Operand(args.mat2))}),
    PTERON_RULE((aten::kAddmm),
                {Matmul(c.Operand(args.mat1), c.Operand(args.mat2)) * c.Operand(args.alpha) +
                 c.Operand(args.self) * c.Operand(args.beta)}),
    PTERON_RULE((aten::kLinear), IsFloat32(c)
                                     ? Values{Linear(c.Operand(args.input), c.Operand(args.weight),
                                                     c.Operand(args.bias))}
                                     : Values()),
    PTERON_RULE((aten::kBatchNormNoTraining), BatchNorm(c, args)),
    PTERON_RULE((aten::kNativeLayerNorm), NativeLayerNorm(c, args)),
    PTERON_RULE((aten::kNativeGroupNorm), GroupNorm(c, args)),
    PTERON_RULE((aten::kConvolution), StockConvolution(c, args)),
    PTERON_RULE((aten::kMaxPool2dWithIndices), MaxPool(c, args)),
    PTERON_RULE((aten::kAvgPool2d), AveragePool(c, args)),
    PTERON_RULE((aten::kUpsampleNearest2d, aten::kUpsampleBilinear2d), Upsampled(c, args)),
    PTERON_RULE((aten::kNativeDropout),
                args.train == false ? Values{args.input, Value()} : Values()),

    PTERON_RULE((native::kMatmul),
                {Matmul(args.left, args.transposed ? Transpose(args.right) : args.right)}),
    PTERON_RULE((native::kLinear),
                {c.Giving(Joined(
                    {Part(args.input.dims(), 0, args.input.rank() - 1), {args.weights.dim(0)}}))}),
    PTERON_RULE((native::kConvolution),
                Windowed(c, args, args.weights.dim(0) * args.weights.dim(1), args.transposed)),
    PTERON_RULE((native::kDepthwiseConvolution), Windowed(c, args, args.weights.dim(1))),
    PTERON_RULE((native::kMaxPool, native::kAveragePool), Windowed(c, args, args.input.dim(-1))),
    PTERON_RULE((aten::kLogSoftmax, aten::kCumsum, aten::kTril, aten::kRoll, aten::kScatterSrc,
                 aten::kScatterValue, aten::kScatterAdd),
                {c.Giving(args.self.dims())}),
};

}  // namespace

std::span<const Rule> MathRules() { return kMathRules; }

}  // namespace pteron::converter::lift
