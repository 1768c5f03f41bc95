// Fast Fourier transforms in float32: of the frames of real signals, and of complex rows.
#include "kernels/simd/spectrum.h"

#include "base/arithmetic.h"
#include "kernels/core/table.h"
#include "kernels/core/transpose.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

using Result = simd::FrameTransform::Result;

struct FrameSource {
  // Sets `count` columns of `lanes` to the frames from `first` on, counted through all the signals.
  void Gather(int64_t first, int64_t count, int64_t lanes, float* columns) const {
    for (int64_t i = first, run = 0; i < first + count; i += run) {
      run = frames == 1 ? count : std::min(first + count - i, frames - i % frames);
      Transpose32(signals + i / frames * samples + i % frames * step, frames == 1 ? samples : step,
                  run, length, columns + (i - first), lanes);
    }
  }

  const float* signals;
  int64_t samples;  // of a signal
  int64_t frames;   // of a signal
  int64_t step;
  int64_t length;  // of a frame; a longer transform gets zeros after it
};

int64_t BytesForFrames(int64_t length) { return 2 * (length + 2) * simd::kMostFramesAtOnce * 4; }

// Each row of the output gets `width` of a frame's results, which are so many `apart`.
void TransformAll(const Call& call, const FrameSource& source,
                  const simd::FrameTransform& transform, int64_t width, int64_t apart = 1) {
  const int64_t lanes = simd::FramesAtOnce();
  const int64_t floats = (transform.length + 2) * lanes;
  const int64_t all = call.output().element_count() / width;
  call.ForRanges(CeilDiv(all, lanes), 4 * floats, [&](int64_t begin, int64_t end, int slot) {
    auto* const columns = call.thread_scratch<float>(slot);
    for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
      const int64_t count = std::min(lanes, all - first);
      std::fill(columns + (count < lanes ? 0 : source.length * lanes), columns + floats, 0.0F);
      source.Gather(first, count, lanes, columns);
      Transpose32(simd::TransformFrames(transform, columns, columns + floats), apart * lanes, width,
                  count, call.output().as<float>() + first * width, width);
    }
  });
}

absl::StatusOr<int64_t> LengthOf(const Tensor& roots) {
  PTERON_REQUIRE(roots.rank() == 2 && roots.shape[1] == 2 && simd::IsFastLength(roots.shape[0]),
                 "there is no transform for roots of shape ", roots.shape);
  return roots.shape[0];
}

absl::Status Spectrum(Call& call, const Args<native::Spectrum>& args) {
  PTERON_ASSIGN_OR_RETURN(const int64_t length, LengthOf(args.roots));
  PTERON_REQUIRE(args.window.shape == Shape({length}), "a window of shape ", args.window.shape,
                 " does not fit frames of ", length);
  Shape shape = args.input.shape;
  PTERON_REQUIRE(shape.rank() > 0 && shape.rank() < kMaxRank && args.step > 0 &&
                     length - shape.back() <= args.step,
                 "a signal of shape ", shape, " has no frames of ", length, " at steps of ",
                 args.step);
  const int64_t samples = shape.back();
  const int64_t frames = samples < length ? 0 : (samples - length) / args.step + 1;
  if (call.planning()) {
    shape.back() = frames;
    shape.push_back(length + 2);
    return call.Declare(DType::kFloat32, shape, {.per_thread = BytesForFrames(length)});
  }
  TransformAll(call, {args.input.as<float>(), samples, frames, args.step, length},
               {length, args.window.as<float>(), args.roots.as<float>(),
                args.interleaved ? Result::kInterleaved : Result::kParts},
               length + 2);
  return absl::OkStatus();
}

// An inverse is the conjugate of the transform of the conjugate. For a real signal, each bin also
// stands in for its mirror image.
absl::Status ComplexTransform(Call& call, const Args<native::ComplexTransform>& args) {
  PTERON_ASSIGN_OR_RETURN(const int64_t length, LengthOf(args.roots));
  const int64_t points = length / 2;
  const int64_t given = args.to_real ? points / 2 + 1 : points;
  Shape shape = args.input.shape;
  PTERON_REQUIRE(shape.rank() >= 2 && shape.back() == 2 && shape[shape.rank() - 2] == given,
                 "an input of shape ", shape, " is not ", Counted(given, "complex number"));
  if (call.planning()) {
    shape[shape.rank() - 2] = points;
    if (args.to_real) shape.back() = 1;
    return call.Declare(DType::kFloat32, shape, {length * 4, BytesForFrames(length)});
  }
  auto* const factors = call.shared_scratch<float>();
  const float scale = args.inverse ? 1 / static_cast<float>(points) : 1;
  for (int64_t k = 0; k < points; ++k) {
    factors[2 * k] = args.to_real && k != 0 && 2 * k != points ? 2 * scale : scale;
    factors[2 * k + 1] = args.inverse ? -factors[2 * k] : factors[2 * k];
  }
  const int64_t apart = args.to_real ? 2 : 1;
  TransformAll(call, {args.input.as<float>(), 2 * given, 1, 0, 2 * given},
               {length, factors, args.roots.as<float>(),
                args.inverse && !args.to_real ? Result::kConjugate : Result::kComplex},
               length / apart, apart);
  return absl::OkStatus();
}

constexpr Kernel kSpectrumKernels[] = {
    PTERON_KERNEL(native::kSpectrum, Spectrum(call, args)),
    PTERON_KERNEL(native::kComplexTransform, ComplexTransform(call, args)),
};

}  // namespace

KernelList SpectrumKernels() { return {kLinked<kSpectrumKernels>}; }

}  // namespace pteron::kernels
