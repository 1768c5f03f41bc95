// What an operator's implementation is given, and what it must do.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "base/tensor.h"
#include "kernels/core/arguments.h"

namespace pteron {
class Team;
}  // namespace pteron

namespace pteron::kernels {

class RandomSource;

// Scratch space in bytes. It is aligned to a cache line and holds garbage at the start of a call.
struct ScratchSize {
  int64_t shared = 0;
  int64_t per_thread = 0;

  int64_t Total(int threads) const;
  // With `capacity`, which is at least Total(threads), dealt out in full. Each thread then keeps
  // about the same bytes from call to call, and need not take them out of another's cache.
  ScratchSize SpreadOver(int64_t capacity, int threads) const;
};

// One call of a kernel, made first to plan and then, any number of times, to run.
//
// A kernel checks its arguments, and then, if planning(), returns Declare(...) without touching any
// tensor's data. Otherwise it computes, without allocating. It is not run if its outputs are empty.
// A result must not depend on the thread count.
class Call {
 public:
  static Call ForPlanning(std::span<const Argument> arguments, std::span<Tensor* const> outputs);
  // `scratch` has size.Total(threads) bytes, for the size that planning declared. Only a kernel
  // that draws numbers needs `random`.
  static Call ForRunning(std::span<const Argument> arguments, std::span<Tensor* const> outputs,
                         const Team& team, ScratchSize size, std::byte* scratch,
                         RandomSource* random = nullptr);

  // For running another kernel within this one, on the shared scratch space after `taken` bytes.
  Call Nested(std::span<const Argument> arguments, std::span<Tensor* const> outputs,
              int64_t taken) const;

  // For the kernel of that operator.
  template <typename Signature>
  Args<Signature> ArgumentsOf(const ops::Operator<Signature>& /*op*/) const {
    return Args<Signature>::Read(ops::ListReader(arguments_.data()));
  }

  // The dtype and the rank of an output are given; its sizes are the kernel's to declare.
  Tensor& output(size_t i = 0) const { return *outputs_[i]; }

  size_t output_count() const { return outputs_.size(); }

  bool planning() const { return team_ == nullptr; }
  absl::Status Declare(DType dtype, const Shape& shape, ScratchSize scratch = {});
  absl::Status DeclareOutput(size_t i, DType dtype, const Shape& shape);
  ScratchSize scratch_size() const { return scratch_size_; }
  // For profiles: each element of the result takes this many multiply-adds.
  void DeclareProducts(int64_t per_element) { products_per_element_ = per_element; }
  int64_t products_per_element() const { return products_per_element_; }

  template <typename T>
  T* shared_scratch() const {
    return reinterpret_cast<T*>(scratch_);
  }
  template <typename T>
  T* thread_scratch(int slot) const {
    return reinterpret_cast<T*>(scratch_ + scratch_size_.Total(slot));
  }

  // Only while running, and not from within a task.
  RandomSource& random() const { return *random_; }

  int thread_count() const;
  void ForEach(int64_t tasks, absl::FunctionRef<void(int64_t task, int slot)> body) const;
  // Splits [0, count) into ranges that are worth a task, given that an item costs about as much as
  // moving `cost` elements.
  void ForRanges(int64_t count, int64_t cost,
                 absl::FunctionRef<void(int64_t begin, int64_t end, int slot)> body) const;

 private:
  std::span<const Argument> arguments_;
  std::span<Tensor* const> outputs_;
  const Team* team_ = nullptr;
  ScratchSize scratch_size_;
  std::byte* scratch_ = nullptr;
  int64_t products_per_element_ = 0;
  RandomSource* random_ = nullptr;
};

using ops::Trait;

// An operator with its implementation. Invocation is the way to call one.
struct Kernel : ops::Definition {
  absl::Status (*function)(Call&);
};

std::span<const Kernel* const> AllKernels();  // sorted by name
// Null if there is none.
const Kernel* FindKernel(std::string_view name);
// The kernel for a stock program's call, after CheckSignature: `kernel` itself, or its operator's
// form for complex tensors.
absl::StatusOr<const Kernel*> CheckedFormOf(const Kernel& kernel,
                                            std::span<const Argument> arguments,
                                            std::span<Tensor* const> outputs);
// For the converter. In a full build every operator has a kernel, as a test checks.
inline const Kernel& KernelOf(const ops::Definition& op) { return *FindKernel(op.name); }

// A runtime may be built with only the kernels of a list, PTERON_KERNELS.
bool IsCutDown();
// For a message: "this release of Pteron", unless it is cut down.
std::string_view WhoLacksKernels();
absl::StatusOr<const Kernel*> LinkedKernelOf(const ops::Definition& op);

}  // namespace pteron::kernels
