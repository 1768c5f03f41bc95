#include <atomic>

#include "threadpool/thread.h"

namespace pteron::platform {

int Thread::Start(std::function<void()> main) {
  main_ = std::move(main);
  const auto enter = [](void* self) -> void* {
    static_cast<Thread*>(self)->main_();
    return nullptr;
  };
  pthread_attr_t attributes;
  if (const int error = pthread_attr_init(&attributes)) return error;
  size_t stack = 0;
  pthread_attr_getstacksize(&attributes, &stack);
  if (stack < kLeastStack) pthread_attr_setstacksize(&attributes, kLeastStack);
  const int error = pthread_create(&handle_, &attributes, enter, this);
  pthread_attr_destroy(&attributes);
  return error;
}

// NOLINTNEXTLINE(readability-make-member-function-const)
void Thread::Join() { pthread_join(handle_, nullptr); }

int ForkCount() {
  static std::atomic<int> count = 0;
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

}  // namespace pteron::platform
