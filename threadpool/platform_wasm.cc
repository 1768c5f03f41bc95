// A page knows how many CPUs there are, and has no say over its workers.
#include <emscripten/threading.h>

#include <algorithm>

#include "base/status.h"
#include "threadpool/platform.h"

namespace pteron::platform {

CpuLimits QueryCpuLimits(bool /*with_core_types*/) {
  if (emscripten_has_threading_support() == 0) return {};
  return {.online = std::max(emscripten_num_logical_cores(), 1)};
}

int64_t CoreCacheBytes() { return 0; }

absl::Status SetPriority(ThreadPoolOptions::Priority /*priority*/) {
  return Unsupported("cannot set its priority: WebAssembly has only one");
}

void NameThread(const char* /*name*/) {}

}  // namespace pteron::platform
