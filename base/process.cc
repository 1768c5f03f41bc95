#include "base/process.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>

#include "base/arithmetic.h"

namespace pteron {
namespace {

// The start of a small system file; empty if there is none.
std::string ReadSystemFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 4096> buffer;
  const size_t size = std::fread(buffer.data(), 1, buffer.size(), file);
  std::fclose(file);
  return {buffer.data(), size};
}

// The tightest `cpu.max` of our cgroup and its ancestors, in whole CPUs.
int64_t CgroupCpuLimit() {
  int64_t limit = std::numeric_limits<int>::max();
  const std::string groups = "\n" + ReadSystemFile("/proc/self/cgroup");
  const size_t line = groups.find("\n0::/");
  if (line == std::string::npos) return limit;
  std::string group = groups.substr(line + 4, groups.find('\n', line + 1) - line - 4);
  if (group == "/") group.clear();
  while (true) {
    const std::string setting = ReadSystemFile("/sys/fs/cgroup" + group + "/cpu.max");
    char* rest = nullptr;
    const int64_t quota = std::strtoll(setting.c_str(), &rest, 10);
    const int64_t period = std::strtoll(rest, nullptr, 10);
    if (quota > 0 && period > 0) limit = std::min(limit, CeilDiv(quota, period));
    if (group.empty()) return limit;
    group.resize(group.rfind('/'));
  }
}

}  // namespace

int UsableCpuCount() {
  int64_t count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) count = CPU_COUNT(&mask);
#endif
  return static_cast<int>(std::clamp<int64_t>(count, 1, CgroupCpuLimit()));
}

std::optional<int64_t> AnonymousBytes() {
  // Unlike the counters in `status`, this file is exact.
  const std::string summary = ReadSystemFile("/proc/self/smaps_rollup");
  constexpr std::string_view kField = "\nAnonymous:";
  const size_t field = summary.find(kField);
  if (field == std::string::npos) return std::nullopt;
  return std::strtoll(summary.c_str() + field + kField.size(), nullptr, 10) * 1024;
}

}  // namespace pteron
