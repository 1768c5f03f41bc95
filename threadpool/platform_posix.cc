#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "threadpool/platform.h"

namespace pteron::platform {

CpuLimits QueryCpuLimits(bool /*with_core_types*/) {
  return {.online = std::max(static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)), 1)};
}

int64_t CoreCacheBytes() { return 0; }

absl::Status SetPriority(ThreadPoolOptions::Priority priority) {
  using Priority = ThreadPoolOptions::Priority;
  const int policy = priority == Priority::kRealtime ? SCHED_FIFO : SCHED_OTHER;
  const int lowest = sched_get_priority_min(policy);
  const int highest = sched_get_priority_max(policy);
  if (lowest == highest) return Unsupported("cannot set its priority: this system has only one");
  sched_param parameters{};
  parameters.sched_priority = priority == Priority::kHigh ? highest : lowest;
  const int error = pthread_setschedparam(pthread_self(), policy, &parameters);
  return error == 0 ? absl::OkStatus() : SystemError(error, "cannot set its priority");
}

void NameThread(const char* /*name*/) {}

}  // namespace pteron::platform
