// What a session drives, whichever way its method is written.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/pages.h"
#include "base/tensor.h"
#include "executor/byte_ranges.h"
#include "executor/state_store.h"
#include "kernels/core/random_source.h"
#include "pteron/session.h"
#include "threadpool/team.h"

namespace pteron {

// A session's threads and limits, shared by its runner and the delegates within that.
class RunContext {
 public:
  RunContext(Team threads, const SessionOptions& options)
      : state(options.state != nullptr ? options.state : std::make_shared<State>()),
        random(options.seed),
        team(threads),
        at_work(threads),
        profile(options.profile),
        trace_(options.trace),
        memory_limit_(options.memory_limit),
        iteration_limit_(options.iteration_limit) {}

  // As Pages::Reserve, within the memory limit.
  absl::Status Reserve(Pages& pages, int64_t size, int64_t keep = 0);
  // Gives the pages back, unless they overlap one of `needed`.
  void Release(Pages& pages, const ByteRanges& needed);
  // The slot that the session's state has, or is now given, for this spec.
  absl::StatusOr<StateSlot*> DeclareState(StateSpec spec);
  // As StateSlot::Reserve, within the memory limit.
  absl::Status ReserveState(StateSlot& slot, int64_t size);
  int64_t reserved_bytes() const { return reserved_ + StoreOf(*state).bytes(); }
  // Goes up when the delegates' arena moves or memory is released, which outdates their plans.
  int64_t generation() const { return generation_; }
  // Copies the tensors that are `at_risk` of being overwritten into `pages`, and points them there.
  absl::Status SetAside(std::span<Tensor> tensors, absl::FunctionRef<bool(const Tensor&)> at_risk,
                        Pages& pages);

  void BeginRun(const std::atomic<bool>* cancel) {
    cancel_ = cancel;
    iterations_ = 0;
  }
  bool cancelled() const { return cancel_ != nullptr && cancel_->load(std::memory_order_relaxed); }
  static absl::Status Cancellation();
  // For each pass through a loop. Fails at the limit, or if the run is cancelled.
  absl::Status CountIteration();
  // Makes a call, and adds it and its time to `totals`. For a trace, `describe` names an entry.
  absl::Status Profile(OperatorProfile& totals, absl::FunctionRef<absl::Status()> call,
                       absl::FunctionRef<void(OperatorProfile&)> describe) const;

  // One operator runs at a time, and so does one delegate, so they all share these.
  Pages scratch;
  Pages delegate_arena;

  // For calibration: is shown each tensor of a plan, by its index, just before a step reads it.
  std::function<absl::Status(size_t, const Tensor&)> before_read;

  const std::shared_ptr<State> state;
  std::shared_ptr<const void> program;  // which holds the first values of states
  kernels::RandomSource random;
  const Team team;
  Team at_work;  // in this run: the team, or a part of it
  const bool profile;

 private:
  absl::Status CheckRoomFor(int64_t more) const;

  decltype(SessionOptions::trace) trace_;
  int64_t memory_limit_;
  int64_t iteration_limit_;
  int64_t reserved_ = 0;
  int64_t generation_ = 0;
  int64_t iterations_ = 0;
  const std::atomic<bool>* cancel_ = nullptr;
};

// The changing state of one run after another.
class Runner {
 public:
  virtual ~Runner() = default;

  // Plans what can be planned before any input is seen.
  virtual absl::Status PlanAhead() = 0;
  // As Session::Run.
  virtual absl::StatusOr<std::span<const TensorView>> Run(std::span<const TensorView> inputs) = 0;
  // Between runs: gives back the memory whose size earlier runs decided, as RunContext::Release.
  virtual void ReleaseMemory(const ByteRanges& needed) = 0;
  virtual void AppendProfile(std::vector<OperatorProfile>& profile) const = 0;
};

// A method that has passed its checks. It is immutable, and points into its file.
class RunnableMethod {
 public:
  virtual ~RunnableMethod() = default;

  virtual Signature MakeSignature(const std::string& name) const = 0;
  // The method and the context must outlive the result.
  virtual std::unique_ptr<Runner> NewRunner(RunContext& context) const = 0;
};

}  // namespace pteron
