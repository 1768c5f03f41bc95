#include "threadpool/thread_count.h"

#include <algorithm>

namespace pteron {

using Reason = ThreadCount::Reason;

std::string_view ThreadCount::ReasonText() const {
  switch (reason) {
    case Reason::kRequested:
      return "the caller's choice";
    case Reason::kHeader:
      return "the file's header";
    case Reason::kExecutor:
      return "the size of the supplied pool";
    case Reason::kOnlineCpus:
      return "the number of CPUs";
    case Reason::kPerformanceCores:
      return "the number of performance cores";
    case Reason::kAffinityMask:
      return "the affinity mask";
    case Reason::kCgroupQuota:
      break;
  }
  return "the cgroup's CPU quota";
}

ThreadCount FitThreadCount(uint32_t recorded, const platform::CpuLimits& limits) {
  ThreadCount choice{std::min(limits.online, ThreadPool::kMaxThreads), Reason::kOnlineCpus};
  const auto cut = [&](int limit, Reason reason) {
    if (limit < choice.count) choice = {limit, reason};
  };
  cut(limits.affinity, Reason::kAffinityMask);
  cut(limits.quota, Reason::kCgroupQuota);
  if (recorded == 0) {
    cut(limits.performance, Reason::kPerformanceCores);
  } else if (recorded <= static_cast<uint32_t>(choice.count)) {
    choice = {static_cast<int>(recorded), Reason::kHeader};
  }
  return choice;
}

ThreadCount ChooseThreadCount(int requested, uint32_t recorded) {
  if (requested != 0) return {requested, Reason::kRequested};
  if (recorded == 1) return {1, Reason::kHeader};
  return FitThreadCount(recorded, platform::QueryCpuLimits(recorded == 0));
}

}  // namespace pteron
