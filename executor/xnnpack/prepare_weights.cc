#include "executor/xnnpack/prepare_weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/pages.h"
#include "kernels/core/invocation.h"
#include "kernels/core/packing.h"
#include "kernels/core/weight_format.h"

namespace pteron {
namespace {

// Values of 4 bits become 8 times as large. Anything beyond that is left to the run, and its
// limits.
constexpr int64_t kMostGrowth = 8;

std::vector<int64_t> InputsOf(const Plan::Step& step) {
  std::vector<int64_t> inputs;
  for (const Plan::Argument& argument : step.arguments) {
    if (argument.holds_tensors())
      inputs.insert(inputs.end(), argument.integers.begin(), argument.integers.end());
  }
  return inputs;
}

class Preparation {
 public:
  Preparation(Plan& plan, const Team& team) : plan_(plan), team_(team), uses_(CountUses(plan)) {
    for (const Plan::Tensor& tensor : plan.tensors) tensors_.push_back(BlankTensor(tensor));
  }

  absl::Status Run() {
    for (Plan::Step& step : std::exchange(plan_.blocks[0].steps, {})) {
      const absl::StatusOr<bool> folded = Fold(step);
      if (!folded.ok()) return At(step.Place(), folded.status());
      if (*folded) continue;
      PTERON_RETURN_IF_ERROR(PackWeights(step));
      plan_.blocks[0].steps.push_back(std::move(step));
    }
    return absl::OkStatus();
  }

 private:
  void Release(int64_t tensor) {
    if (--uses_[tensor] == 0) plan_.tensors[tensor].owner.reset();
  }

  static Plan::Tensor ConstantOf(const Tensor& tensor, std::shared_ptr<const void> owner) {
    return {.dtype = tensor.dtype,
            .layout = tensor.layout,
            .sizes = {tensor.shape.begin(), tensor.shape.end()},
            .is_constant = true,
            .data = tensor.data,
            .owner = std::move(owner)};
  }

  absl::StatusOr<bool> Fold(const Plan::Step& step) {
    const std::vector<int64_t> inputs = InputsOf(step);
    int64_t input_bytes = 0;
    for (const int64_t input : inputs) {
      if (!plan_.tensors[input].is_constant) return false;
      input_bytes += tensors_[input].byte_size();
    }
    std::vector<std::vector<Tensor*>> lists(step.arguments.size());
    std::vector<kernels::Argument> arguments;
    for (const Plan::Argument& argument : step.arguments)
      arguments.push_back(BindArgument(argument, tensors_, lists[arguments.size()]));
    Tensor* const result = &tensors_[step.outputs[0]];
    PTERON_ASSIGN_OR_RETURN(const kernels::Invocation planned,
                            kernels::Invocation::Plan(*step.kernel, arguments, {&result, 1}));
    if (result->byte_size() > kMostGrowth * input_bytes) return false;

    std::shared_ptr<const void> owner = plan_.tensors[inputs[0]].owner;
    result->data = tensors_[inputs[0]].data;
    if (!step.is_view() && planned.has_work()) {
      const auto pages = std::make_shared<Pages>();
      PTERON_RETURN_IF_ERROR(pages->Reserve(result->byte_size()));
      PTERON_RETURN_IF_ERROR(scratch_.Reserve(planned.ScratchBytes(team_.size())));
      result->data = pages->data();
      owner = pages;
      PTERON_RETURN_IF_ERROR(planned.Run(team_, scratch_.span()));
    }
    plan_.tensors[step.outputs[0]] = ConstantOf(*result, owner);
    if (step.is_view() || *step.kernel == aten::kToCopy) {
      if (tensors_[inputs[0]].dtype == DType::kFloat16 || were_halves_.contains(inputs[0]))
        were_halves_.insert(step.outputs[0]);
    }
    for (const int64_t input : inputs) Release(input);
    return true;
  }

  absl::Status PackWeights(Plan::Step& step) {
    const auto parameters = step.kernel->parameters;
    const auto found = std::ranges::find(parameters, ops::Type::kWeights, &ops::Parameter::type);
    if (found == parameters.end()) return absl::OkStatus();
    int64_t& index = step.arguments[found - parameters.begin()].integers[0];
    Tensor weights = tensors_[index];
    Layout layout = kernels::ChooseLayout(weights.dtype, weights.shape);
    if (layout == Layout::kPanels16 && were_halves_.contains(index))
      layout = Layout::kFloat16Panels;
    if (!plan_.tensors[index].is_constant || weights.element_count() == 0 ||
        weights.layout != Layout::kRowMajor || layout == Layout::kRowMajor)
      return absl::OkStatus();
    const auto [packed, is_new] = packed_.try_emplace(index, std::ssize(plan_.tensors));
    if (is_new) {
      const auto pages = std::make_shared<Pages>();
      PTERON_RETURN_IF_ERROR(
          pages->Reserve(kernels::FormatOf(layout).StoredForm(weights).byte_size()));
      kernels::PackWeights(kernels::Call::ForRunning({}, {}, team_, {}, nullptr), weights, layout,
                           pages->data());
      weights.layout = layout;
      weights.data = pages->data();
      plan_.tensors.push_back(ConstantOf(weights, pages));
    }
    Release(std::exchange(index, packed->second));
    return absl::OkStatus();
  }

  Plan& plan_;
  const Team& team_;
  std::vector<Tensor> tensors_;
  std::vector<int> uses_;
  std::map<int64_t, int64_t> packed_;
  std::set<int64_t> were_halves_;  // tensors that float16 holds exactly
  Pages scratch_;
};

}  // namespace

std::vector<int> CountUses(const Plan& plan) {
  std::vector<int> uses(plan.tensors.size());
  for (const uint32_t output : plan.blocks[0].outputs) ++uses[output];
  for (const Plan::Step& step : plan.blocks[0].steps) {
    for (const int64_t input : InputsOf(step)) ++uses[input];
  }
  return uses;
}

absl::Status PrepareWeights(Plan& plan, const Team& team) { return Preparation(plan, team).Run(); }

}  // namespace pteron
