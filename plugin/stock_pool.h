// Pteron's loops on the threads of the app's ExecuTorch.
#pragma once

#include <executorch/runtime/kernel/thread_parallel_interface.h>

#include <algorithm>

#include "pteron/thread_pool.h"

namespace pteron::plugin {

// Follows the process's one pool when the app resizes it. If ExecuTorch was built without a pool,
// it is the calling thread alone.
class StockPool final : public Executor {
 public:
  int thread_count() const override {
    return static_cast<int>(
        std::clamp<int64_t>(executorch::extension::get_thread_count(), 1, ThreadPool::kMaxThreads));
  }

  void Run(int jobs, absl::FunctionRef<void(int index)> job) override {
    executorch::extension::parallel_for(0, jobs, 1, [job](int64_t first, int64_t last) {
      for (int64_t index = first; index < last; ++index) job(static_cast<int>(index));
    });
  }
};

}  // namespace pteron::plugin
