#pragma once

#include <csignal>

namespace pteron::os {

// Delays the signals that ask a process to end, for as long as it lives, so that files can be put
// in order first. It covers this thread and those that it starts meanwhile; on Windows, all.
class HeldInterrupts {
 public:
  HeldInterrupts();
  HeldInterrupts(const HeldInterrupts&) = delete;
  HeldInterrupts& operator=(const HeldInterrupts&) = delete;
  ~HeldInterrupts();

  // Whether one is waiting that will end the process once it is let through.
  bool ends_process() const;

#ifndef _WIN32
 private:
  sigset_t before_{};
#endif
};

}  // namespace pteron::os
