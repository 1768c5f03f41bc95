#pragma once

#include <functional>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace pteron::platform {

// A thread of the system's, with a stack that is deep enough for any kernel.
class Thread {
 public:
  // musl's and WebAssembly's threads would get less.
  static constexpr size_t kLeastStack = 1 << 20;

  Thread() = default;
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  // Returns an errno value. After a success, Join must follow.
  int Start(std::function<void()> main);
  void Join();

 private:
  std::function<void()> main_;
#ifdef _WIN32
  void* handle_ = nullptr;
#else
  pthread_t handle_{};
#endif
};

// Goes up in the child of each fork. Comparing it is far cheaper than asking for the process id.
int ForkCount();

}  // namespace pteron::platform
