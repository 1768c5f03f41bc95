// The part of platform.h that is the same on all systems that cannot tie a thread to CPUs.
#include <numeric>

#include "base/status.h"
#include "threadpool/platform.h"

namespace pteron::platform {

std::vector<int> AllowedCpus() {
  std::vector<int> cpus(QueryCpuLimits(false).online);
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

absl::Status RestrictToCpus(std::span<const int> /*cpus*/) {
  return Unsupported("cannot set its CPUs: this system has no thread placement");
}

}  // namespace pteron::platform
