#include "threadpool/worker.h"

#include <bitset>
#include <thread>

#include "pteron/thread_pool.h"

namespace pteron {
namespace {

constexpr uintptr_t kEmpty = 0;
constexpr uintptr_t kAccepted = 1;
constexpr uintptr_t kStop = 2;
constexpr int kPollsPerYield = 256;
// A wait this long means that the worker lost its CPU, perhaps to the waiter's higher priority.
constexpr int kYieldsBeforeSleep = 2000;

uintptr_t LetterOf(Batch& batch) { return reinterpret_cast<uintptr_t>(&batch); }

void RelaxCpu() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__) || (defined(__arm__) && __ARM_ARCH >= 7)
  asm volatile("yield");
#endif
}

// Polls briefly. Then yields, in case the thread that we wait for needs this CPU.
template <typename Condition>
bool PollBriefly(Condition done) {
  for (int poll = 0; poll < kPollsPerYield; ++poll) {
    if (done()) return true;
    RelaxCpu();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

void Batch::Drain() {
  const FloatMode::Scope scope(mode_);
  while (next_.load(std::memory_order_relaxed) < jobs_) {
    const int index = next_.fetch_add(1, std::memory_order_relaxed);
    if (index < jobs_) job_(index);
  }
}

Worker::~Worker() {
  if (!started_) return;
  Dismiss();
  thread_.Join();
}

void Worker::Dismiss() {
  mailbox_.store(kStop);
  Wake();
}

void Worker::Recall() { mailbox_.store(kEmpty); }

int Worker::Start(std::function<void()> main) {
  const int error = thread_.Start(std::move(main));
  started_ = error == 0;
  return error;
}

bool Worker::Offer(Batch& batch) {
  uintptr_t expected = kEmpty;
  if (!mailbox_.compare_exchange_strong(expected, LetterOf(batch))) return false;
  if (sleeping_.load()) Wake();
  return true;
}

void Worker::Release(Batch& batch) {
  uintptr_t letter = mailbox_.load(std::memory_order_acquire);
  if (letter == LetterOf(batch) && mailbox_.compare_exchange_strong(letter, kEmpty)) return;
  const uintptr_t working = LetterOf(batch) | kAccepted;
  const auto finished = [&] { return mailbox_.load(std::memory_order_acquire) != working; };
  for (int64_t yields = 0; !PollBriefly(finished); ++yields) {
    if (yields >= kYieldsBeforeSleep) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

void Worker::Wake() {
  // Taking the lock ensures that a worker that saw no mail has begun to wait.
  { const std::lock_guard lock(mutex_); }
  wake_.notify_one();
}

// A wake-up starts the polling afresh even if its offer is gone by then: the next one is near.
void Worker::WaitForMail(bool poll) {
  const auto has_mail = [&] { return mailbox_.load() != kEmpty; };
  if (poll && polling_.count() > 0) {
    if (PollBriefly(has_mail)) return;
    const auto deadline = std::chrono::steady_clock::now() + polling_;
    while (!paused_.load(std::memory_order_relaxed) &&
           std::chrono::steady_clock::now() < deadline) {
      if (PollBriefly(has_mail)) return;
    }
  }
  std::unique_lock lock(mutex_);
  sleeping_.store(true);
  if (!has_mail()) wake_.wait(lock);
  sleeping_.store(false);
}

void Worker::Serve(bool poll) {
  for (;; poll = true) {
    WaitForMail(poll);
    uintptr_t letter = mailbox_.load();
    if (letter == kStop) return;
    if (letter == kEmpty || !mailbox_.compare_exchange_strong(letter, letter | kAccepted)) continue;
    reinterpret_cast<Batch*>(letter)->Drain();  // NOLINT(performance-no-int-to-ptr)
    mailbox_.store(kEmpty, std::memory_order_release);
  }
}

void RunWithWorkers(std::span<const std::unique_ptr<Worker>> workers, int jobs,
                    absl::FunctionRef<void(int)> job) {
  if (jobs <= 0) return;
  Batch batch(jobs, job);
  std::bitset<ThreadPool::kMaxThreads> offered;
  size_t asked = 0;
  for (int helpers = 0; helpers < jobs - 1 && asked < workers.size(); ++asked) {
    offered[asked] = workers[asked]->Offer(batch);
    helpers += offered[asked] ? 1 : 0;
  }
  job(0);
  batch.Drain();
  for (size_t i = 0; i < asked; ++i) {
    if (offered[i]) workers[i]->Release(batch);
  }
}

}  // namespace pteron
