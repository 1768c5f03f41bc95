#pragma once

#include <csignal>

namespace pteron {

// Delays the signals that ask a process to end, for as long as it lives, so that files can be put
// in order first. It covers this thread and those that it starts meanwhile.
class HeldInterrupts {
 public:
  HeldInterrupts();
  HeldInterrupts(const HeldInterrupts&) = delete;
  HeldInterrupts& operator=(const HeldInterrupts&) = delete;
  ~HeldInterrupts();

  // Whether one is waiting that will end the process once it is let through.
  bool ends_process() const;

 private:
  sigset_t before_{};
};

}  // namespace pteron
