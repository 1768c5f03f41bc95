// Kernels that are made of other kernels.
#pragma once

#include <array>

#include <optional>

#include "kernels/core/kernel.h"

namespace pteron::kernels {

// The same code plans and runs: while the call plans, so do the steps, and their results are given
// room in its scratch space. After an error the steps do nothing, and Finish returns it.
// The operators of the steps belong in the `parts` of the kernel's KernelList.
class Steps {
 public:
  explicit Steps(Call& call) : call_(call) {}

  // Whether tensors have their data, so that the kernel's own loops should run.
  bool running() const { return status_.ok() && !call_.planning(); }

  template <typename S>
  const Tensor& Make(const ops::Operator<S>& op, const Args<S>& arguments, DType dtype, int rank) {
    return MakeFromList(op, ListOf(arguments), dtype, rank);
  }
  // For an operator with two results, of which the second is an output of the call.
  template <typename S>
  const Tensor& MakeAndWrite(const ops::Operator<S>& op, const Args<S>& arguments, DType dtype,
                             int rank, size_t output) {
    Tensor& result = NewTensor({dtype, Layout::kRowMajor, Shape::Filled(rank, 0)});
    Invoke(op, ListOf(arguments), result, true, &call_.output(output));
    return result;
  }
  // For an operator that is known only at run time.
  const Tensor& MakeFromList(const ops::Definition& op, std::span<const Argument> arguments,
                             DType dtype, int rank);
  // For an elementwise operator whose result has the dtype of its first argument.
  template <typename S>
  const Tensor& Map(const ops::Operator<S>& op, const Args<S>& arguments) {
    return MapList(op, ListOf(arguments));
  }
  const Tensor& Cast(const Tensor& x, DType dtype);
  const Tensor* Cast(const Tensor* x, DType dtype) { return x != nullptr ? &Cast(*x, dtype) : x; }
  const Tensor& View(const Tensor& x, const Shape& sizes);
  const Tensor& Permute(const Tensor& x, const Shape& dims);
  // For the kernel to fill in.
  const Tensor& Temporary(DType dtype, const Shape& shape);

  // These produce an output of the call: by a step, or as a copy of `x` in the output's dtype.
  template <typename S>
  void Write(const ops::Operator<S>& op, const Args<S>& arguments, size_t output = 0) {
    Invoke(op, ListOf(arguments), call_.output(output), false);
  }
  void Store(const Tensor& x, size_t output = 0);
  // For an output that the kernel's own loops fill in.
  void Declare(DType dtype, const Shape& shape, size_t output = 0);

  void Fail(const absl::Status& error) { status_.Update(error); }
  absl::Status Finish();

 private:
  using List = std::span<const Argument>;

  Tensor& NewTensor(const Tensor& value);
  void Place(Tensor& tensor);
  const Tensor& MapList(const ops::Definition& op, List arguments);
  void Invoke(const ops::Definition& op, List arguments, Tensor& result, bool needs_room,
              Tensor* second = nullptr);

  Call& call_;
  absl::Status status_;
  std::array<std::optional<Tensor>, 40> tensors_;
  size_t tensor_count_ = 0;
  int64_t used_ = 0;
  ScratchSize needed_;
};

// The dims that move axis 1 of a tensor to the end, and back.
Shape ToChannelsLast(int rank);
Shape ToChannelsFirst(int rank);

}  // namespace pteron::kernels
