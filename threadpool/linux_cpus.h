// What Linux says about CPUs in /proc and /sys. `root` is put before those paths.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace pteron::platform {

// The tightest quota of our cgroup and its ancestors, in whole CPUs. Both cgroup versions count.
std::optional<int> CgroupCpuQuota(const std::string& root);

// How many of `cpus` are not of the slowest kind. Empty if they are all alike.
std::optional<int> CountPerformanceCores(const std::string& root, std::span<const int> cpus);

}  // namespace pteron::platform
