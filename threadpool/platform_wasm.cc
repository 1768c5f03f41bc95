// A page knows how many CPUs there are, and has no say over its workers.
#include <emscripten/threading.h>

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "threadpool/platform.h"

namespace pteron::platform {

CpuLimits QueryCpuLimits(bool /*with_core_types*/) {
  if (emscripten_has_threading_support() == 0) return {};
  return {.online = std::max(emscripten_num_logical_cores(), 1)};
}

int64_t CoreCacheBytes() { return 0; }

std::vector<int> AllowedCpus() {
  std::vector<int> cpus(QueryCpuLimits(false).online);
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

absl::Status RestrictToCpus(std::span<const int> /*cpus*/) {
  return Unsupported("cannot set its CPUs: WebAssembly has no thread placement");
}

absl::Status SetPriority(ThreadPoolOptions::Priority /*priority*/) {
  return Unsupported("cannot set its priority: WebAssembly has only one");
}

void NameThread(const char* /*name*/) {}

}  // namespace pteron::platform
