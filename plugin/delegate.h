// A native method that stock ExecuTorch has loaded.
#pragma once

#include <executorch/runtime/core/evalue.h>

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "executor/interpreter.h"
#include "plugin/output_slot.h"
#include "plugin/state_share.h"
#include "plugin/stock_pool.h"

namespace pteron::plugin {

class Delegate {
 public:
  using Arguments = std::span<executorch::runtime::EValue* const>;

  struct Options {
    std::string method;
    int threads = 0;                    // the most to use of the app's pool; 0 means all
    const void* state_owner = nullptr;  // as for StateShare
  };

  // Checks the plan, and reads no weight. The blob must outlive the result.
  static absl::StatusOr<std::unique_ptr<Delegate>> Load(Bytes blob, const Options& options);

  // The arguments are the inputs, the constants and the outputs: the same values at each call.
  absl::Status Run(Arguments arguments);

 private:
  // What is planned for one thread count.
  struct Engine {
    Engine(const Plan& plan, Team team, const SessionOptions& options)
        : context(team, options), interpreter(plan, context) {}

    RunContext context;
    Interpreter interpreter;
  };

  Delegate(Bytes blob, Plan plan, const Options& options);

  absl::Status Bind(Arguments arguments);
  absl::Status RunOn(Engine& engine, Arguments arguments);
  absl::Status Deliver(Engine& engine, std::span<const TensorView> results);

  Bytes blob_;
  Plan plan_;  // until Bind, without the constants that are arguments
  int most_threads_;
  StateShare share_;
  StockPool pool_;
  bool is_bound_ = false;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Engine> retired_;  // may hold the outputs, until a run on `engine_` succeeds
  std::vector<Shape> shapes_;
  std::vector<TensorView> inputs_;
  std::vector<Tensor> results_;
  std::vector<OutputSlot> outputs_;
  ByteRanges constants_;
  ByteRanges changing_;  // the inputs and the states
  // Runs alternate, since an input may be an output of the last one.
  std::array<Pages, 2> copies_;
};

}  // namespace pteron::plugin
