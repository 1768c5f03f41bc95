#include <process.h>

#include <cerrno>

#include "base/os/win32.h"
#include "threadpool/thread.h"

namespace pteron::platform {

int Thread::Start(std::function<void()> main) {
  main_ = std::move(main);
  const auto enter = [](void* self) -> unsigned {
    static_cast<Thread*>(self)->main_();
    return 0;
  };
  handle_ = reinterpret_cast<HANDLE>(_beginthreadex(nullptr, kLeastStack, enter, this,
                                                    STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr));
  return handle_ != nullptr ? 0 : errno;
}

void Thread::Join() {
  WaitForSingleObject(handle_, INFINITE);
  CloseHandle(handle_);
}

int ForkCount() { return 0; }

}  // namespace pteron::platform
