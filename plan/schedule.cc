#include "plan/schedule.h"

#include <limits>

namespace pteron {
namespace {

class Scheduler {
 public:
  explicit Scheduler(const Plan& plan)
      : plan_(plan),
        homes_(plan.tensors.size()),
        varies_(plan.tensors.size(), kNever),
        is_result_(plan.tensors.size()) {
    schedule_.first_stage.resize(plan.blocks.size());
    schedule_.states = TraceStates(plan);
  }

  Schedule Run() {
    for (const uint32_t output : plan_.blocks[0].outputs) is_result_[output] = true;
    TraceResults(plan_.blocks[0]);
    AddBlock(0);
    return std::move(schedule_);
  }

 private:
  static constexpr size_t kNowhere = std::numeric_limits<size_t>::max();
  static constexpr int kNever = -1;

  // The buffer that holds a tensor's bytes.
  struct Home {
    size_t stage = kNowhere;
    size_t buffer = 0;
    bool is_steady = false;
  };

  void Use(int64_t tensor, size_t stage, int step) {
    const Home home = homes_[tensor];
    if (home.stage == kNowhere) return;
    Stage& owner = schedule_.stages[home.stage];
    int& last = owner.buffers[home.buffer].last_step;
    last = std::max(last, home.stage == stage ? step : static_cast<int>(owner.steps.size()));
    if (home.is_steady && (home.stage != stage || !owner.is_steady[step]))
      owner.steady_buffers.insert(home.buffer);
  }

  // Marks the tensors whose bytes a result of the method may be.
  void TraceResults(const Plan::Block& block) {
    for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
      for (size_t i = 0; i < step->outputs.size(); ++i) {
        if (!is_result_[step->outputs[i]]) continue;
        if (step->is_view()) is_result_[step->arguments[0].integers[0]] = true;
        if (step->kind == Plan::StepKind::kLoop && i < step->arguments[2].integers.size())
          is_result_[step->arguments[2].integers[i]] = true;
        for (size_t k = 0; step->kind == Plan::StepKind::kIf && k < step->blocks.size(); ++k)
          is_result_[plan_.blocks[step->blocks[k]].outputs[i]] = true;
      }
      for (const uint32_t inner : step->blocks) TraceResults(plan_.blocks[inner]);
    }
  }

  int VariationOf(const Plan::Step& step) const {
    int variation = step.kernel->trait == kernels::Trait::kRandom ? loops_ : kNever;
    for (const uint32_t output : step.outputs) {
      // A caller may write to a result.
      if (is_result_[output] || schedule_.states.HomeOf(output) >= 0) variation = loops_;
    }
    for (const Plan::Argument& argument : step.arguments) {
      if (!argument.holds_tensors()) continue;
      for (const int64_t tensor : argument.integers)
        variation = std::max(variation, varies_[tensor]);
    }
    return variation;
  }

  void UseArguments(const Plan::Step& step, size_t stage, int position) {
    for (const Plan::Argument& argument : step.arguments) {
      if (!argument.holds_tensors()) continue;
      for (const int64_t tensor : argument.integers) Use(tensor, stage, position);
    }
  }

  size_t AddStage(std::span<const Plan::Step> steps) {
    const size_t index = schedule_.stages.size();
    Stage& stage = schedule_.stages.emplace_back();
    stage.steps = steps;
    for (int i = 0; i < std::ssize(steps); ++i) {
      const int variation = VariationOf(steps[i]);
      stage.is_steady.push_back(variation < loops_);
      UseArguments(steps[i], index, i);
      for (const uint32_t output : steps[i].outputs) {
        varies_[output] = variation;
        if (steps[i].is_view()) {
          homes_[output] = homes_[steps[i].arguments[0].integers[0]];
          continue;
        }
        if (schedule_.states.HomeOf(output) >= 0) continue;
        homes_[output] = {index, stage.buffers.size(), variation < loops_};
        stage.tensors.push_back(output);
        stage.buffers.push_back({.first_step = i, .last_step = i});
      }
    }
    return index;
  }

  void AddBlock(uint32_t index) {
    const Plan::Block& block = plan_.blocks[index];
    schedule_.first_stage[index] = schedule_.stages.size();
    for (const uint32_t input : block.inputs) varies_[input] = loops_;
    auto begin = block.steps.begin();
    for (auto step = begin; step != block.steps.end(); ++step) {
      if (step->kind == Plan::StepKind::kKernel) continue;
      const size_t stage = AddStage({begin, step});
      UseArguments(*step, kNowhere, 0);
      const int outer = loops_;
      if (step->kind == Plan::StepKind::kLoop) ++loops_;
      for (const uint32_t inner : step->blocks) AddBlock(inner);
      loops_ = outer;
      for (const uint32_t output : step->outputs) varies_[output] = loops_;
      schedule_.stages[stage].control = &*step;
      schedule_.stages[stage].next = schedule_.stages.size();
      begin = step + 1;
    }
    AddStage({begin, block.steps.end()});
    for (const uint32_t output : block.outputs) Use(output, kNowhere, 0);
  }

  const Plan& plan_;
  std::vector<Home> homes_;
  // How often each tensor changes: never, with each run (0), or in the loop at this depth.
  std::vector<int> varies_;
  std::vector<bool> is_result_;
  int loops_ = 0;  // around the step at hand
  Schedule schedule_;
};

}  // namespace

Schedule MakeSchedule(const Plan& plan) { return Scheduler(plan).Run(); }

void PlanMemoryAhead(Plan& plan) {
  Schedule schedule = MakeSchedule(plan);
  if (!plan.symbols.empty() || schedule.stages.size() != 1) return;
  Stage& stage = schedule.stages[0];
  for (size_t i = 0; i < stage.tensors.size(); ++i) {
    stage.buffers[i].size = BlankTensor(plan.tensors[stage.tensors[i]]).byte_size();
  }
  plan.arena_size = PlaceBuffers(stage.buffers);
  for (size_t i = 0; i < stage.tensors.size(); ++i) {
    plan.tensors[stage.tensors[i]].arena_offset = stage.buffers[i].offset;
  }
}

}  // namespace pteron
