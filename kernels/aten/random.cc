// Operators that draw random numbers.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "base/cast.h"
#include "kernels/aten/copy.h"
#include "kernels/core/random_source.h"
#include "kernels/core/table.h"
#include "kernels/simd/elements.h"
#include "ops/create.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

constexpr int64_t kCostOfDraw = 16;

// In [0, 1), with no more bits than the dtype has, so that rounding cannot reach 1.
double Uniform(uint64_t word, DType dtype = DType::kFloat64) {
  const int bits = dtype == DType::kFloat64
                       ? 53
                       : (dtype == DType::kFloat32 ? 24 : 8 + (dtype == DType::kFloat16 ? 3 : 0));
  return static_cast<double>(static_cast<int64_t>(word >> (64 - bits) << (53 - bits))) * 0x1p-53;
}

// By the Box-Muller transform.
double Normal(const RandomStream& stream, int64_t i) {
  return std::sqrt(-2 * std::log(1 - Uniform(stream[2 * i]))) *
         std::cos(2 * std::numbers::pi * Uniform(stream[2 * i + 1]));
}

// The same in float32, where log(1 + u / (1 - u)) keeps the digits that -log(1 - u) would lose.
void FillNormal(const RandomStream& stream, int64_t begin, int64_t end, float* out) {
  using enum simd::ElementOp;
  constexpr int64_t kAtOnce = 256;
  float radii[kAtOnce];
  float angles[kAtOnce];
  for (int64_t first = begin; first < end; first += kAtOnce) {
    const int64_t count = std::min(kAtOnce, end - first);
    for (int64_t i = 0; i < count; ++i) {
      const double u = Uniform(stream[2 * (first + i)]);
      radii[i] = static_cast<float>(u / (1 - u));
      angles[i] = static_cast<float>(2 * std::numbers::pi * Uniform(stream[2 * (first + i) + 1]));
    }
    simd::Unary(kLog1p, radii, radii, count);
    simd::Binary(kAdd, radii, radii, radii, count);
    simd::Unary(kSqrt, radii, radii, count);
    simd::Unary(kCos, angles, angles, count);
    simd::Binary(kMul, radii, angles, out + first, count);
  }
}

void FillUniform(const RandomStream& stream, int64_t begin, int64_t end, float* out) {
  for (int64_t i = begin; i < end; ++i)
    out[i] = static_cast<float>(Uniform(stream[i], DType::kFloat32));
}

absl::Status Noise(Call& call, const Args<native::Noise>& args) {
  const Tensor& out = call.output();
  if (call.planning()) {
    PTERON_REQUIRE(!args.needed || args.needed->element_count() == 1, "it takes one condition");
    PTERON_ASSIGN_OR_RETURN(const Shape shape, ShapeFrom(args.size));
    return call.Declare(out.dtype, shape);
  }
  if (args.needed && LoadAs<double>(args.needed->dtype, args.needed->data, 0) == 0) {
    std::memset(out.data, 0, out.byte_size());
    return absl::OkStatus();
  }
  const RandomStream stream = call.random().NextStream(
      args.seed ? std::optional(std::bit_cast<uint64_t>(args.seed->real())) : std::nullopt);
  call.ForRanges(out.element_count(), kCostOfDraw, [&](int64_t begin, int64_t end, int) {
    if (out.dtype == DType::kFloat32)
      return (args.normal ? FillNormal : FillUniform)(stream, begin, end, out.as<float>());
    for (int64_t i = begin; i < end; ++i) {
      StoreAs(out.dtype, out.data, i,
              args.normal ? Normal(stream, i) : Uniform(stream[i], out.dtype));
    }
  });
  return absl::OkStatus();
}

// Gives the result and the mask.
absl::Status Dropout(Call& call, const Args<aten::NativeDropout>& args) {
  const Tensor& x = args.input;
  const double rate = args.train.value_or(true) ? args.p.real() : 0;
  PTERON_REQUIRE(rate >= 0 && rate <= 1, "the probability is ", rate);
  if (call.planning()) {
    PTERON_RETURN_IF_ERROR(call.DeclareOutput(1, DType::kBool, x.shape));
    return call.Declare(x.dtype, x.shape);
  }
  const RandomStream stream = call.random().NextStream(std::nullopt);
  for (int64_t i = 0; i < x.element_count(); ++i) {
    const bool kept = Uniform(stream[i]) >= rate;
    call.output(1).as<uint8_t>()[i] = kept ? 1 : 0;
    StoreAs(x.dtype, call.output().data, i,
            kept ? LoadAs<double>(x.dtype, x.data, i) / (1 - rate) : 0.0);
  }
  return absl::OkStatus();
}

// Fills in the running totals of a row's weights. False if it has no finite logit.
bool AccumulateWeights(const Tensor& logits, int64_t row, std::span<double> totals) {
  CastElements(logits.dtype, logits.as<std::byte>() + row * totals.size() * logits.element_size(),
               DType::kFloat64, totals.data(), std::ssize(totals));
  double largest = -std::numeric_limits<double>::infinity();
  for (const double logit : totals) {
    if (std::isfinite(logit)) largest = std::max(largest, logit);
  }
  double total = 0;
  for (double& each : totals) each = total += std::isfinite(each) ? std::exp(each - largest) : 0;
  return total > 0;
}

absl::Status ChooseClasses(Call& call, const Args<native::ChooseClasses>& args) {
  const Tensor& draws = args.draws;
  const Shape& shape = args.logits.shape;
  PTERON_REQUIRE(
      shape.rank() == 2 && shape[1] > 0 && draws.rank() == 2 && draws.shape[0] == shape[0],
      "draws of shape ", draws.shape, " do not fit logits of shape ", shape);
  if (call.planning()) {
    return call.Declare(DType::kInt64, draws.shape,
                        {.shared = shape[0] > 0 ? shape[1] * int64_t{sizeof(double)} : 0});
  }
  const std::span totals(call.shared_scratch<double>(), shape[1]);
  for (int64_t row = 0; row < shape[0]; ++row) {
    PTERON_REQUIRE(AccumulateWeights(args.logits, row, totals), "row ", row,
                   " has no finite logit");
    for (int64_t i = row * draws.shape[1]; i < (row + 1) * draws.shape[1]; ++i) {
      const double point = LoadAs<double>(draws.dtype, draws.data, i) * totals.back();
      call.output().as<int64_t>()[i] =
          std::upper_bound(totals.begin(), totals.end() - 1, point) - totals.begin();
    }
  }
  return absl::OkStatus();
}

constexpr Kernel kRandomKernels[] = {
    PTERON_KERNEL(aten::kRand, Noise(call, {.size = args.size, .normal = false})),
    PTERON_KERNEL(aten::kRandn, Noise(call, {.size = args.size, .normal = true})),
    PTERON_KERNEL(aten::kNativeDropout, Dropout(call, args)),
    PTERON_KERNEL(native::kNoise, Noise(call, args)),
    PTERON_KERNEL(native::kChooseClasses, ChooseClasses(call, args)),
};

}  // namespace

KernelList RandomKernels() { return {kLinked<kRandomKernels>}; }

}  // namespace pteron::kernels
