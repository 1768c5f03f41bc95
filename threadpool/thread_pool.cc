#include "pteron/thread_pool.h"

#include <cmath>

#include "base/status.h"
#include "threadpool/platform.h"
#include "threadpool/thread_count.h"
#include "threadpool/worker.h"

namespace pteron {
namespace {

using Priority = ThreadPoolOptions::Priority;

// Each 50 levels are a factor of 20: 25 microseconds at the bottom, and 10 ms at the top.
std::chrono::nanoseconds PollingTime(int level) {
  return std::chrono::nanoseconds(level == 0 ? 0 : std::llround(25e3 * std::pow(20, level / 50.0)));
}

absl::Status CheckOptions(const ThreadPoolOptions& options) {
  PTERON_REQUIRE(options.threads >= 0 && options.threads <= ThreadPool::kMaxThreads,
                 "the thread count must be from 0 to ", ThreadPool::kMaxThreads, ", not ",
                 options.threads);
  PTERON_REQUIRE(options.polling >= 0 && options.polling <= 100,
                 "the polling level must be from 0 to 100, not ", options.polling);
  for (const int cpu : options.cpus) {
    PTERON_REQUIRE(cpu >= 0 && cpu < ThreadPool::kMaxThreads, "there is no CPU ", cpu);
  }
  return absl::OkStatus();
}

}  // namespace

struct ThreadPool::State {
  // For the calling worker.
  void ApplySettings(int number) try {
    absl::Status results[2];
    std::span<const int> cpus = options.cpus;
    if (options.strict_placement && !cpus.empty()) cpus = cpus.subspan(number % cpus.size(), 1);
    if (!cpus.empty()) results[0] = platform::RestrictToCpus(cpus);
    if (options.priority != Priority::kInherited) {
      results[1] = platform::SetPriority(options.priority);
    }
    const std::lock_guard lock(mutex);
    for (const absl::Status& result : results) {
      if (!result.ok()) denied.push_back(Text("worker ", number, ": ", MessageOf(result)));
    }
  } catch (const std::bad_alloc&) {
    out_of_memory = true;
  }

  void RunWorker(Worker& worker, int number) {
    platform::NameThread("pteron-worker");
    ApplySettings(number);
    if (options.on_start) options.on_start(number);
    {
      const std::lock_guard lock(mutex);
      ++ready;
      became_ready.notify_one();
    }
    worker.Serve();
    if (options.on_stop) options.on_stop(number);
  }

  bool has_workers() const { return fork_count == platform::ForkCount(); }

  ThreadPoolOptions options;
  ThreadCount count;
  int fork_count = platform::ForkCount();
  std::atomic<bool> paused = false;
  std::atomic<bool> out_of_memory = false;  // on a worker, as it started
  std::mutex mutex;
  std::condition_variable became_ready;
  size_t ready = 0;
  std::vector<std::string> denied;
  // Last, so that they stop before the rest goes.
  std::vector<std::unique_ptr<Worker>> workers;
};

ThreadPool::ThreadPool(std::unique_ptr<State> state) : state_(std::move(state)) {}

ThreadPool::~ThreadPool() {
  // After a fork the locks may be held by threads that no longer exist, so nothing is touched.
  if (!state_->has_workers()) std::ignore = state_.release();
}

absl::StatusOr<std::shared_ptr<ThreadPool>> ThreadPool::Create(
    const ThreadPoolOptions& options) try {
  PTERON_RETURN_IF_ERROR(CheckOptions(options));
  auto state = std::make_unique<State>();
  state->options = options;
  state->paused = options.start_paused;
  state->count = ChooseThreadCount(options.threads, 0);
  const auto listed = static_cast<int>(options.cpus.size());
  if (options.threads == 0 && listed > 0 && listed < state->count.count) {
    state->count = {listed, ThreadCount::Reason::kAffinityMask};
  }
  if (options.strict_placement && listed == 0) state->options.cpus = platform::AllowedCpus();

  for (int number = 1; number < state->count.count; ++number) {
    Worker& worker = *state->workers.emplace_back(
        std::make_unique<Worker>(PollingTime(options.polling), state->paused));
    if (const int error = worker.Start(
            [&shared = *state, &worker, number] { shared.RunWorker(worker, number); })) {
      return SystemError(error,
                         Text("cannot create thread ", number + 1, " of ", state->count.count));
    }
  }
  // With nothing to report, a load need not wait for the system to schedule the threads.
  if (options.on_start || !state->options.cpus.empty() ||
      options.priority != Priority::kInherited) {
    std::unique_lock lock(state->mutex);
    state->became_ready.wait(lock, [&] { return state->ready == state->workers.size(); });
  }
  if (state->out_of_memory) return OutOfMemory("thread pool");
  return std::shared_ptr<ThreadPool>(new ThreadPool(std::move(state)));
} catch (const std::bad_alloc&) {
  return OutOfMemory("thread pool");
}

int ThreadPool::thread_count() const { return state_->count.count; }

ThreadCount ThreadPool::chosen_count() const { return state_->count; }

const std::vector<std::string>& ThreadPool::denied_settings() const { return state_->denied; }

void ThreadPool::Pause() { state_->paused = true; }

void ThreadPool::Resume() { state_->paused = false; }

void ThreadPool::Run(int jobs, absl::FunctionRef<void(int)> job) {
  const auto& workers = state_->workers;
  const bool alone = state_->paused.load(std::memory_order_relaxed) || !state_->has_workers();
  RunWithWorkers(std::span(workers).first(alone ? 0 : workers.size()), jobs, job);
}

}  // namespace pteron
