// For macOS and iOS.
#include <pthread.h>
#include <sys/sysctl.h>

#include <algorithm>

#include "base/status.h"
#include "threadpool/platform.h"

namespace pteron::platform {
namespace {

// 0 if the system has no such number. One of 32 bits fills the lower half.
int64_t SystemNumber(const char* name) {
  int64_t value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

CpuLimits QueryCpuLimits(bool with_core_types) {
  CpuLimits limits{.online = std::max(static_cast<int>(SystemNumber("hw.activecpu")), 1)};
  // Level 0 is the fastest.
  const auto fast = static_cast<int>(SystemNumber("hw.perflevel0.logicalcpu"));
  if (with_core_types && fast > 0 && fast < limits.online) limits.performance = fast;
  return limits;
}

int64_t CoreCacheBytes() {
  const int64_t sharers = SystemNumber("hw.perflevel0.cpusperl2");
  return sharers > 0 ? SystemNumber("hw.perflevel0.l2cachesize") / sharers
                     : SystemNumber("hw.l2cachesize");
}

absl::Status SetPriority(ThreadPoolOptions::Priority priority) {
  using Priority = ThreadPoolOptions::Priority;
  const sched_param highest{.sched_priority = sched_get_priority_max(SCHED_FIFO)};
  const int error =
      priority == Priority::kRealtime
          ? pthread_setschedparam(pthread_self(), SCHED_FIFO, &highest)
          : pthread_set_qos_class_self_np(
                priority == Priority::kLow ? QOS_CLASS_UTILITY : QOS_CLASS_USER_INTERACTIVE, 0);
  return error == 0 ? absl::OkStatus() : SystemError(error, "cannot set its priority");
}

void NameThread(const char* name) { pthread_setname_np(name); }

}  // namespace pteron::platform
