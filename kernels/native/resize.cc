// Resampling along one dimension. Every interpolation here is separable, so resizing an image is
// one call for each dimension, in any layout.
#include <cmath>
#include <cstring>

#include "base/cast.h"
#include "kernels/core/cubic.h"
#include "kernels/core/strided.h"
#include "kernels/core/table.h"
#include "kernels/native/nearest.h"
#include "kernels/simd/resample.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

constexpr std::string_view kModes[] = {
    "linear", "cubic", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"};
constexpr std::string_view kCoordinateModes[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"};

using Taps = simd::ResampleTaps;

// For the modes that blend.
class Sampler {
 public:
  Sampler(const Args<native::Resize>& args, int64_t input)
      : args_(args),
        mode_(args_.mode),
        coordinates_(args_.coordinates),
        input_(input),
        in_(static_cast<float>(input)),
        out_(static_cast<float>(args_.size)),
        scale_(args_.scale ? *FloatsOf(args_.scale) : out_ / in_) {}

  float scale() const { return scale_; }

  // Fills up to `room` weights.
  Taps Sample(int64_t output, float* weights, int64_t room) const {
    float x = SourceOf(static_cast<float>(output));
    if (coordinates_ == "tf_crop_and_resize" && !(x >= 0 && x <= in_ - 1)) return {0, 0};
    x = std::isnan(x) ? 0 : std::clamp(x, -in_ - 2, 2 * in_ + 2);
    const float shrink = args_.antialias ? std::clamp(scale_, 0.5F / in_, 1.0F) : 1;
    const float reach = (mode_ == "cubic" ? 2.0F : 1.0F) / shrink;
    const auto low = static_cast<int64_t>(std::floor(x - reach)) + 1;
    const auto high = static_cast<int64_t>(std::ceil(x + reach)) - 1;
    const Taps taps{Inside(low), std::min(Inside(high) - Inside(low) + 1, room)};
    std::fill_n(weights, taps.count, 0.0F);
    float total = 0;
    for (int64_t i = low; i <= high; ++i) {
      if (i != Inside(i) && args_.exclude_outside) continue;
      const float distance = (static_cast<float>(i) - x) * shrink;
      const float weight =
          mode_ == "cubic"
              ? CubicWeight(distance, static_cast<float>(args_.cubic_coefficient.real()))
              : 1 - std::fabs(distance);
      weights[std::min(Inside(i) - taps.first, room - 1)] += weight;
      total += weight;
    }
    for (int64_t i = 0; i < taps.count; ++i) weights[i] /= total;
    return taps;
  }

 private:
  int64_t Inside(int64_t index) const { return std::clamp<int64_t>(index, 0, input_ - 1); }

  float SourceOf(float x) const {
    if (coordinates_ == "asymmetric") return x / scale_;
    if (coordinates_ == "tf_half_pixel_for_nn") return (x + 0.5F) / scale_;
    if (coordinates_ == "align_corners") return out_ > 1 ? x * (in_ - 1) / (out_ - 1) : 0;
    if (coordinates_ == "tf_crop_and_resize") {
      const float start = args_.region ? FloatsOf(args_.region)[0] : 0;
      const float end = args_.region ? FloatsOf(args_.region)[1] : 1;
      return out_ > 1 ? start * (in_ - 1) + x * (end - start) * (in_ - 1) / (out_ - 1)
                      : (start + end) * (in_ - 1) / 2;
    }
    if (coordinates_ == "pytorch_half_pixel" && out_ <= 1) return 0;
    const float offset =
        coordinates_ == "half_pixel_symmetric" ? in_ / 2 * (1 - out_ / (scale_ * in_)) : 0;
    return offset + (x + 0.5F) / scale_ - 0.5F;
  }

  const Args<native::Resize>& args_;
  std::string_view mode_;
  std::string_view coordinates_;
  int64_t input_;
  float in_;
  float out_;
  float scale_;
};

// For the modes that do not blend. Each position has `bytes`.
void CopyNearest(const std::byte* line, std::span<const Taps> taps, int64_t bytes, DType dtype,
                 double extrapolation, std::byte* target) {
  size_t i = 0;
  for (; bytes == 4 && i < taps.size() && taps[i].count > 0; ++i, target += 4)
    std::memcpy(target, line + taps[i].first * 4, 4);
  for (const Taps& each : taps.subspan(i)) {
    if (each.count <= 0) {
      for (int64_t k = 0; k * static_cast<int64_t>(ElementSize(dtype)) < bytes; ++k)
        StoreAs(dtype, target, k, extrapolation);
    } else {
      CopyElements(target, line + each.first * bytes, bytes);
    }
    target += bytes;
  }
}

absl::Status Resize(Call& call, const Args<native::Resize>& args) {
  const Tensor& x = args.input;
  PTERON_ASSIGN_OR_RETURN(const int dim, ResolveDim(args.dim, x.rank()));
  const Around from(x.shape, dim);
  const int64_t size = args.size;
  const bool blends = args.mode == "linear" || args.mode == "cubic";
  PTERON_REQUIRE(size >= 0 && size < (int64_t{1} << 31) && (from.size > 0 || size == 0),
                 "cannot resize ", from.size, " elements to ", size);
  // The size is the floor of input * scale, which bounds how far an antialiasing filter reaches.
  const int64_t room =
      args.antialias ? std::min(4 * from.size / std::max<int64_t>(size, 1) + 6, from.size) : 4;
  if (call.planning()) {
    PTERON_REQUIRE(std::ranges::count(kModes, args.mode) == 1, "unknown mode ", Quoted(args.mode));
    PTERON_REQUIRE(std::ranges::count(kCoordinateModes, args.coordinates) == 1,
                   "unknown coordinate transformation ", Quoted(args.coordinates));
    PTERON_REQUIRE(!blends || x.dtype == DType::kFloat32, "only float32 can be interpolated");
    PTERON_REQUIRE((!args.scale || args.scale->element_count() == 1) &&
                       (!args.region || args.region->element_count() == 2),
                   "it takes one scale and a region of two numbers");
    Shape shape = x.shape;
    shape[dim] = size;
    return call.Declare(x.dtype, shape, {.shared = size * (int64_t{sizeof(Taps)} + room * 4)});
  }
  const Tensor& out = call.output();
  const Sampler sampler(args, from.size);
  PTERON_REQUIRE(sampler.scale() > 0, "the scale must be positive, not ", double{sampler.scale()});
  if (size == from.size && sampler.scale() == 1 && !args.region) {
    std::memcpy(out.data, x.data, x.byte_size());
    return absl::OkStatus();
  }
  auto* const taps = call.shared_scratch<Taps>();
  auto* const weights = reinterpret_cast<float*>(taps + size);
  if (blends) {
    for (int64_t i = 0; i < size; ++i) taps[i] = sampler.Sample(i, weights + i * room, room);
  } else {
    const NearestSource nearest(args, from.size);
    for (int64_t i = 0; i < size; ++i) {
      const std::optional<int64_t> source = nearest.Of(i);
      taps[i] = {source.value_or(0), source ? 1 : 0};
    }
  }
  const int64_t bytes = from.inner * x.element_size();
  call.ForRanges(from.outer * size, from.inner + 8, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin, count = 0; row < end; row += count) {
      const int64_t first = row % size;
      count = std::min(size - first, end - row);
      const std::byte* const line = x.as<std::byte>() + row / size * from.size * bytes;
      std::byte* const target = out.as<std::byte>() + row * bytes;
      if (!blends) {
        CopyNearest(line, {taps + first, taps + first + count}, bytes, x.dtype,
                    args.extrapolation.real(), target);
        continue;
      }
      simd::Resample({reinterpret_cast<const float*>(line), from.inner, taps + first,
                      weights + first * room, room, static_cast<float>(args.extrapolation.real()),
                      reinterpret_cast<float*>(target), count});
    }
  });
  return absl::OkStatus();
}

constexpr Kernel kResizeKernels[] = {PTERON_KERNEL(native::kResize, Resize(call, args))};

}  // namespace

KernelList ResizeKernels() { return {kLinked<kResizeKernels>}; }

}  // namespace pteron::kernels
