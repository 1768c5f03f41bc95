// Running a plan.
#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "base/pages.h"
#include "executor/runner.h"
#include "executor/stale_steps.h"
#include "kernels/core/invocation.h"
#include "plan/plan.h"
#include "plan/schedule.h"
#include "shape/formula_values.h"

namespace pteron {

// A stage is planned (its kernels check their shapes, and its tensors get their places) when it is
// first reached, and again only after a shape or a symbol before it has changed. Then only the
// steps that the change reaches are planned, and the tensors move only if one has outgrown its
// room. Until then, its steady steps do not run again either.
class Interpreter final : public Runner {
 public:
  // The plan has passed CheckPlan. It and the context must outlive the interpreter.
  Interpreter(const Plan& plan, RunContext& context);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  absl::Status PlanAhead() override;
  absl::StatusOr<std::span<const TensorView>> Run(std::span<const TensorView> inputs) override;
  void ReleaseMemory(const ByteRanges& needed) override;
  void AppendProfile(std::vector<OperatorProfile>& profile) const override;

  // How often a stage, and a step, has been planned.
  int64_t plan_count() const { return plan_count_; }
  int64_t step_plan_count() const { return step_plan_count_; }

 private:
  struct BoundStep {
    const Plan::Step* step = nullptr;
    std::vector<kernels::Argument> arguments;
    std::vector<Tensor*> outputs;
    std::vector<std::vector<Tensor*>> tensor_lists;
    std::vector<int64_t> evaluated;  // the values of the arguments' formulas, end to end
    std::optional<kernels::Invocation> planned;
    int32_t home = -1;  // the state that it updates in place
    OperatorProfile totals;
  };

  struct StageState {
    std::vector<BoundStep> steps;
    Pages arena;
    Pages other_arena;  // holds the last run's results, if they came back as inputs
    int64_t arena_size = 0;
    int64_t scratch = 0;
    bool planned = false;
    bool placed = false;  // whether each tensor's room suits it
    bool seen = false;
    // Whether its steady results have room of their own, and the `entry_` that they are of.
    bool keeps_steady = false;
    std::optional<int64_t> steady_entry;
  };

  struct LoopState {
    int64_t iteration = 0;
    bool condition = true;
    // Results go to the half that the body is not reading.
    std::array<std::vector<Pages>, 2> carried;
    std::vector<Pages> stacked;
    std::vector<Shape> shapes;  // of the last iteration's results
  };

  BoundStep Bind(const Plan::Step& step);
  absl::Status SetInputs(std::span<const TensorView> inputs);
  absl::Status CheckInput(size_t index, const TensorView& input, bool with_formulas);
  absl::Status ProtectInputs();
  void ChangeArenas();
  // The memory that a run writes, apart from its copies of the inputs.
  void ForEachPages(absl::FunctionRef<void(Pages&)> visit);

  // These invalidate the stages from `affected` on if anything changed.
  absl::Status SetSymbol(uint32_t symbol, int64_t value, size_t affected);
  absl::Status SetTensor(uint32_t tensor, const Shape& shape, const void* data, size_t affected);
  void Invalidate(size_t affected);
  void ForgetPlans();
  shape::MaybeInt SizeOf(int64_t encoded);

  absl::Status PlanStage(size_t index);
  absl::Status PlanStep(BoundStep& bound);
  absl::Status PlanStaleSteps(size_t index);
  absl::Status PlaceTensors(size_t index);
  void PlaceSteadyTensors(size_t index);
  absl::Status PointTensors(size_t index);
  absl::Status RunSteps(size_t index);
  absl::Status RunBlock(uint32_t block);
  static void Describe(const BoundStep& bound, OperatorProfile& entry);
  absl::Status RunStep(BoundStep& bound);
  absl::Status ShowArguments(const Plan::Step& step) const;

  // interpreter_state.cc
  absl::Status DeclareStates();
  absl::Status SetStates();
  absl::Status StartState(size_t index);
  absl::Status PrepareUpdate(BoundStep& bound);
  absl::Status KeepStates();

  // control_flow.cc
  absl::Status RunControl(size_t stage);
  absl::Status RunRead(const Plan::Step& step, size_t next);
  absl::Status RunIf(const Plan::Step& step, size_t next);
  absl::Status RunLoop(const Plan::Step& step, size_t next, LoopState& state);
  absl::Status FinishIteration(const Plan::Step& step, size_t body_stage, LoopState& state);

  const Plan& plan_;
  RunContext& context_;
  Schedule schedule_;
  std::vector<Tensor> tensors_;
  std::vector<int64_t> rooms_;       // the bytes that each tensor has in its arena, or -1
  std::optional<StaleSteps> stale_;  // from the first time that a stage is planned again
  std::vector<StageState> stages_;
  std::vector<size_t> planned_;        // a heap of the planned stages, with the last on top
  std::map<size_t, LoopState> loops_;  // by the stage that the loop ends
  std::multimap<uint32_t, uint32_t> symbols_by_tensor_;
  shape::FormulaValues formulas_;
  int64_t generation_ = 0;  // of the context, when a stage was last planned
  ByteRanges owned_;
  // Copies of inputs. Runs alternate, since a result of the last one may point into its copies.
  std::array<Pages, 2> input_copies_;
  std::vector<StateSlot*> slots_;
  Pages old_states_;  // for results that are a state's value from before the run
  std::vector<Tensor> outputs_;
  std::vector<TensorView> results_;
  std::vector<Tensor> given_;
  // Which start of the innermost running loop this is, or 0 outside all loops.
  int64_t entry_ = 0;
  int64_t entry_count_ = 0;
  int64_t plan_count_ = 0;
  int64_t step_plan_count_ = 0;
};

}  // namespace pteron
