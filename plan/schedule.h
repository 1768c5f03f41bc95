// Dividing a plan into the parts whose memory can be planned at once.
//
//   a = relu(x)          stage 0     planned when the inputs' shapes are known
//   n = read(count)      its control
//   b = slice(a, n)      stage 1     planned when n is known
//   c = if (flag)        its control
//         neg(b)         stage 2     planned when, and if, this branch is taken
//       else
//         abs(b)         stage 3
//   y = exp(c)           stage 4     planned when the branch has given c its shape
//
// Each stage has an arena of its own, so planning a later one never moves an earlier one's tensors.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "plan/memory_plan.h"
#include "plan/plan.h"
#include "plan/state_flow.h"

namespace pteron {

// A run of kernels within one block. Their shapes are all known when it starts, since only control
// flow and kRead steps reveal new ones, and such a step ends the stage.
struct Stage {
  std::span<const Plan::Step> steps;
  const Plan::Step* control = nullptr;  // null for a block's last stage
  size_t next = 0;                      // the stage that follows `control` in the same block

  // The tensors that need room in this stage's arena, and their lifetimes. A view needs none, and
  // keeps its source alive; nor does an update in place. Whatever is used outside the stage lives
  // to its end.
  std::vector<uint32_t> tensors;
  std::vector<Buffer> buffers;

  // For each step, whether its results follow from sizes and from what is fixed outside its loop,
  // or, outside all loops, from sizes and constants. Such a step need not run again, provided that
  // these buffers, which other steps read, are kept.
  std::vector<bool> is_steady;
  std::set<size_t> steady_buffers;
};

// Stages are numbered as the plan reads from top to bottom, with each block inside its step. A
// change of shape can therefore affect only stages with higher numbers.
struct Schedule {
  std::vector<Stage> stages;
  std::vector<size_t> first_stage;  // of each block
  StateFlow states;
};

// For a checked plan, which must outlive the result. The buffers' sizes are left zero.
Schedule MakeSchedule(const Plan& plan);

// If `plan` can be fixed, places its tensors and sets its arena size.
void PlanMemoryAhead(Plan& plan);

}  // namespace pteron
