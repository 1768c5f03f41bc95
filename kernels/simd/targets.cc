#include "kernels/simd/targets.h"

#include <hwy/highway.h>

#include "kernels/simd/simd.h"

namespace pteron::kernels::simd {
namespace {

const std::vector<int64_t>& Targets() {
  static const std::vector<int64_t> kTargets = hwy::SupportedAndGeneratedTargets();
  return kTargets;
}

}  // namespace

std::vector<std::string_view> AvailableTargets() {
  std::vector<std::string_view> names;
  for (const int64_t target : Targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

bool ForceTarget(std::string_view name) {
  for (const int64_t target : Targets()) {
    if (!name.empty() && name != hwy::TargetName(target)) continue;
    hwy::SetSupportedTargetsForTest(name.empty() ? 0 : target);
    return true;
  }
  return false;
}

}  // namespace pteron::kernels::simd
