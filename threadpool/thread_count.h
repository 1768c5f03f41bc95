// Choosing how many threads to use.
#pragma once

#include <cstdint>

#include "pteron/thread_pool.h"
#include "threadpool/platform.h"

namespace pteron {

// The caller's count is honoured. Without one (0), a file's count is only a wish, and is cut to
// the usable CPUs. Without either, all usable performance cores are taken.
ThreadCount ChooseThreadCount(int requested, uint32_t recorded);

// The last two cases, for given limits.
ThreadCount FitThreadCount(uint32_t recorded, const platform::CpuLimits& limits);

}  // namespace pteron
