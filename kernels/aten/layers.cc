// ExecuTorch's products and channels-first layers, on top of the fast channels-last kernels.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "kernels/core/steps.h"
#include "kernels/core/table.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/layers.h"
#include "ops/native.h"
#include "ops/rearrange.h"
#include "ops/reduce.h"

namespace pteron::kernels {
namespace {

const Tensor& Widened(Steps& steps, const Tensor& x) {
  return IsFloating(x.dtype) && x.element_size() < 4 ? steps.Cast(x, DType::kFloat32) : x;
}

const Tensor& Product(Steps& steps, const Tensor& a, const Tensor& b, bool transposed = false) {
  const Tensor& left = Widened(steps, a);
  return steps.Make(native::kMatmul,
                    {.left = left, .right = Widened(steps, b), .transposed = transposed},
                    left.dtype, std::max(a.rank(), b.rank()));
}

absl::Status Multiply(Call& call, const Args<aten::MatrixProduct>& args) {
  Steps steps(call);
  if (call.output().element_size() >= 4) {
    steps.Write(native::kMatmul, {args.self, args.mat2});
  } else {
    steps.Store(Product(steps, args.self, args.mat2));
  }
  return steps.Finish();
}

absl::Status MultiplyAndAdd(Call& call, const Args<aten::Addmm>& args) {
  Steps steps(call);
  const Tensor& addend = steps.Map(aten::kMulScalar, {Widened(steps, args.self), args.beta});
  steps.Write(aten::kAdd,
              {.self = addend, .other = Product(steps, args.mat1, args.mat2), .alpha = args.alpha});
  return steps.Finish();
}

absl::Status Linear(Call& call, const Args<aten::Linear>& args) {
  Shape shape = args.input.shape;
  PTERON_REQUIRE(shape.rank() > 0 && args.weight.rank() == 2, "an input of shape ", shape,
                 " does not fit weights of shape ", args.weight.shape);
  Steps steps(call);
  const Tensor& rows = steps.View(args.input, {shape.Product(0, shape.rank() - 1), shape.back()});
  shape.back() = args.weight.shape[0];
  const Tensor& product = steps.View(Product(steps, rows, args.weight, true), shape);
  args.bias ? steps.Write(aten::kAdd, {product, *args.bias}) : steps.Store(product);
  return steps.Finish();
}

absl::Status GatedLinearUnit(Call& call, const Args<aten::Glu>& args) {
  const Tensor& x = args.self;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, x.rank()));
  PTERON_REQUIRE(x.shape[dim] % 2 == 0, "cannot halve ", x.shape[dim], " elements");
  Steps steps(call);
  const int64_t half = x.shape[dim] / 2;
  const auto part = [&](int64_t start) -> const Tensor& {
    return Widened(steps, steps.Make(aten::kNarrowCopy,
                                     {.self = x, .dim = dim, .start = start, .length = half},
                                     x.dtype, x.rank()));
  };
  steps.Write(aten::kMul, {part(0), steps.Map(aten::kSigmoid, {part(half)})});
  return steps.Finish();
}

// A setting for each of `count` axes, from a list that has that many, one for all, or none.
Shape PerAxis(std::span<const int64_t> list, int count, const Shape& otherwise) {
  Shape settings;
  for (int axis = 0; axis < count; ++axis) {
    const int64_t value =
        list.empty() ? otherwise[axis % otherwise.rank()] : list[axis % list.size()];
    settings.push_back(std::clamp(value, -kMaxTensorBytes, kMaxTensorBytes));
  }
  return settings;
}

const Tensor& ChannelsLast(Steps& steps, const Tensor& x) {
  return steps.Permute(steps.Cast(x, DType::kFloat32), ToChannelsLast(x.rank()));
}

void StoreChannelsFirst(Steps& steps, const Call& call, const Tensor& result) {
  steps.Write(aten::kPermuteCopy,
              {steps.Cast(result, call.output().dtype), ToChannelsFirst(result.rank())});
}

absl::Status Convolution(Call& call, const Args<aten::Convolution>& args) {
  const Shape& filter = args.weight.shape;
  const int rank = args.input.rank();
  const int axes = rank - 2;
  const int64_t groups = args.groups;
  const bool transposed = args.transposed;
  PTERON_REQUIRE(
      axes >= 1 && axes <= 3 && filter.rank() == rank && groups > 0 && filter[0] % groups == 0,
      "an input of shape ", args.input.shape, " does not fit weights of shape ", filter, " in ",
      Counted(groups, "group"));
  const Shape kernel = filter.Slice(2, rank);
  const Shape strides = PerAxis(args.stride, axes, {1});
  const Shape dilations = PerAxis(args.dilation, axes, {1});
  Shape pads = PerAxis(args.padding, 2 * axes, {0});
  for (int axis = 0; transposed && axis < axes; ++axis)
    pads[axes + axis] -= PerAxis(args.output_padding, axes, {0})[axis];

  Steps steps(call);
  const Tensor& x = ChannelsLast(steps, args.input);
  const Tensor* bias = steps.Cast(args.bias, DType::kFloat32);

  const int64_t taps = kernel.element_count();
  const Tensor& grouped = steps.View(steps.Cast(args.weight, DType::kFloat32),
                                     {groups, filter[0] / groups, filter[1], taps});
  const auto convolve = [&]<typename S>(const ops::Operator<S>& op, const Tensor& weights) {
    Args<S> layer{.input = x,
                  .weights = weights,
                  .bias = bias,
                  .kernel = kernel,
                  .strides = strides,
                  .pads = pads,
                  .dilations = dilations};
    if constexpr (requires { layer.transposed; }) layer.transposed = transposed;
    StoreChannelsFirst(steps, call, steps.Make(op, layer, DType::kFloat32, rank));
  };
  if (!transposed && groups > 1 && groups == filter[0] && filter[1] == 1) {
    convolve(native::kDepthwiseConvolution,
             steps.Permute(steps.View(grouped, {groups, taps}), {1, 0}));
  } else {
    const Tensor& moved =
        steps.Permute(grouped, transposed ? Shape{0, 2, 3, 1} : Shape{0, 1, 3, 2});
    convolve(native::kConvolution,
             steps.View(moved, {groups, moved.shape[1], taps * moved.shape[3]}));
  }
  return steps.Finish();
}

// Gives the gradients of the input, the weights and the bias. The first two are convolutions.
absl::Status ConvolutionBackward(Call& call, const Args<aten::ConvolutionBackward>& args) {
  const Tensor& gradient = args.grad_output;
  const Tensor& x = args.input;
  const Shape& filter = args.weight.shape;
  const int64_t groups = args.groups;
  const std::span<const int64_t> wanted = args.output_mask;
  if (args.transposed || x.rank() != 4)
    return Unsupported("only a plain convolution of images has a backward pass");
  PTERON_REQUIRE(gradient.rank() == 4 && filter.rank() == 4 && wanted.size() == 3 && groups > 0 &&
                     x.shape[1] % groups == 0,
                 "the operands do not go together");
  const Shape strides = PerAxis(args.stride, 2, {1});
  const Shape pads = PerAxis(args.padding, 2, {0});
  const Shape dilations = PerAxis(args.dilation, 2, {1});
  Steps steps(call);
  if (wanted[0] != 0) {
    Shape extra;
    for (const int i : {0, 1}) {
      const int64_t reach =
          CheckedMul(filter[2 + i] - 1, dilations[i]).value_or(0) % kMaxTensorBytes + 1;
      extra.push_back((x.shape[2 + i] + 2 * pads[i] - reach) % std::max<int64_t>(strides[i], 1));
    }
    steps.Write(aten::kConvolution, {.input = gradient,
                                     .weight = args.weight,
                                     .stride = strides,
                                     .padding = pads,
                                     .dilation = dilations,
                                     .transposed = true,
                                     .output_padding = extra,
                                     .groups = groups});
  }
  if (wanted[1] != 0) {
    // The batch takes the place of the channels, and the gradient that of the weights.
    const Tensor& by_group =
        steps.View(x, {x.shape[0], groups, x.shape[1] / groups, x.shape[2], x.shape[3]});
    const Tensor& swapped =
        steps.View(steps.Permute(by_group, {2, 1, 0, 3, 4}),
                   {x.shape[1] / groups, groups * x.shape[0], x.shape[2], x.shape[3]});
    const Tensor* sums = &steps.Make(aten::kConvolution,
                                     {.input = swapped,
                                      .weight = steps.Permute(gradient, {1, 0, 2, 3}),
                                      .stride = dilations,
                                      .padding = pads,
                                      .dilation = strides,
                                      .transposed = false,
                                      .output_padding = Shape{0},
                                      .groups = groups},
                                     x.dtype, 4);
    for (const int dim : {2, 3})
      sums =
          &steps.Make(aten::kNarrowCopy,
                      {.self = *sums, .dim = dim, .start = 0, .length = filter[dim]}, x.dtype, 4);
    steps.Write(aten::kPermuteCopy, {*sums, Shape{1, 0, 2, 3}}, 1);
  }
  if (wanted[2] != 0) steps.Write(aten::kSum, {gradient, Shape{0, 2, 3}}, 2);
  return steps.Finish();
}

// A tensor of rank 3 or 4 as [N, C, H, W].
absl::StatusOr<Shape> ImagesOf(const Shape& shape) {
  PTERON_REQUIRE(shape.rank() == 3 || shape.rank() == 4, "it takes images, not ", shape);
  return shape.rank() == 4 ? shape : Shape{1, shape[0], shape[1], shape[2]};
}

// `shape`, with another height and width.
Shape Resized(Shape shape, int64_t height, int64_t width) {
  shape[shape.rank() - 2] = height;
  shape.back() = width;
  return shape;
}

absl::Status AveragePool(Call& call, const Args<aten::AvgPool2d>& args) {
  PTERON_ASSIGN_OR_RETURN(const Shape images, ImagesOf(args.self.shape));
  const Shape kernel = PerAxis(args.kernel_size, 2, {0});
  const Shape strides = PerAxis(args.stride, 2, kernel);
  const Shape pads = PerAxis(args.padding, 4, {0});
  Steps steps(call);
  const Tensor& x = ChannelsLast(steps, steps.View(args.self, images));
  const Tensor& result =
      args.divisor_override ? steps.Map(aten::kDivScalar, {steps.Make(native::kSumPool,
                                                                      {.input = x,
                                                                       .kernel = kernel,
                                                                       .strides = strides,
                                                                       .pads = pads,
                                                                       .dilations = Shape{1, 1},
                                                                       .ceil_mode = args.ceil_mode},
                                                                      DType::kFloat32, 4),
                                                           *args.divisor_override})
                            : steps.Make(native::kAveragePool,
                                         {.input = x,
                                          .kernel = kernel,
                                          .strides = strides,
                                          .pads = pads,
                                          .dilations = Shape{1, 1},
                                          .ceil_mode = args.ceil_mode,
                                          .count_pads = args.count_include_pad},
                                         DType::kFloat32, 4);
  steps.Store(steps.View(steps.Permute(result, ToChannelsFirst(4)),
                         Resized(args.self.shape, result.shape[1], result.shape[2])));
  return steps.Finish();
}

absl::Status AdaptiveAveragePool(Call& call, const Args<aten::AdaptiveAvgPool2d>& args) {
  PTERON_ASSIGN_OR_RETURN(const Shape images, ImagesOf(args.self.shape));
  const Shape sizes = PerAxis(args.output_size, 2, {1});
  Steps steps(call);
  const Tensor& x = steps.Cast(args.self, DType::kFloat64);
  const Tensor& result =
      steps.Temporary(DType::kFloat64, Resized(args.self.shape, sizes[0], sizes[1]));
  PTERON_REQUIRE(std::max({images[2], images[3], sizes[0], sizes[1]}) < (1 << 30),
                 "the images are too large");
  for (int64_t i = 0; steps.running() && i < result.element_count(); ++i) {
    const auto range = [&](int axis, int64_t at) {
      return std::pair(at * images[2 + axis] / sizes[axis],
                       CeilDiv((at + 1) * images[2 + axis], sizes[axis]));
    };
    const auto [top, bottom] = range(0, i / sizes[1] % sizes[0]);
    const auto [left, right] = range(1, i % sizes[1]);
    const double* plane = x.as<double>() + i / sizes.element_count() * images[2] * images[3];
    double sum = 0;
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t at = left; at < right; ++at) sum += plane[y * images[3] + at];
    }
    result.as<double>()[i] = sum / static_cast<double>((bottom - top) * (right - left));
  }
  steps.Store(result);
  return steps.Finish();
}

// Gives the values, and their positions within each plane.
absl::Status MaxPool(Call& call, const Args<aten::MaxPool2dWithIndices>& args) {
  PTERON_ASSIGN_OR_RETURN(const Shape images, ImagesOf(args.self.shape));
  const Shape kernel = PerAxis(args.kernel_size, 2, {0});
  Steps steps(call);
  const Tensor& found = steps.Make(native::kMaxPoolIndices,
                                   {.input = ChannelsLast(steps, steps.View(args.self, images)),
                                    .kernel = kernel,
                                    .strides = PerAxis(args.stride, 2, kernel),
                                    .pads = PerAxis(args.padding, 4, {0}),
                                    .dilations = PerAxis(args.dilation, 2, {1}),
                                    .ceil_mode = args.ceil_mode},
                                   DType::kInt64, 4);
  const int64_t planes = images[0] * images[1];
  const Tensor& positions = steps.View(steps.Permute(found, ToChannelsFirst(4)),
                                       {planes, found.shape[1] * found.shape[2]});
  const Tensor& x = steps.View(args.self, {planes, images[2] * images[3]});
  const Shape shape = Resized(args.self.shape, found.shape[1], found.shape[2]);
  steps.Store(steps.View(
      steps.Make(aten::kGather, {.self = x, .dim = 1, .index = positions}, x.dtype, 2), shape));
  steps.Store(steps.View(positions, shape), 1);
  return steps.Finish();
}

absl::Status MaxPoolBackward(Call& call, const Args<aten::MaxPool2dWithIndicesBackward>& args) {
  PTERON_ASSIGN_OR_RETURN(const Shape pooled, ImagesOf(args.grad_output.shape));
  PTERON_ASSIGN_OR_RETURN(const Shape images, ImagesOf(args.self.shape));
  const DType dtype = args.grad_output.dtype;
  const Shape rows = {pooled[0] * pooled[1], pooled[2] * pooled[3]};
  Steps steps(call);
  const Tensor& zeros =
      steps.Make(aten::kZeros, {Shape{images[0] * images[1], images[2] * images[3]}}, dtype, 2);
  const Tensor& sums = steps.Make(native::kScatter,
                                  {.input = zeros,
                                   .dim = 1,
                                   .indices = steps.View(args.indices, rows),
                                   .updates = steps.View(args.grad_output, rows),
                                   .reduction = "add"},
                                  dtype, 2);
  steps.Store(steps.View(sums, args.self.shape));
  return steps.Finish();
}

// The scales give the sizes if there are none. With antialiasing, a positive one also sets the
// step.
template <bool kAntialias>
absl::Status UpsampleBilinear(Call& call, const Tensor& x, Integers sizes,
                              std::span<const double> scales, bool corners) {
  PTERON_REQUIRE(x.rank() == 4 && (sizes.size() == 2 || (!kAntialias && scales.size() == 2)),
                 "it takes images, and two sizes or two scales");
  Steps steps(call);
  const Tensor* result = &steps.Cast(x, DType::kFloat32);
  for (const int axis : {1, 0}) {
    const auto input = static_cast<double>(x.shape[2 + axis]);
    double scale = kAntialias || sizes.size() != 2 ? scales[axis] : 0;
    const double size =
        sizes.size() == 2 ? static_cast<double>(sizes[axis]) : std::floor(input * scale);
    PTERON_REQUIRE(size >= 1 && size <= kMaxTensorBytes, "cannot resize ", input, " elements to ",
                   size);

    if (kAntialias && corners && input > 1 && size > 1) scale = (size - 1) / (input - 1);
    const Tensor& factor =
        steps.Make(aten::kScalarTensor, {scale > 0 ? scale : size / input}, DType::kFloat32, 0);
    result = &steps.Make(native::kResize,
                         {.input = *result,
                          .dim = 2 + axis,
                          .size = static_cast<int64_t>(size),
                          .scale = &factor,
                          .mode = "linear",
                          .coordinates = corners && !kAntialias ? "align_corners" : "half_pixel",
                          .exclude_outside = kAntialias,
                          .antialias = kAntialias},
                         DType::kFloat32, 4);
  }
  steps.Store(kAntialias && !IsFloating(call.output().dtype) ? steps.Map(aten::kRound, {*result})
                                                             : *result);
  return steps.Finish();
}

// Mode 0 is linear here, and 1 is nearest.
absl::Status GridSample(Call& call, const Args<aten::GridSampler2d>& args) {
  PTERON_REQUIRE(args.input.rank() == 4, "it takes images, not ", args.input.shape);
  Steps steps(call);
  const int64_t mode = args.interpolation_mode == 2 ? 2 : args.interpolation_mode ^ 1;
  StoreChannelsFirst(steps, call,
                     steps.Make(native::kGridSample,
                                {.input = ChannelsLast(steps, args.input),
                                 .grid = steps.Cast(args.grid, DType::kFloat32),
                                 .mode = mode,
                                 .padding = args.padding_mode,
                                 .align_corners = args.align_corners},
                                DType::kFloat32, 4));
  return steps.Finish();
}

constexpr Kernel kLayerKernels[] = {
    PTERON_KERNEL(aten::kMm, Multiply(call, args)),
    PTERON_KERNEL(aten::kBmm, Multiply(call, args)),
    PTERON_KERNEL(aten::kAddmm, MultiplyAndAdd(call, args)),
    PTERON_KERNEL(aten::kLinear, Linear(call, args)),
    PTERON_KERNEL(aten::kGlu, GatedLinearUnit(call, args)),
    PTERON_KERNEL(aten::kConvolution, Convolution(call, args)),
    PTERON_KERNEL(aten::kConvolutionBackward, ConvolutionBackward(call, args)),
    PTERON_KERNEL(aten::kAvgPool2d, AveragePool(call, args)),
    PTERON_KERNEL(aten::kAdaptiveAvgPool2d, AdaptiveAveragePool(call, args)),
    PTERON_KERNEL(aten::kMaxPool2dWithIndices, MaxPool(call, args)),
    PTERON_KERNEL(aten::kMaxPool2dWithIndicesBackward, MaxPoolBackward(call, args)),
    PTERON_KERNEL(aten::kUpsampleBilinear2d,
                  UpsampleBilinear<false>(call, args.input, args.output_size.value_or(Integers()),
                                          args.scale_factors.value_or(std::span<const double>()),
                                          args.align_corners)),
    PTERON_KERNEL(aten::kUpsampleBilinear2dAa,
                  UpsampleBilinear<true>(call, args.self, args.output_size,
                                         std::array{args.scales_h.value_or(0).real(),
                                                    args.scales_w.value_or(0).real()},
                                         args.align_corners)),
    PTERON_KERNEL(aten::kGridSampler2d, GridSample(call, args)),
};

constexpr auto kLayerParts = NamesOf(
    aten::kAdd, aten::kConvolution, aten::kDivScalar, aten::kGather, aten::kMul, aten::kMulScalar,
    aten::kNarrowCopy, aten::kPermuteCopy, aten::kRound, aten::kScalarTensor, aten::kSigmoid,
    aten::kSum, aten::kToCopy, aten::kZeros, native::kAveragePool, native::kConvolution,
    native::kDepthwiseConvolution, native::kGridSample, native::kMatmul, native::kMaxPoolIndices,
    native::kResize, native::kScatter, native::kSumPool);

}  // namespace

KernelList LayerKernels() { return {kLinked<kLayerKernels>, kLayerParts}; }

}  // namespace pteron::kernels
