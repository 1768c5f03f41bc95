// Working without the interpreter's lock.
#pragma once

#include <atomic>

#include "absl/functional/function_ref.h"
#include "pteron/progress.h"

namespace pteron::python {

// Runs `work`, which must not touch Python, while other threads may. Passes on what it throws.
void WithoutGil(absl::FunctionRef<void()> work);

// The same, for work that can stop early. Ctrl-C sets the flag, if it is sure to become a
// KeyboardInterrupt on this thread afterwards.
void Interruptibly(absl::FunctionRef<void(const std::atomic<bool>& interrupted)> work);

// A callback that throws once the flag is set.
Progress StopIf(const std::atomic<bool>& flag);

}  // namespace pteron::python
