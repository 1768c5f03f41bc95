// A State that any number of Python threads may use, with the sessions that share it.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "pteron/state.h"

namespace pteron::python {

// Lock it, without the GIL, to use the state or one of its sessions. The library's own lock ends
// with a run, too early for copying results that lie in the session or the state.
class SharedState {
 public:
  // Throws if the holder is a thread that a fork has left behind.
  void lock();
  void unlock() { mutex_.unlock(); }

  const std::shared_ptr<State> state = std::make_shared<State>();

 private:
  std::timed_mutex mutex_;
  std::atomic<int> forks_at_lock_{0};
};

}  // namespace pteron::python
