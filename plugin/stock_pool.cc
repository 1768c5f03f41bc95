#include "plugin/stock_pool.h"

#include <executorch/runtime/kernel/thread_parallel_interface.h>

#include <algorithm>
#include <new>
#include <optional>

#include "base/status.h"

namespace pteron::plugin {
namespace {

// With fewer, holding the pool saves next to nothing, and keeps it from the app's other threads.
constexpr int64_t kFewestLoopsToHold = 3;
// As for our own pool.
constexpr std::chrono::microseconds kPolling(500);

void RunOnStock(int jobs, absl::FunctionRef<void(int)> job) {
  executorch::extension::parallel_for(0, jobs, 1, [job](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) job(static_cast<int>(index));
  });
}

}  // namespace

int StockPool::thread_count() const {
  return static_cast<int>(
      std::clamp<int64_t>(executorch::extension::get_thread_count(), 1, ThreadPool::kMaxThreads));
}

void StockPool::Run(int jobs, absl::FunctionRef<void(int)> job) {
  loops_.fetch_add(1, std::memory_order_relaxed);
  is_held_ ? RunWithWorkers(workers_, jobs, job) : RunOnStock(jobs, job);
}

absl::Status StockPool::Lend(int threads, absl::FunctionRef<absl::Status()> run) {
  if (loops_.exchange(0, std::memory_order_relaxed) < kFewestLoopsToHold || threads < 2)
    return run();
  workers_.resize(threads - 1);
  for (std::unique_ptr<Worker>& worker : workers_) {
    if (worker == nullptr) worker = std::make_unique<Worker>(kPolling, paused_);
    worker->Recall();
  }
  const FloatMode mode = FloatMode::OfThisThread();
  std::optional<absl::Status> status;
  std::atomic<int> arrivals = 0;
  is_held_ = true;
  // The first to arrive leads, and needs no other, so stock may also run these one by one.
  RunOnStock(threads, [&](int /*index*/) {
    if (const int arrival = arrivals++; arrival > 0) return workers_[arrival - 1]->Serve(true);
    const FloatMode::Scope scope(mode);
    try {
      status = run();
    } catch (const std::bad_alloc&) {
      // It must not pass through stock's pool.
    }
    for (const std::unique_ptr<Worker>& worker : workers_) worker->Dismiss();
  });
  is_held_ = false;
  return status ? *status : OutOfMemory("the run");
}

}  // namespace pteron::plugin
