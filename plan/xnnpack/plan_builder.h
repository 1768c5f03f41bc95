// Writing a plan step by step, leaving the sizes to the kernels.
#pragma once

#include <optional>

#include "kernels/simd/activation.h"
#include "ops/all.h"
#include "plan/plan.h"

namespace pteron {

class PlanBuilder {
 public:
  struct Tensor {
    uint32_t index = 0;
    DType dtype = DType::kFloat32;
    int rank = 0;
  };

  struct Argument : Plan::Argument {
    using Kind = kernels::Argument::Kind;
    // NOLINTBEGIN(google-explicit-constructor)
    Argument() = default;
    template <typename T>
    Argument(const std::optional<T>& value) : Argument(value ? Argument(*value) : Argument()) {}
    Argument(Tensor tensor) : Plan::Argument{Kind::kTensor, false, {tensor.index}} {}
    Argument(const std::vector<Tensor>& tensors);
    Argument(int64_t value) : Plan::Argument{Kind::kInt, false, {value}} {}
    Argument(kernels::Scalar value)
        : Argument(value.is_real() ? Argument(value.real()) : Argument(value.integer())) {}
    Argument(bool value) : Plan::Argument{Kind::kBool, false, {value ? 1 : 0}} {}
    Argument(double value) : Plan::Argument{Kind::kDouble, false, {}, {value}} {}
    Argument(std::vector<int64_t> list) : Plan::Argument{Kind::kIntList, false, std::move(list)} {}
    Argument(std::string_view value)
        : Plan::Argument{.kind = Kind::kString, .text = std::string(value)} {}
    Argument(kernels::Activation activation);
    // NOLINTEND(google-explicit-constructor)
  };

  struct Types : ops::TypesWithTensor<PlanBuilder::Tensor> {
    using Tensors = std::vector<Tensor>;
    using Int = int64_t;
    using Ints = std::vector<int64_t>;
    using Scalar = kernels::Scalar;
    using Activation = kernels::Activation;
  };
  template <typename Signature>
  using Args = typename Signature::template Arguments<Types>;

  PlanBuilder();

  Tensor Input(DType dtype, int rank);
  void Output(Tensor tensor);
  // The bytes are borrowed or, from a vector, copied.
  Tensor Constant(DType dtype, std::vector<int64_t> sizes, const void* data);
  Tensor Constant(std::vector<float> values);
  template <typename S>
  Tensor Step(const ops::Operator<S>& op, const Args<S>& arguments, DType dtype, int rank) {
    return arguments.Apply(
        [&](const auto&... each) { return StepOfList(op, {Argument(each)...}, dtype, rank); });
  }
  Tensor View(Tensor x, const std::vector<int64_t>& sizes);
  Tensor Cast(Tensor x, DType dtype);

  // The last step, if it made `tensor`.
  Plan::Step* LastStepOf(Tensor tensor);

  Plan plan;
  std::string origin;  // of the steps to come
  // The first that a cut-down build lacks. The plan is then without its step.
  absl::Status missing_kernel;

 private:
  Tensor StepOfList(const ops::Definition& op, std::initializer_list<Argument> arguments,
                    DType dtype, int rank);
  Tensor NewTensor(DType dtype, std::vector<int64_t> sizes);
};

}  // namespace pteron
