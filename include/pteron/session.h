// Running a method of a program.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pteron/program.h"
#include "pteron/tensor.h"

namespace pteron {

struct SessionOptions {
  // Empty means "forward", or the only method.
  std::string method;
  // Includes the calling thread, so 1 creates none. With 0 the file's header decides, or else the
  // number of usable CPUs; neither is allowed to exceed that number.
  int threads = 0;
  // Whether to time each operator.
  bool profile = false;
};

// Totals over all runs so far.
struct OperatorProfile {
  std::string name;
  std::string origin;  // the node of the source model
  std::string result;  // the type and shape of its first output
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;  // of matrix products and convolutions only
  double bytes = 0;  // of its operands and results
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
  // After an error the session can be used again.
  absl::StatusOr<std::span<const TensorView>> Run(std::span<const TensorView> inputs);

  const Signature& signature() const;
  int thread_count() const;
  // In the order of the plan. Empty unless the options asked for it.
  std::vector<OperatorProfile> profile() const;

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace pteron
