// Quantisation. Arithmetic is done in float32, on the values that quantised tensors stand for.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "kernels/core/elementwise.h"
#include "kernels/core/steps.h"
#include "kernels/core/table.h"
#include "kernels/simd/simd.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/native.h"
#include "ops/quantized.h"
#include "ops/rearrange.h"

namespace pteron::kernels {
namespace {

// The scale and the zero point are scalars, or broadcast.
absl::Status Quantize(Call& call, const auto& args) {
  const auto row = [&]<typename T>(const T* const* in, T* out, int64_t count) {
    const auto low = static_cast<T>(args.quant_min);
    const auto high = static_cast<T>(args.quant_max);
    for (int64_t i = 0; i < count; ++i) {
      const float steps = static_cast<float>(in[0][i]) * (1 / static_cast<float>(in[1][i]));
      out[i] = std::min(std::max(std::nearbyint(steps) + in[2][i], low), high);
    }
    return true;
  };
  return RunElementwise(call, {args.input, args.scale, args.zero_point}, {row, row});
}

absl::Status Dequantize(Call& call, const AnyArgument& x, const AnyArgument& scale,
                        const AnyArgument& zero_point) {
  return RunElementwise(call, {x, scale, zero_point},
                        RowsOf<3, Domain::kFloats>([](auto steps, auto step, auto zero) {
                          return (steps - zero) * step;
                        }));
}

// Applies `op` with a scale for each index along `channel_axis` or, without one, for each row.
absl::Status Along(Call& call, const auto& op, const auto& args, const Tensor* zero_points,
                   std::optional<int64_t> channel_axis) {
  const Tensor& x = args.input;
  PTERON_ASSIGN_OR_RETURN(const int axis, ResolveDim(channel_axis.value_or(-1), x.rank()));
  Shape along = channel_axis ? Shape::Filled(x.rank(), 1) : x.shape;
  along[axis] = channel_axis ? x.shape[axis] : 1;
  Steps steps(call);
  const Tensor& scales = steps.View(steps.Cast(args.scales, DType::kFloat32), along);
  const Tensor& zeros = zero_points != nullptr
                            ? steps.View(*zero_points, along)
                            : steps.Make(aten::kScalarTensor, {0}, DType::kFloat32, 0);
  steps.Write(op, {.input = x,
                   .scale = scales,
                   .zero_point = zeros,
                   .quant_min = args.quant_min,
                   .quant_max = args.quant_max,
                   .dtype = args.dtype});
  return steps.Finish();
}

absl::Status Add(Call& call, const Args<quantized::Add>& args) {
  Steps steps(call);
  const auto real = [&](const Tensor& x, Scalar scale, int64_t zero_point) -> const Tensor& {
    return steps.Make(quantized::kDequantizePerTensor,
                      {.input = x,
                       .scale = scale,
                       .zero_point = zero_point,
                       .quant_min = 0,
                       .quant_max = 0,
                       .dtype = 0},
                      DType::kFloat32, x.rank());
  };
  const Tensor& sum = steps.Map(aten::kAdd, {real(args.a, args.a_scale, args.a_zero_point),
                                             real(args.b, args.b_scale, args.b_zero_point)});
  steps.Write(quantized::kQuantizePerTensor, {.input = sum,
                                              .scale = args.out_scale,
                                              .zero_point = args.out_zero_point,
                                              .quant_min = args.out_quant_min,
                                              .quant_max = args.out_quant_max,
                                              .dtype = 0});
  return steps.Finish();
}

// The range of some values, stretched to hold zero.
std::pair<float, float> RangeOf(const float* values, int64_t count) {
  std::pair<float, float> range;
  for (int64_t i = 0; i < count; ++i)
    range = {std::min(range.first, values[i]), std::max(range.second, values[i])};
  return range;
}

// Gives scales and zero points, for the whole tensor or for each of its rows.
template <bool kPerToken>
absl::Status ChooseParameters(Call& call, const Tensor& x, int64_t quant_min, int64_t quant_max) {
  constexpr double kLeastScale = 6.1e-5F;
  Shape shape = kPerToken ? x.shape : Shape::Filled(call.output().rank(), 1);
  if (kPerToken && x.rank() > 0) shape.back() = 1;
  const auto low = static_cast<double>(quant_min);
  const auto high = static_cast<double>(quant_max);
  PTERON_REQUIRE(low < high && high - low < 0x1p33, "the range from ", low, " to ", high,
                 " is empty or too wide");
  if (call.planning()) {
    PTERON_RETURN_IF_ERROR(call.DeclareOutput(1, DType::kInt64, shape));
    return call.Declare(DType::kFloat64, shape);
  }
  const int64_t length = x.element_count() / shape.element_count();
  for (int64_t row = 0; row < shape.element_count(); ++row) {
    const auto [least, most] = RangeOf(x.as<float>() + row * length, length);
    double scale = (double{most} - least) / (high - low);
    if (!std::isfinite(1 / static_cast<float>(scale))) scale = 0.1;
    const double zero = low - least / scale;
    call.output(0).as<double>()[row] = std::max(scale, kLeastScale);
    call.output(1).as<int64_t>()[row] =
        std::llrint(std::isnan(zero) ? low : std::clamp(zero, low, high));
  }
  return absl::OkStatus();
}

absl::Status RoundToGrid(Call& call, const Args<native::RoundToGrid>& args) {
  const auto row = [&](const float* const* in, float* out, int64_t count) {
    const auto zero = static_cast<float>(args.zero_point);
    simd::RoundToGrid(in[0], static_cast<float>(args.scale.real()),
                      static_cast<float>(args.quant_min) - zero,
                      static_cast<float>(args.quant_max) - zero, out, count);
    return true;
  };
  return RunElementwise(call, {args.input}, {row});
}

absl::Status RoundToOwnGrid(Call& call, const Args<native::RoundToOwnGrid>& args) {
  const Tensor& x = args.input;
  if (call.planning()) return call.Declare(DType::kFloat32, x.shape);
  const int64_t length = x.shape.Product(
      x.rank() - static_cast<int>(std::clamp<int64_t>(args.inner_rank, 0, x.rank())), x.rank());
  call.ForRanges(x.element_count() / length, 2 * length, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const float* in = x.as<float>() + row * length;
      const auto [least, most] = RangeOf(in, length);
      const float per_unit = least == most ? 1 : 255 / (most - least);
      const float zero = std::nearbyint(std::clamp(-128 - least * per_unit, -128.0F, 127.0F));
      simd::RoundToGrid(in, 1 / per_unit, -128 - zero, 127 - zero,
                        call.output().as<float>() + row * length, length);
    }
  });
  return absl::OkStatus();
}

absl::Status UnpackBits(Call& call, const Args<native::UnpackBits>& args) {
  const Tensor& x = args.bytes;
  const int64_t bits = args.bits;
  PTERON_REQUIRE(x.element_size() == 1 && x.rank() > 0 && (bits == 2 || bits == 4),
                 "cannot take values of ", bits, " bits from ", x.dtype, x.shape);
  const int64_t per_byte = 8 / bits;
  Shape shape = x.shape;
  shape.back() *= per_byte;
  if (call.planning()) return call.Declare(DType::kInt8, shape);
  auto* out = call.output().as<int8_t>();
  for (const uint8_t byte : x.view().elements<uint8_t>()) {
    for (int64_t i = 0; i < per_byte; ++i) {
      const int64_t shift = bits * (args.low_bits_first ? i : per_byte - 1 - i);
      *out++ = static_cast<int8_t>((byte >> shift & ((1 << bits) - 1)) - (1 << (bits - 1)));
    }
  }
  return absl::OkStatus();
}

// Rows of integers as floats. Scales and zero points are [rows] or [rows, groups].
const Tensor& ScaleRows(Steps& steps, const Tensor& rows, const Tensor& scales,
                        const Tensor* zeros) {
  const int64_t groups = scales.rank() == 2 ? std::max<int64_t>(scales.shape[1], 1) : 1;
  const int64_t length = CeilDiv(rows.shape[1], groups);
  const Tensor* values = &steps.Cast(rows, DType::kFloat32);
  values = &steps.Make(aten::kConstantPadNd, {*values, Shape{0, groups * length - rows.shape[1]}},
                       DType::kFloat32, 2);
  values = &steps.View(*values, {rows.shape[0], groups, length});
  const Shape along = {rows.shape[0], groups, 1};
  if (zeros != nullptr) values = &steps.Map(aten::kSub, {*values, steps.View(*zeros, along)});
  values = &steps.View(steps.Map(aten::kMul, {*values, steps.View(scales, along)}),
                       {rows.shape[0], groups * length});
  return steps.Make(aten::kNarrowCopy,
                    {.self = *values, .dim = 1, .start = 0, .length = rows.shape[1]},
                    DType::kFloat32, 2);
}

template <int kBits>
absl::Status Embedding(Call& call, const auto& args) {
  Shape shape = args.indices.shape;
  PTERON_REQUIRE(args.weight.rank() == 2 && shape.rank() < kMaxRank,
                 "cannot look up indices of shape ", shape, " in ", args.weight.shape);
  Steps steps(call);
  const Tensor& indices = steps.View(args.indices, {shape.element_count()});
  const auto take = [&](const Tensor& table) {
    return &steps.Make(aten::kIndexSelect, {.self = table, .dim = 0, .index = indices}, table.dtype,
                       table.rank());
  };
  const Tensor& rows =
      kBits == 8
          ? *take(args.weight)
          : steps.Make(native::kUnpackBits,
                       {.bytes = *take(args.weight), .bits = kBits, .low_bits_first = kBits == 2},
                       DType::kInt8, 2);
  shape.push_back(rows.shape[1]);
  steps.Store(
      steps.View(ScaleRows(steps, rows, *take(args.weight_scales),
                           args.weight_zero_points ? take(*args.weight_zero_points) : nullptr),
                 shape));
  return steps.Finish();
}

// The weights are int8, with scales for their rows.
template <bool kTransposed>
absl::Status MixedProduct(Call& call, const auto& args) {
  PTERON_REQUIRE(args.input.rank() == 2 && args.weight.rank() == 2, "it takes two matrices");
  Steps steps(call);
  const Tensor& weights =
      ScaleRows(steps, args.weight, args.weight_scales, args.weight_zero_points);
  steps.Store(steps.Make(native::kMatmul,
                         {.left = steps.Cast(args.input, DType::kFloat32),
                          .right = weights,
                          .transposed = kTransposed},
                         DType::kFloat32, 2));
  return steps.Finish();
}

constexpr auto& kQuantize = quantized::kQuantizePerTensorByTensors;
constexpr auto& kDequantize = quantized::kDequantizePerTensorByTensors;

constexpr Kernel kQuantizeKernels[] = {
    PTERON_KERNEL(quantized::kQuantizePerTensor, Quantize(call, args)),
    PTERON_KERNEL(quantized::kQuantizePerTensorByTensors, Quantize(call, args)),
    PTERON_KERNEL(quantized::kDequantizePerTensor,
                  Dequantize(call, args.input, args.scale, args.zero_point)),
    PTERON_KERNEL(quantized::kDequantizePerTensorByTensors,
                  Dequantize(call, args.input, args.scale, args.zero_point)),
    PTERON_KERNEL(quantized::kQuantizePerChannel,
                  Along(call, kQuantize, args, &args.zero_points, args.axis)),
    PTERON_KERNEL(quantized::kDequantizePerChannel,
                  Along(call, kDequantize, args, args.zero_points, args.axis)),
    PTERON_KERNEL(quantized::kQuantizePerToken,
                  Along(call, kQuantize, args, &args.zero_points, {})),
    PTERON_KERNEL(quantized::kDequantizePerToken,
                  Along(call, kDequantize, args, &args.zero_points, {})),
    PTERON_KERNEL(quantized::kAdd, Add(call, args)),
    PTERON_KERNEL(quantized::kChooseQparams,
                  ChooseParameters<false>(call, args.input, args.quant_min, args.quant_max)),
    PTERON_KERNEL(quantized::kChooseQparamsPerTokenAsymmetric,
                  ChooseParameters<true>(call, args.input, -128, 127)),
    PTERON_KERNEL(quantized::kEmbeddingByte, Embedding<8>(call, args)),
    PTERON_KERNEL(quantized::kEmbeddingByteDtype, Embedding<8>(call, args)),
    PTERON_KERNEL(quantized::kEmbedding4bit, Embedding<4>(call, args)),
    PTERON_KERNEL(quantized::kEmbedding4bitDtype, Embedding<4>(call, args)),
    PTERON_KERNEL(quantized::kEmbedding2bit, Embedding<2>(call, args)),
    PTERON_KERNEL(quantized::kEmbedding2bitDtype, Embedding<2>(call, args)),
    PTERON_KERNEL(quantized::kMixedMm, MixedProduct<false>(call, args)),
    PTERON_KERNEL(quantized::kMixedLinear, MixedProduct<true>(call, args)),
    PTERON_KERNEL(native::kRoundToGrid, RoundToGrid(call, args)),
    PTERON_KERNEL(native::kRoundToOwnGrid, RoundToOwnGrid(call, args)),
    PTERON_KERNEL(native::kUnpackBits, UnpackBits(call, args)),
};

constexpr auto kQuantizeParts = NamesOf(
    aten::kAdd, aten::kConstantPadNd, aten::kIndexSelect, aten::kMul, aten::kNarrowCopy,
    aten::kPermuteCopy, aten::kScalarTensor, aten::kSub, aten::kToCopy, native::kMatmul,
    native::kUnpackBits, quantized::kDequantizePerTensor, quantized::kDequantizePerTensorByTensors,
    quantized::kQuantizePerTensor, quantized::kQuantizePerTensorByTensors);

}  // namespace

KernelList QuantizeKernels() { return {kLinked<kQuantizeKernels>, kQuantizeParts}; }

}  // namespace pteron::kernels
