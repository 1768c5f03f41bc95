#include <atomic>

#include "base/os/win32.h"
#include "cord/os/interrupts.h"

namespace pteron::os {
namespace {

std::atomic<int> holds = 0;
std::atomic<int> waiting = 0;

// The system calls it on a new thread, and the earlier handlers after it.
BOOL WINAPI Delay(DWORD /*event*/) {
  ++waiting;
  while (holds > 0) Sleep(1);
  --waiting;
  return FALSE;
}

}  // namespace

HeldInterrupts::HeldInterrupts() {
  ++holds;
  // Changing the handlers may wait for one that is running, so an inner hold must not.
  if (holds == 1) SetConsoleCtrlHandler(Delay, TRUE);
}

HeldInterrupts::~HeldInterrupts() {
  if (--holds == 0) SetConsoleCtrlHandler(Delay, FALSE);
}

bool HeldInterrupts::ends_process() const { return waiting > 0; }

}  // namespace pteron::os
