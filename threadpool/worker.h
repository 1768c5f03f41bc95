// One thread of a pool, and how work is handed to it.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "absl/functional/function_ref.h"
#include "threadpool/float_mode.h"
#include "threadpool/thread.h"

namespace pteron {

// Jobs that any thread may take. Job 0 is the caller's.
class alignas(64) Batch {
 public:
  Batch(int jobs, absl::FunctionRef<void(int)> job) : jobs_(jobs), job_(job) {}

  // Runs jobs, in the floating-point mode of the batch's maker, until none is left to take.
  void Drain();

 private:
  std::atomic<int> next_ = 1;
  int jobs_;
  absl::FunctionRef<void(int)> job_;
  FloatMode mode_ = FloatMode::OfThisThread();
};

class alignas(64) Worker {
 public:
  Worker(std::chrono::nanoseconds polling, const std::atomic<bool>& paused)
      : polling_(polling), paused_(paused) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // The new thread runs `main`, which calls Serve. Returns an errno value.
  int Start(std::function<void()> main);
  // Takes batches until the worker is dismissed or destroyed. A thread that someone else owns may
  // call it too. It starts asleep, unless it is to `poll`.
  void Serve(bool poll = false);
  // For a worker that has no batch: ends Serve, now or when it is called, until the next Recall.
  void Dismiss();
  void Recall();

  // False if the worker has another batch.
  bool Offer(Batch& batch);
  // Takes back the offer or, if it was accepted, waits for the worker's last job.
  void Release(Batch& batch);

 private:
  void Wake();
  void WaitForMail(bool poll);

  // Empty, or a batch that is on offer, or that batch marked as accepted.
  std::atomic<uintptr_t> mailbox_ = 0;
  std::atomic<bool> sleeping_ = false;
  std::chrono::nanoseconds polling_;
  const std::atomic<bool>& paused_;
  std::mutex mutex_;
  std::condition_variable wake_;
  platform::Thread thread_;
  bool started_ = false;
};

// As Executor::Run, on the caller and on those of the workers that are idle.
void RunWithWorkers(std::span<const std::unique_ptr<Worker>> workers, int jobs,
                    absl::FunctionRef<void(int)> job);

}  // namespace pteron
