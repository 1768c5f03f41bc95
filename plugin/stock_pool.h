// Pteron's loops on the threads of the app's ExecuTorch.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "pteron/thread_pool.h"
#include "threadpool/worker.h"

namespace pteron::plugin {

// Follows the process's one pool when the app resizes it. If ExecuTorch was built without a pool,
// it is the calling thread alone.
//
// A loop takes about a microsecond longer on that pool than on ours, which a small model would
// feel. So a run of many loops is one loop of stock's, within which its threads act as our workers.
class StockPool final : public Executor {
 public:
  int thread_count() const override;
  void Run(int jobs, absl::FunctionRef<void(int index)> job) override;

  // Calls `run`, whose loops have at most `threads` jobs, perhaps on a thread of the pool. It may
  // throw only std::bad_alloc.
  absl::Status Lend(int threads, absl::FunctionRef<absl::Status()> run);

 private:
  std::atomic<bool> paused_ = false;  // never
  std::vector<std::unique_ptr<Worker>> workers_;
  bool is_held_ = false;
  std::atomic<int64_t> loops_ = 0;  // of the last run
};

}  // namespace pteron::plugin
