// What the operating system says about this process.
#pragma once

#include <cstdint>
#include <optional>

namespace pteron {

// The CPUs that this process may use: those of its affinity mask, cut to its cgroup's quota.
int UsableCpuCount();

// Resident anonymous memory, where the system reports it.
std::optional<int64_t> AnonymousBytes();

}  // namespace pteron
