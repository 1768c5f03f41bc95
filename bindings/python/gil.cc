#include "bindings/python/gil.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <exception>

#include "bindings/python/bindings.h"

namespace pteron::python {
namespace {

// Before 3.14, Python ends a daemon thread that returns during its shutdown by unwinding the
// stack, which would free objects without the lock, or abort. Like 3.14, we let it wait instead.
void TakeGil(PyThreadState* thread) {
  struct Trap {
    bool is_set = true;
    ~Trap() {
      while (is_set) pause();
    }
  } trap;
  PyEval_RestoreThread(thread);
  trap.is_set = false;
}

std::atomic<bool> got_interrupt{false};

// Python's handler only leaves a note for the interpreter. This one stands in for it, and passes
// the signal on at the end.
class InterruptWatch {
 public:
  InterruptWatch() {
    struct sigaction action {};
    action.sa_handler = [](int) { got_interrupt = true; };
    action.sa_flags = SA_RESTART;
    got_interrupt = false;
    sigaction(SIGINT, &action, &before_);
  }
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch() {
    sigaction(SIGINT, &before_, nullptr);
    if (got_interrupt) std::raise(SIGINT);
  }

 private:
  struct sigaction before_ {};
};

// These are guarded by the GIL, which a static's own guard could deadlock with.
struct {
  nb::handle get_handler;
  nb::handle default_handler;
  unsigned long main_thread = 0;
} interpreter;

bool InterruptRaisesHere() {
  if (!interpreter.get_handler.is_valid()) {
    // `signal.getsignal` wraps this in a microsecond of enumerations.
    const nb::module_ signals = nb::module_::import_("_signal");
    interpreter.main_thread = nb::cast<unsigned long>(
        nb::module_::import_("threading").attr("main_thread")().attr("ident"));
    pthread_atfork(nullptr, nullptr, [] { interpreter.main_thread = PyThread_get_thread_ident(); });
    interpreter.default_handler = nb::getattr(signals, "default_int_handler").release();
    interpreter.get_handler = nb::getattr(signals, "getsignal").release();
  }
  return PyThread_get_thread_ident() == interpreter.main_thread &&
         interpreter.get_handler(SIGINT).is(interpreter.default_handler);
}

}  // namespace

void WithoutGil(absl::FunctionRef<void()> work) {
  PyThreadState* const thread = PyEval_SaveThread();
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  TakeGil(thread);
  if (thrown) std::rethrow_exception(thrown);
}

void Interruptibly(absl::FunctionRef<void(const std::atomic<bool>&)> work) {
  static const std::atomic<bool> never{false};
  if (!InterruptRaisesHere()) return WithoutGil([&] { work(never); });
  WithoutGil([&] {
    const InterruptWatch watch;
    work(got_interrupt);
  });
}

Progress StopIf(const std::atomic<bool>& flag) {
  return [&flag](uint64_t, uint64_t) {
    if (flag) converter::Throw(absl::StatusCode::kCancelled, {"it was interrupted"});
  };
}

}  // namespace pteron::python
