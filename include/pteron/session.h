// Running a method of a program.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pteron/program.h"
#include "pteron/state.h"
#include "pteron/tensor.h"
#include "pteron/thread_pool.h"

namespace pteron {

// Totals over all runs so far.
struct OperatorProfile {
  std::string name;
  std::string origin;  // the node of the source model
  std::string result;  // the type and shape of its first output
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;  // of matrix products and convolutions only
  double bytes = 0;  // that it reads of its operands, and of its results
};

struct SessionOptions {
  // Empty means "forward", or the only method.
  std::string method;
  // Includes the calling thread, so 1 creates none. With 0 the file's header decides, or else the
  // number of usable CPUs; neither is allowed to exceed that number. Without an executor, short
  // runs use fewer of the threads while that is faster.
  int threads = 0;
  // A ThreadPool to share, or the app's own executor. The session uses no more of its threads than
  // it would have created; if neither `threads` nor the header gives a count, it uses all.
  std::shared_ptr<Executor> executor;
  // Caps the bytes of arenas, scratch space and state. It is checked before each is mapped.
  int64_t memory_limit = std::numeric_limits<int64_t>::max();
  // Caps the loop iterations and backward jumps of one run, so that no file can run for ever.
  int64_t iteration_limit = 10'000'000;
  // Whether to time each operator.
  bool profile = false;
  // Each run draws new random numbers. Sessions with the same seed draw the same sequence of them,
  // whatever their thread counts; without one, each session has its own.
  std::optional<uint64_t> seed;
  // To share with other sessions, such as those of the program's other methods. Without one, the
  // session has its own.
  std::shared_ptr<State> state;
  // With `profile`: is told of each call of an operator when that has ended, on the thread that
  // runs the session. The entry has the time of this one call, and no `flops` or `bytes`.
  std::function<void(const OperatorProfile&, std::chrono::steady_clock::time_point start)> trace;
};

struct RunOptions {
  // If given, one buffer for each output, at least as large. The results are then in these. They
  // are written last, so an output may replace an input, as streaming state does.
  std::span<const std::span<std::byte>> outputs;
  // Any thread may set this, and the run then ends with kCancelled before its next operator.
  const std::atomic<bool>* cancel = nullptr;
};

// The memory and the threads for running one method. Use it from one thread at a time; any number
// of sessions may run at once on one program.
class Session {
 public:
  static absl::StatusOr<Session> Create(const Program& program, const SessionOptions& options = {});

  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // The inputs are in the signature's order, and are only read. The results are valid until the
  // next run, to which they may be passed as inputs; a result that merely repeats an input may
  // point into it. Memory is planned when a shape changes; otherwise a run allocates nothing.
  // After an error the session can be used again, and its state is as it was, but for positions
  // that the run had already overwritten in place.
  absl::StatusOr<std::span<const TensorView>> Run(std::span<const TensorView> inputs,
                                                  const RunOptions& options = {});
  absl::StatusOr<std::span<const TensorView>> Run(std::initializer_list<TensorView> inputs,
                                                  const RunOptions& options = {}) {
    return Run(std::span(inputs.begin(), inputs.size()), options);
  }

  const Signature& signature() const;
  // What the method keeps between runs. A result may point into it, and then changes with it.
  const std::shared_ptr<State>& state() const;
  ThreadCount threads() const;
  // What counts against the memory limit so far.
  int64_t reserved_bytes() const;
  // In the order of the plan. Empty unless the options asked for it.
  std::vector<OperatorProfile> profile() const;

 private:
  struct Parts;
  explicit Session(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace pteron
