#include "plan/xnnpack/plan_builder.h"

namespace pteron {

PlanBuilder::Argument::Argument(const std::vector<Tensor>& tensors)
    : Plan::Argument{Kind::kTensorList} {
  for (const Tensor& tensor : tensors) integers.push_back(tensor.index);
}

PlanBuilder::Argument::Argument(kernels::Activation activation)
    : Plan::Argument{Kind::kDoubleList,
                     false,
                     {},
                     {static_cast<double>(activation.kind), activation.alpha, activation.beta}} {}

PlanBuilder::PlanBuilder() {
  plan.blocks.resize(1);
  plan.is_delegated = true;
}

PlanBuilder::Tensor PlanBuilder::NewTensor(DType dtype, std::vector<int64_t> sizes) {
  const Tensor tensor{static_cast<uint32_t>(plan.tensors.size()), dtype,
                      static_cast<int>(sizes.size())};
  plan.tensors.push_back({.dtype = dtype, .sizes = std::move(sizes)});
  return tensor;
}

PlanBuilder::Tensor PlanBuilder::Input(DType dtype, int rank) {
  const Tensor tensor = NewTensor(dtype, std::vector<int64_t>(rank));
  plan.input_names.push_back(Text(plan.input_names.size()));
  plan.blocks[0].inputs.push_back(tensor.index);
  return tensor;
}

void PlanBuilder::Output(Tensor tensor) {
  plan.output_names.push_back(Text(plan.output_names.size()));
  plan.blocks[0].outputs.push_back(tensor.index);
}

PlanBuilder::Tensor PlanBuilder::Constant(DType dtype, std::vector<int64_t> sizes,
                                          const void* data) {
  const Tensor tensor = NewTensor(dtype, std::move(sizes));
  plan.tensors.back().is_constant = true;
  plan.tensors.back().data = data;
  return tensor;
}

PlanBuilder::Tensor PlanBuilder::Constant(std::vector<float> values) {
  const auto owned = std::make_shared<std::vector<float>>(std::move(values));
  const Tensor tensor = Constant(DType::kFloat32, {std::ssize(*owned)}, owned->data());
  plan.tensors.back().owner = owned;
  return tensor;
}

PlanBuilder::Tensor PlanBuilder::StepOfList(const ops::Definition& op,
                                            std::initializer_list<Argument> arguments, DType dtype,
                                            int rank) {
  const Tensor result = NewTensor(dtype, std::vector<int64_t>(rank));
  const absl::StatusOr<const kernels::Kernel*> kernel = kernels::LinkedKernelOf(op);
  missing_kernel.Update(kernel.status());
  if (!kernel.ok()) return result;
  plan.blocks[0].steps.push_back({.kernel = *kernel,
                                  .arguments = {arguments.begin(), arguments.end()},
                                  .outputs = {result.index},
                                  .origin = origin});
  return result;
}

PlanBuilder::Tensor PlanBuilder::View(Tensor x, const std::vector<int64_t>& sizes) {
  return Step(aten::kViewCopy, {x, sizes}, x.dtype, static_cast<int>(sizes.size()));
}

PlanBuilder::Tensor PlanBuilder::Cast(Tensor x, DType dtype) {
  return x.dtype == dtype ? x : Step(aten::kToCopy, {x}, dtype, x.rank);
}

Plan::Step* PlanBuilder::LastStepOf(Tensor tensor) {
  std::vector<Plan::Step>& steps = plan.blocks[0].steps;
  return !steps.empty() && steps.back().outputs[0] == tensor.index ? &steps.back() : nullptr;
}

}  // namespace pteron
