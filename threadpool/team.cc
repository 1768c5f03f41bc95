#include "threadpool/team.h"

#include <algorithm>
#include <atomic>

namespace pteron {
namespace {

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

  struct alignas(64) Share {
    int64_t next;
    int64_t end;
  };

  LoopBody body_;
  int share_count_;
  Share shares_[kMaxShares];
};

}  // namespace

void Team::ParallelFor(int64_t tasks, LoopBody body) const {
  const int threads = static_cast<int>(std::min<int64_t>(tasks, size_));
  if (threads <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
  } else if (tasks == threads) {
    executor_->Run(threads, [body](int index) { body(index, index); });
  } else {
    Loop loop(tasks, threads, body);
    executor_->Run(threads, [&](int slot) { loop.Work(slot); });
  }
}

}  // namespace pteron
