// Persistent worker threads and the parallel loop.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace pteron {

// `slot` is below the loop's thread count, and no two tasks of one loop that run at the same time
// have the same slot: use it to pick scratch space, never to decide a result.
using LoopBody = absl::FunctionRef<void(int64_t task, int slot)>;

// Thread-safe. A loop borrows the workers that are idle and never waits for one to arrive, so
// loops may be nested or come from several threads at once.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  // `threads` includes the thread that calls ParallelFor, so 1 creates none.
  static absl::StatusOr<std::unique_ptr<ThreadPool>> Create(int threads);

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  // No loop may be running.
  ~ThreadPool();

  int thread_count() const { return static_cast<int>(workers_.size()) + 1; }

  // Runs `body` once for each task in [0, tasks), in no set order, and returns when all are done.
  // Does not allocate.
  void ParallelFor(int64_t tasks, LoopBody body);

 private:
  class Worker;
  ThreadPool();

  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace pteron
