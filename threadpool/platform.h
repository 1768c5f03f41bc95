// What the pool needs from the operating system. Each system has a platform_*.cc, and
// platform_posix.cc serves those that have none.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "pteron/thread_pool.h"

namespace pteron::platform {

struct CpuLimits {
  static constexpr int kUnknown = std::numeric_limits<int>::max();

  int online = 1;
  int affinity = kUnknown;
  int quota = kUnknown;        // of the cgroup, rounded up
  int performance = kUnknown;  // within the affinity mask, if the cores differ
};

CpuLimits QueryCpuLimits(bool with_core_types);

// The size of one core's level 2 cache, or 0 if the system does not say.
int64_t CoreCacheBytes();

// These are about the calling thread.
std::vector<int> AllowedCpus();
absl::Status RestrictToCpus(std::span<const int> cpus);
absl::Status SetPriority(ThreadPoolOptions::Priority priority);
void NameThread(const char* name);

}  // namespace pteron::platform
