#include "cord/os/interrupts.h"

#include <algorithm>

namespace pteron::os {
namespace {

constexpr int kInterrupts[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGALRM,
                               SIGUSR1, SIGUSR2, SIGPIPE, SIGXCPU};

}  // namespace

HeldInterrupts::HeldInterrupts() {
  sigset_t interrupts;
  sigemptyset(&interrupts);
  for (const int each : kInterrupts) sigaddset(&interrupts, each);
  pthread_sigmask(SIG_BLOCK, &interrupts, &before_);
}

HeldInterrupts::~HeldInterrupts() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

bool HeldInterrupts::ends_process() const {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(kInterrupts, [&](int each) {
    struct sigaction action {};
    return sigismember(&pending, each) == 1 && sigismember(&before_, each) == 0 &&
           sigaction(each, nullptr, &action) == 0 && action.sa_handler == SIG_DFL;
  });
}

}  // namespace pteron::os
