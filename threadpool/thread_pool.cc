#include "threadpool/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bitset>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/status.h"

namespace pteron {
namespace {

constexpr size_t kCacheLine = 64;
// Long enough to bridge the serial operators within a run; waking a sleeper costs far more.
constexpr std::chrono::microseconds kSpinTime{500};
constexpr int kSpinsPerYield = 256;

void RelaxCpu() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Polls briefly. Then yields, in case the thread that we wait for needs this CPU.
template <typename Condition>
bool SpinOnce(Condition done) {
  for (int spin = 0; spin < kSpinsPerYield; ++spin) {
    if (done()) return true;
    RelaxCpu();
  }
  std::this_thread::yield();
  return false;
}

// Each thread starts on a share of the tasks of its own and then helps with the others. The same
// thread so tends to get the same rows in one operator after another, and finds them in its cache.
class Loop {
 public:
  Loop(int64_t tasks, int threads, LoopBody body)
      : body_(body), share_count_(std::min(threads, kMaxShares)) {
    for (int i = 0; i < share_count_; ++i) {
      shares_[i].next = tasks * i / share_count_;
      shares_[i].end = tasks * (i + 1) / share_count_;
    }
  }

  int TakeSlot() { return next_slot_.fetch_add(1, std::memory_order_relaxed); }

  void Work(int slot) {
    for (int i = 0; i < share_count_; ++i) {
      Share& share = shares_[(slot + i) % share_count_];
      const std::atomic_ref<int64_t> next(share.next);
      while (next.load(std::memory_order_relaxed) < share.end) {
        const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) body_(task, slot);
      }
    }
  }

 private:
  static constexpr int kMaxShares = 32;
  struct alignas(kCacheLine) Share {
    int64_t next;
    int64_t end;
  };

  LoopBody body_;
  int share_count_;
  std::atomic<int> next_slot_ = 1;  // the caller has slot 0
  Share shares_[kMaxShares];
};

}  // namespace

// The mailbox is empty, or holds a loop that is on offer, or that loop with kAccepted set.
class alignas(kCacheLine) ThreadPool::Worker {
 public:
  ~Worker() {
    if (!started_) return;
    mailbox_.store(kStop);
    Wake();
    pthread_join(thread_, nullptr);
  }

  // Returns an errno value.
  int Start() {
    const auto main = [](void* self) -> void* {
      static_cast<Worker*>(self)->Serve();
      return nullptr;
    };
    const int error = pthread_create(&thread_, nullptr, main, this);
    started_ = error == 0;
    return error;
  }

  // False if the worker has another loop.
  bool Offer(Loop& loop) {
    uintptr_t expected = kEmpty;
    if (!mailbox_.compare_exchange_strong(expected, Letter(loop))) return false;
    if (sleeping_.load()) Wake();
    return true;
  }

  // Takes back the offer or, if it was accepted, waits for the worker's last task.
  void Release(Loop& loop) {
    uintptr_t expected = Letter(loop);
    if (mailbox_.compare_exchange_strong(expected, kEmpty)) return;
    const uintptr_t working = Letter(loop) | kAccepted;
    while (!SpinOnce([&] { return mailbox_.load(std::memory_order_acquire) != working; })) {
    }
  }

 private:
  static constexpr uintptr_t kEmpty = 0;
  static constexpr uintptr_t kAccepted = 1;
  static constexpr uintptr_t kStop = 2;

  static uintptr_t Letter(Loop& loop) { return reinterpret_cast<uintptr_t>(&loop); }

  void Wake() {
    const std::lock_guard lock(mutex_);
    wake_.notify_one();
  }

  // A wake-up starts the spinning afresh even if its offer is gone by then: the next one is near.
  void WaitForMail(bool spin) {
    const auto has_mail = [&] { return mailbox_.load() != kEmpty; };
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (spin && std::chrono::steady_clock::now() < deadline) {
      if (SpinOnce(has_mail)) return;
    }
    std::unique_lock lock(mutex_);
    sleeping_.store(true);
    if (!has_mail()) wake_.wait(lock);
    sleeping_.store(false);
  }

  void Serve() {
    for (bool spin = false;; spin = true) {
      WaitForMail(spin);
      uintptr_t letter = mailbox_.load();
      if (letter == kStop) return;
      if (letter == kEmpty || !mailbox_.compare_exchange_strong(letter, letter | kAccepted)) {
        continue;
      }
      Loop& loop = *reinterpret_cast<Loop*>(letter);  // NOLINT(performance-no-int-to-ptr)
      loop.Work(loop.TakeSlot());
      mailbox_.store(kEmpty, std::memory_order_release);
    }
  }

  std::atomic<uintptr_t> mailbox_ = kEmpty;
  std::atomic<bool> sleeping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  pthread_t thread_{};
  bool started_ = false;
};

ThreadPool::ThreadPool() = default;
ThreadPool::~ThreadPool() = default;

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::Create(int threads) {
  PTERON_REQUIRE(threads >= 1 && threads <= kMaxThreads, "the thread count must be from 1 to ",
                 kMaxThreads, ", not ", threads);
  std::unique_ptr<ThreadPool> pool(new ThreadPool);
  for (int i = 1; i < threads; ++i) {
    if (const int error = pool->workers_.emplace_back(std::make_unique<Worker>())->Start()) {
      return SystemError(error, Text("cannot create thread ", i + 1, " of ", threads));
    }
  }
  return pool;
}

void ThreadPool::ParallelFor(int64_t tasks, LoopBody body) {
  const int threads = static_cast<int>(std::min<int64_t>(tasks, thread_count()));
  if (threads <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  Loop loop(tasks, threads, body);
  std::bitset<kMaxThreads> offered;
  size_t asked = 0;
  for (int helpers = 0; helpers < threads - 1 && asked < workers_.size(); ++asked) {
    offered[asked] = workers_[asked]->Offer(loop);
    helpers += offered[asked] ? 1 : 0;
  }
  loop.Work(0);
  for (size_t i = 0; i < asked; ++i) {
    if (offered[i]) workers_[i]->Release(loop);
  }
}

}  // namespace pteron
