#include "threadpool/linux_cpus.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "base/os/system_file.h"
#include "base/text.h"

namespace pteron::platform {
namespace {

constexpr int64_t kNoQuota = std::numeric_limits<int>::max();

// From "<quota> <period>", where a quota of "max" or -1 means none.
int64_t ParseQuota(const std::string& text) {
  char* rest = nullptr;
  const int64_t quota = std::strtoll(text.c_str(), &rest, 10);
  const int64_t period = std::strtoll(rest, nullptr, 10);
  return quota > 0 && period > 0 ? CeilDiv(quota, period) : kNoQuota;
}

int64_t TightestQuota(const std::string& mount, std::string group, bool unified) {
  int64_t limit = kNoQuota;
  if (group == "/") group.clear();
  while (true) {
    const std::string folder = mount + group;
    limit = std::min(limit,
                     ParseQuota(unified ? os::ReadSystemFile(folder + "/cpu.max")
                                        : os::ReadSystemFile(folder + "/cpu.cfs_quota_us") +
                                              os::ReadSystemFile(folder + "/cpu.cfs_period_us")));
    const size_t parent = group.rfind('/');
    if (parent == std::string::npos) return limit;
    group.resize(parent);
  }
}

// For a list such as "0-7,12".
bool ListHolds(const std::string& list, int cpu) {
  for (const char* at = list.c_str(); *at >= '0' && *at <= '9';) {
    char* rest = nullptr;
    const int64_t first = std::strtoll(at, &rest, 10);
    const int64_t last = *rest == '-' ? std::strtoll(rest + 1, &rest, 10) : first;
    if (cpu >= first && cpu <= last) return true;
    at = *rest == ',' ? rest + 1 : rest;
  }
  return false;
}

}  // namespace

std::optional<int> CgroupCpuQuota(const std::string& root) {
  int64_t limit = kNoQuota;
  const std::string lines = os::ReadSystemFile(root + "/proc/self/cgroup");
  // Each line is "<id>:<controllers>:<path>".
  for (size_t start = 0, end = 0; (end = lines.find('\n', start)) != std::string::npos;
       start = end + 1) {
    const size_t first = lines.find(':', start);
    const size_t second = first < end ? lines.find(':', first + 1) : end;
    if (second >= end) continue;
    const std::string controllers = lines.substr(first + 1, second - first - 1);
    const bool unified = controllers.empty();
    if (!unified && Text(",", controllers, ",").find(",cpu,") == std::string::npos) continue;
    limit =
        std::min(limit, TightestQuota(root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu"),
                                      lines.substr(second + 1, end - second - 1), unified));
  }
  return limit == kNoQuota ? std::nullopt : std::optional(static_cast<int>(limit));
}

std::optional<int> CountPerformanceCores(const std::string& root, std::span<const int> cpus) {
  // Intel lists its performance cores; Arm gives each core a capacity.
  const std::string listed = os::ReadSystemFile(root + "/sys/devices/cpu_core/cpus");
  std::vector<int64_t> speeds;
  for (const int cpu : cpus) {
    if (!listed.empty()) {
      speeds.push_back(ListHolds(listed, cpu) ? 2 : 0);
      continue;
    }
    const std::string capacity =
        os::ReadSystemFile(Text(root, "/sys/devices/system/cpu/cpu", cpu, "/cpu_capacity"));
    if (capacity.empty()) return std::nullopt;
    speeds.push_back(std::strtoll(capacity.c_str(), nullptr, 10));
  }
  if (speeds.empty()) return std::nullopt;
  // Cores of one kind may differ a little in their top frequency.
  const int64_t slowest = std::ranges::min(speeds);
  const auto count =
      std::ranges::count_if(speeds, [&](int64_t speed) { return speed > slowest + slowest / 4; });
  return count > 0 ? std::optional(static_cast<int>(count)) : std::nullopt;
}

}  // namespace pteron::platform
