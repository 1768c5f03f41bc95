#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/status.h"
#include "threadpool/linux_cpus.h"
#include "threadpool/platform.h"

namespace pteron::platform {

int64_t CoreCacheBytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#else
  return 0;
#endif
}

std::vector<int> AllowedCpus() {
  std::vector<int> cpus;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

CpuLimits QueryCpuLimits(bool with_core_types) {
  CpuLimits limits;
  limits.online = std::max(static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)), 1);
  const std::vector<int> cpus = AllowedCpus();
  if (!cpus.empty()) limits.affinity = static_cast<int>(cpus.size());
  limits.quota = CgroupCpuQuota("").value_or(CpuLimits::kUnknown);
  if (with_core_types) {
    limits.performance = CountPerformanceCores("", cpus).value_or(CpuLimits::kUnknown);
  }
  return limits;
}

absl::Status RestrictToCpus(std::span<const int> cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  const bool accepted = sched_setaffinity(0, sizeof(mask), &mask) == 0;
  const int error = errno;
  // The system silently leaves out those that it does not grant.
  const std::vector<int> granted = accepted ? AllowedCpus() : std::vector<int>();
  std::vector<int64_t> refused;
  for (const int cpu : cpus) {
    if (!std::ranges::binary_search(granted, cpu)) refused.push_back(cpu);
  }
  if (refused.empty()) return absl::OkStatus();
  return SystemError(accepted ? EINVAL : error, Text("cannot run on the CPUs ", refused));
}

absl::Status SetPriority(ThreadPoolOptions::Priority priority) {
  using Priority = ThreadPoolOptions::Priority;
  constexpr int kNiceStep = 10;
  int error = 0;
  if (priority == Priority::kRealtime) {
    const sched_param parameters{.sched_priority = sched_get_priority_min(SCHED_FIFO)};
    error = pthread_setschedparam(pthread_self(), SCHED_FIFO, &parameters);
  } else {
    // On Linux each thread has its own nice value.
    const auto thread = static_cast<id_t>(syscall(SYS_gettid));
    const int step = priority == Priority::kLow ? kNiceStep : -kNiceStep;
    if (setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + step) != 0) {
      error = errno;
    }
  }
  return error == 0 ? absl::OkStatus() : SystemError(error, "cannot set its priority");
}

void NameThread(const char* name) { pthread_setname_np(pthread_self(), name); }

}  // namespace pteron::platform
