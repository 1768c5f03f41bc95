// The short-time Fourier transform of real signals.
#include "kernels/simd/spectrum.h"

#include "base/arithmetic.h"
#include "kernels/core/table.h"
#include "kernels/core/transpose.h"
#include "ops/native.h"

namespace pteron::kernels {
namespace {

// Sets `count` columns of `lanes` to the frames from `first` on, which count through all the
// signals.
void GatherFrames(const Args<native::Spectrum>& args, int64_t frames, int64_t first, int64_t count,
                  int64_t lanes, float* columns) {
  const int64_t length = args.window.shape[0];
  const int64_t samples = args.input.shape.back();
  if (count < lanes) std::fill_n(columns, length * lanes, 0.0F);
  for (int64_t i = first, run = 0; i < first + count; i += run) {
    run = frames == 1 ? count : std::min(first + count - i, frames - i % frames);
    Transpose32(args.input.as<float>() + i / frames * samples + i % frames * args.step,
                frames == 1 ? samples : args.step, run, length, columns + (i - first), lanes);
  }
}

absl::Status Spectrum(Call& call, const Args<native::Spectrum>& args) {
  const int64_t length = args.window.element_count();
  PTERON_REQUIRE(args.window.rank() == 1 && simd::IsFastLength(length) &&
                     args.roots.shape == Shape({length, 2}),
                 "there is no transform for a window of shape ", args.window.shape,
                 " and roots of shape ", args.roots.shape);
  Shape shape = args.input.shape;
  PTERON_REQUIRE(shape.rank() > 0 && shape.rank() < kMaxRank && args.step > 0 &&
                     length - shape.back() <= args.step,
                 "a signal of shape ", shape, " has no frames of ", length, " at steps of ",
                 args.step);
  const int64_t frames = shape.back() < length ? 0 : (shape.back() - length) / args.step + 1;
  const int64_t width = length + 2;
  if (call.planning()) {
    shape.back() = frames;
    shape.push_back(width);
    return call.Declare(DType::kFloat32, shape,
                        {.per_thread = 2 * width * simd::kMostFramesAtOnce * 4});
  }
  const simd::FrameTransform transform{length, args.window.as<float>(), args.roots.as<float>(),
                                       args.interleaved};
  const int64_t lanes = simd::FramesAtOnce();
  const int64_t all = call.output().element_count() / width;
  call.ForRanges(CeilDiv(all, lanes), 4 * width * lanes, [&](int64_t begin, int64_t end, int slot) {
    auto* const columns = call.thread_scratch<float>(slot);
    for (int64_t first = begin * lanes; first < end * lanes; first += lanes) {
      const int64_t count = std::min(lanes, all - first);
      GatherFrames(args, frames, first, count, lanes, columns);
      Transpose32(simd::TransformFrames(transform, columns, columns + width * lanes), lanes, width,
                  count, call.output().as<float>() + first * width, width);
    }
  });
  return absl::OkStatus();
}

constexpr Kernel kSpectrumKernels[] = {PTERON_KERNEL(native::kSpectrum, Spectrum(call, args))};

}  // namespace

KernelList SpectrumKernels() { return {kLinked<kSpectrumKernels>}; }

}  // namespace pteron::kernels
