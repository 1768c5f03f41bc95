#include "kernels/core/random_source.h"

#include <chrono>
#include <random>

namespace pteron::kernels {
namespace {

uint64_t FreshSeed() try {
  std::random_device device;
  const uint64_t high = device();
  return high << 32 | device();
} catch (const std::exception&) {
  return std::chrono::system_clock::now().time_since_epoch().count();  // a sandbox forbade it
}

}  // namespace

RandomStream RandomSource::NextStream(std::optional<uint64_t> own_seed) {
  if (!own_seed && !seed_) seed_ = FreshSeed();
  const RandomStream keys(own_seed ? RandomStream(*own_seed)[1] : RandomStream(*seed_)[0]);
  return RandomStream(keys[own_seed ? calls_with_own_seed_++ : calls_++]);
}

}  // namespace pteron::kernels
