// Fast Fourier transforms of frames, with a frame in each lane.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace pteron::kernels::simd {

// Whether it is even, and has no prime factor above 5.
constexpr bool IsFastLength(int64_t length) {
  if (length <= 0 || length % 2 != 0) return false;
  for (const int64_t factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

inline constexpr int64_t kMostFramesAtOnce = 16;
int64_t FramesAtOnce();

// With a window and roots as native::Spectrum has them.
struct FrameTransform {
  enum class Result : uint8_t {
    kParts,        // of a real frame's bins: the real ones, and then the imaginary
    kInterleaved,  // the same in turns
    kComplex,      // the frame too is complex numbers, with their parts in turns
    kConjugate,    // of that
  };

  int64_t length = 0;
  const float* window = nullptr;
  const float* roots = nullptr;
  Result result = Result::kParts;
};

// Each array is [length + 2, FramesAtOnce()], and `frames` starts with the samples. Spoils both,
// and returns the one that has the bins.
const float* TransformFrames(const FrameTransform& transform, float* frames, float* spare);

}  // namespace pteron::kernels::simd
