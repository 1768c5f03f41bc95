#include "converter/graph/evaluate.h"

#include "threadpool/team.h"

namespace pteron::converter {

KernelCall::KernelCall(const kernels::Kernel& kernel, const Arguments& arguments,
                       const std::vector<Type>& outputs)
    : kernel_(&kernel), output_count_(outputs.size()) {
  const auto concrete = [&](Expr expr) {
    concrete_ &= expr.is_constant();
    return expr.is_constant() ? expr.offset() : 0;
  };
  const auto add_tensor = [&](const Type& type) {
    if (type.dims.size() > kMaxRank)
      Refuse("rank ", type.dims.size(), " is above the limit of ", kMaxRank);
    Tensor& tensor = tensors_.emplace_back(Tensor{type.dtype});
    for (const Expr& dim : type.dims) tensor.shape.push_back(concrete(dim));
    return std::ssize(tensors_) - 1;
  };
  for (const Argument& argument : arguments) {
    Plan::Argument& own = arguments_.emplace_back(
        Plan::Argument{argument.kind, false, {}, argument.reals, argument.text});
    for (const Value& tensor : argument.tensors) own.integers.push_back(add_tensor(tensor->type));
    for (const Expr& integer : argument.integers) own.integers.push_back(concrete(integer));
  }
  for (const Type& type : outputs) add_tensor(type);
}

absl::Status KernelCall::Bound(
    absl::FunctionRef<absl::Status(std::span<const kernels::Argument>, std::span<Tensor* const>)>
        use) {
  std::vector<std::vector<Tensor*>> lists(arguments_.size());
  std::vector<kernels::Argument> bound;
  bound.reserve(arguments_.size());
  for (size_t i = 0; i < arguments_.size(); ++i)
    bound.push_back(BindArgument(arguments_[i], tensors_, lists[i]));
  std::vector<Tensor*> results;
  for (Tensor& output : outputs()) results.push_back(&output);
  return use(bound, results);
}

absl::Status KernelCall::CheckSignature() {
  return Bound(
      [&](auto arguments, auto results) { return kernel_->CheckSignature(arguments, results); });
}

void KernelCall::PlanShapes() {
  Check(Bound([&](auto arguments, auto results) {
    kernels::Call call = kernels::Call::ForPlanning(arguments, results);
    absl::Status status = kernel_->function(call);
    scratch_ = call.scratch_size();
    return status;
  }));
}

void KernelCall::Run() {
  PlanShapes();
  if (output_count_ > 0 &&
      std::ranges::all_of(outputs(), [](const Tensor& t) { return t.element_count() == 0; })) {
    return;
  }
  const Team alone;
  std::vector<std::byte> scratch(scratch_.Total(1));
  Check(Bound([&](auto arguments, auto results) {
    kernels::Call call =
        kernels::Call::ForRunning(arguments, results, alone, scratch_, scratch.data());
    return kernel_->function(call);
  }));
}

}  // namespace pteron::converter
