// The threads that a run uses: Pteron's pool, or an app's own.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace pteron {

// Implement this to run kernels on threads that the app already has.
class Executor {
 public:
  virtual ~Executor() = default;

  // The most jobs that can usefully run at once, counting the calling thread.
  virtual int thread_count() const = 0;

  // Calls `job` once for each index in [0, jobs), on any threads and in any order, and returns when
  // all have returned. No job waits for another, so running them one by one is always correct.
  virtual void Run(int jobs, absl::FunctionRef<void(int index)> job) = 0;
};

// A number of threads, including the calling one, and what decided it.
struct ThreadCount {
  enum class Reason {
    kRequested,
    kHeader,
    kExecutor,  // all that the supplied pool or executor has
    kOnlineCpus,
    kPerformanceCores,
    kAffinityMask,
    kCgroupQuota,
  };

  int count = 1;
  Reason reason = Reason::kRequested;

  // A phrase such as "the file's header".
  std::string_view ReasonText() const;
};

// None of these settings touches the thread that calls Run.
struct ThreadPoolOptions {
  enum class Priority { kInherited, kLow, kHigh, kRealtime };

  // Includes the calling thread, so 1 creates none. 0 means one for each usable CPU, or for each
  // performance core where the system tells them apart.
  int threads = 0;

  // Each runs once on each worker's own thread: before its first task, and after its last. Workers
  // are numbered from 1. Neither may throw. Every `on_start` has returned when Create does.
  std::function<void(int worker)> on_start;
  std::function<void(int worker)> on_stop;

  // The CPUs that workers may run on. Empty means those of the creating thread.
  std::vector<int> cpus;
  // Pins worker i to entry i of those CPUs, wrapping around. Entry 0 is left for the caller.
  bool strict_placement = false;
  Priority priority = Priority::kInherited;

  // How long a worker polls for more work before it sleeps, from 0 (never) to 100 (10 ms). The
  // default is half a millisecond: enough to bridge the serial operators within a run.
  int polling = 50;

  bool start_paused = false;
};

// Persistent worker threads. Any number of sessions may share a pool, from any threads: a loop
// borrows the workers that are idle and never waits for a busy one, so loops may also be nested.
// In the child of a fork the workers are gone; loops run on the caller, and destroying is safe.
class ThreadPool final : public Executor {
 public:
  static constexpr int kMaxThreads = 1024;

  // Fails if a thread cannot be created, but not if a setting is denied.
  static absl::StatusOr<std::shared_ptr<ThreadPool>> Create(const ThreadPoolOptions& options = {});

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  // Joins the workers. No loop may be running.
  ~ThreadPool() override;

  int thread_count() const override;
  // Wakes at most `jobs` - 1 workers, and does not allocate.
  void Run(int jobs, absl::FunctionRef<void(int index)> job) override;

  ThreadCount chosen_count() const;
  // One message for each setting that the system refused for a worker, which runs without it.
  const std::vector<std::string>& denied_settings() const;

  // While paused, workers finish what they have and then sleep, and loops run on the caller alone.
  void Pause();
  void Resume();

 private:
  struct State;
  explicit ThreadPool(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace pteron
