// The interpreter's steps that end a stage.
#include <cstring>
#include <limits>
#include <utility>

#include "base/cast.h"
#include "executor/interpreter.h"

namespace pteron {
namespace {

absl::StatusOr<int64_t> SoleValue(const Tensor& tensor, std::string_view what) {
  PTERON_REQUIRE(tensor.element_count() == 1, what, " must be one value, and has the shape ",
                 tensor.shape);
  return LoadAs<int64_t>(tensor.dtype, tensor.data, 0);
}

// Copies `tensor` to `offset` in `pages`, and keeps what is before it.
absl::Status Store(const Tensor& tensor, Pages& pages, int64_t offset, RunContext& context) {
  PTERON_RETURN_IF_ERROR(context.Reserve(pages, offset + tensor.byte_size(), offset));
  if (tensor.byte_size() > 0) std::memcpy(pages.data() + offset, tensor.data, tensor.byte_size());
  return absl::OkStatus();
}

}  // namespace

absl::Status Interpreter::RunControl(size_t stage) {
  const Plan::Step& step = *schedule_.stages[stage].control;
  const size_t next = schedule_.stages[stage].next;
  if (step.kind == Plan::StepKind::kRead) return RunRead(step, next);
  if (step.kind == Plan::StepKind::kIf) return RunIf(step, next);
  return RunLoop(step, next, loops_.at(stage));
}

absl::Status Interpreter::RunRead(const Plan::Step& step, size_t next) {
  const auto index = static_cast<uint32_t>(step.arguments[0].integers[0]);
  const Tensor& tensor = tensors_[index];
  for (auto [entry, end] = symbols_by_tensor_.equal_range(index); entry != end; ++entry) {
    const Plan::Symbol& symbol = plan_.symbols[entry->second];
    if (!symbol.is_element) continue;
    PTERON_REQUIRE(symbol.position < tensor.element_count(), "a tensor of shape ", tensor.shape,
                   " has no element ", symbol.position);
    PTERON_RETURN_IF_ERROR(SetSymbol(
        entry->second, LoadAs<int64_t>(tensor.dtype, tensor.data, symbol.position), next));
  }
  return absl::OkStatus();
}

// A branch's results stay where they are: its arenas are its own until it runs again.
absl::Status Interpreter::RunIf(const Plan::Step& step, size_t next) {
  PTERON_ASSIGN_OR_RETURN(const int64_t condition,
                          SoleValue(tensors_[step.arguments[0].integers[0]], "the condition"));
  const uint32_t branch = step.blocks[condition != 0 ? 0 : 1];
  PTERON_RETURN_IF_ERROR(RunBlock(branch));
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const Tensor& result = tensors_[plan_.blocks[branch].outputs[i]];
    PTERON_RETURN_IF_ERROR(SetTensor(step.outputs[i], result.shape, result.data, next));
  }
  return absl::OkStatus();
}

// Copies the body's results out, since the next iteration overwrites them.
absl::Status Interpreter::FinishIteration(const Plan::Step& step, size_t body_stage,
                                          LoopState& state) {
  const Plan::Block& body = plan_.blocks[step.blocks[0]];
  std::vector<Pages>& carried = state.carried[state.iteration % 2];
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const Tensor& result = tensors_[body.outputs[i + 1]];
    if (i < carried.size()) {
      PTERON_RETURN_IF_ERROR(Store(result, carried[i], 0, context_));
      state.shapes[i] = result.shape;
      continue;
    }
    PTERON_REQUIRE(state.iteration == 0 || state.shapes[i] == result.shape,
                   "a stacked result changes from shape ", state.shapes[i], " to ", result.shape);
    state.shapes[i] = result.shape;
    PTERON_RETURN_IF_ERROR(Store(result, state.stacked[i - carried.size()],
                                 state.iteration * result.byte_size(), context_));
  }
  if (!step.arguments[1].integers.empty()) {
    PTERON_ASSIGN_OR_RETURN(const int64_t again,
                            SoleValue(tensors_[body.outputs[0]], "the condition"));
    state.condition = again != 0;
  }
  for (size_t i = 0; i < carried.size(); ++i) {
    PTERON_RETURN_IF_ERROR(
        SetTensor(body.inputs[i + 2], state.shapes[i], carried[i].data(), body_stage));
  }
  return absl::OkStatus();
}

absl::Status Interpreter::RunLoop(const Plan::Step& step, size_t next, LoopState& state) {
  const Plan::Block& body = plan_.blocks[step.blocks[0]];
  const size_t body_stage = schedule_.first_stage[step.blocks[0]];
  const std::vector<int64_t>& initial = step.arguments[2].integers;

  int64_t limits[2] = {std::numeric_limits<int64_t>::max(), 1};  // trip count, condition
  for (size_t i = 0; i < 2; ++i) {
    for (const int64_t tensor : step.arguments[i].integers) {
      PTERON_ASSIGN_OR_RETURN(limits[i],
                              SoleValue(tensors_[tensor], "the trip count or condition"));
    }
  }
  state.condition = limits[1] != 0;
  tensors_[body.inputs[0]].data = &state.iteration;
  tensors_[body.inputs[1]].data = &state.condition;
  for (size_t i = 0; i < initial.size(); ++i) {
    const Tensor& value = tensors_[initial[i]];
    PTERON_RETURN_IF_ERROR(SetTensor(body.inputs[i + 2], value.shape, value.data, body_stage));
  }
  const int64_t outer_entry = std::exchange(entry_, ++entry_count_);
  for (state.iteration = 0; state.condition && state.iteration < limits[0]; ++state.iteration) {
    PTERON_RETURN_IF_ERROR(context_.CountIteration());
    PTERON_RETURN_IF_ERROR(RunBlock(step.blocks[0]));
    PTERON_RETURN_IF_ERROR(FinishIteration(step, body_stage, state));
  }
  entry_ = outer_entry;

  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (i < initial.size()) {
      const Tensor& last = tensors_[body.inputs[i + 2]];
      PTERON_RETURN_IF_ERROR(SetTensor(step.outputs[i], last.shape, last.data, next));
      continue;
    }
    // With no iteration to show them, the other sizes are those that the plan expects.
    Shape shape = {state.iteration};
    const std::vector<int64_t>& sizes = plan_.tensors[body.outputs[i + 1]].sizes;
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      shape.push_back(state.iteration > 0 ? state.shapes[i].span()[dim]
                                          : SizeOf(sizes[dim]).value_or(0));
    }
    PTERON_REQUIRE(CheckedByteSize(tensors_[step.outputs[i]].dtype, shape.span()),
                   "a stacked result has the shape ", shape);
    PTERON_RETURN_IF_ERROR(
        SetTensor(step.outputs[i], shape, state.stacked[i - initial.size()].data(), next));
  }
  return absl::OkStatus();
}

}  // namespace pteron
