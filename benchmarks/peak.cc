// Prints one core's float32 peak in GFLOP/s: multiply-adds that touch no memory.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/peak.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pteron::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of operations.
double MultiplyAndAdd(float seed, float* result) {
  constexpr int kSums = 12;
  constexpr int kRounds = 2'000'000;
  const hn::CappedTag<float, 16> floats;
  const auto factor = hn::Set(floats, seed);
  hn::Vec<decltype(floats)> sums[kSums];
  PTERON_UNROLL for (int i = 0; i < kSums; ++i) sums[i] =
      hn::Set(floats, seed + static_cast<float>(i));
  for (int round = 0; round < kRounds; ++round) {
    PTERON_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = hn::MulAdd(sums[i], factor, factor);
  }
  PTERON_UNROLL for (int i = 0; i < kSums; ++i)* result +=
      hn::GetLane(hn::SumOfLanes(floats, sums[i]));
  return 2.0 * kSums * kRounds * static_cast<double>(hn::Lanes(floats));
}

}  // namespace pteron::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pteron {
HWY_EXPORT(MultiplyAndAdd);

double MeasurePeak() {
  double peak = 0;
  for (int trial = 0; trial < 50; ++trial) {
    float result = 0;
    const auto start = std::chrono::steady_clock::now();
    const double operations = HWY_DYNAMIC_DISPATCH(MultiplyAndAdd)(0.5F, &result);
    peak = std::max(
        peak, operations /
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return peak;
}
}  // namespace pteron

int main() { std::printf("%.1f\n", pteron::MeasurePeak() / 1e9); }
#endif
