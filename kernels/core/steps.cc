#include "kernels/core/steps.h"

#include <algorithm>
#include "base/shape_limits.h"

#include "base/arithmetic.h"
#include "kernels/core/invocation.h"
#include "kernels/core/strided.h"
#include "ops/elementwise.h"
#include "ops/rearrange.h"

namespace pteron::kernels {

Tensor& Steps::NewTensor(const Tensor& value) {
  if (tensor_count_ == tensors_.size()) {
    status_.Update(Unsupported("it has too many operands"));
    return *tensors_.back();
  }
  return tensors_[tensor_count_++].emplace(value);
}

void Steps::Place(Tensor& tensor) {
  if (!call_.planning()) tensor.data = call_.shared_scratch<std::byte>() + used_;
  used_ += RoundUp(tensor.byte_size(), 64);
  needed_.shared = std::max(needed_.shared, used_);
}

void Steps::Invoke(const ops::Definition& op, List arguments, Tensor& result, bool needs_room,
                   Tensor* second) {
  const std::array<Tensor*, 2> both = {&result, second};
  const std::span<Tensor* const> outputs(both.data(), second != nullptr ? 2 : 1);
  if (status_.ok()) status_ = CheckSignature(op, arguments, outputs);
  if (!status_.ok()) return;
  const absl::StatusOr<const Kernel*> kernel = LinkedKernelOf(op);
  if (!kernel.ok()) return Fail(kernel.status());
  const absl::StatusOr<Invocation> step = Invocation::Plan(**kernel, arguments, outputs);
  status_ = step.status();
  if (!status_.ok()) return;
  if (needs_room) Place(result);
  needed_.shared = std::max(needed_.shared, used_ + step->scratch_size().shared);
  needed_.per_thread = std::max(needed_.per_thread, step->scratch_size().per_thread);
  if (step->products_per_element() > 0) call_.DeclareProducts(step->products_per_element());
  if (!call_.planning()) status_ = step->RunWithin(call_, used_);
}

const Tensor& Steps::MakeFromList(const ops::Definition& op, List arguments, DType dtype,
                                  int rank) {
  Tensor& result = NewTensor({dtype, Layout::kRowMajor, Shape::Filled(rank, 0)});
  Invoke(op, arguments, result, true);
  return result;
}

const Tensor& Steps::MapList(const ops::Definition& op, List arguments) {
  int rank = 0;
  for (const Argument& argument : arguments) {
    if (argument.tensor != nullptr) rank = std::max(rank, argument.tensor->rank());
  }
  return MakeFromList(op, arguments, arguments[0].tensor->dtype, rank);
}

const Tensor& Steps::Cast(const Tensor& x, DType dtype) {
  return x.dtype == dtype ? x : Make(aten::kToCopy, {x}, dtype, x.rank());
}

const Tensor& Steps::View(const Tensor& x, const Shape& sizes) {
  const absl::StatusOr<Shape> shape = ResolveReshape(x.shape, sizes.span());
  status_.Update(shape.status());
  return NewTensor({x.dtype, x.layout, shape.value_or(Shape::Filled(sizes.rank(), 0)), x.data});
}

const Tensor& Steps::Permute(const Tensor& x, const Shape& dims) {
  return Make(aten::kPermuteCopy, {x, dims}, x.dtype, x.rank());
}

const Tensor& Steps::Temporary(DType dtype, const Shape& shape) {
  const bool possible = CheckedByteSize(dtype, shape.span()).has_value();
  if (!possible) status_.Update(CheckShapeLimits(dtype, shape.span()));
  Tensor& tensor =
      NewTensor({dtype, Layout::kRowMajor, possible ? shape : Shape::Filled(shape.rank(), 0)});
  Place(tensor);
  return tensor;
}

void Steps::Store(const Tensor& x, size_t output) { Write(aten::kToCopy, {x}, output); }

void Steps::Declare(DType dtype, const Shape& shape, size_t output) {
  if (status_.ok()) status_ = call_.DeclareOutput(output, dtype, shape);
}

absl::Status Steps::Finish() {
  if (!status_.ok() || !call_.planning()) return status_;
  return call_.Declare(call_.output().dtype, call_.output().shape, needed_);
}

Shape ToChannelsLast(int rank) {
  Shape dims = {0};
  for (int dim = 2; dim < rank; ++dim) dims.push_back(dim);
  dims.push_back(1);
  return dims;
}

Shape ToChannelsFirst(int rank) {
  Shape dims = {0, rank - 1};
  for (int dim = 1; dim < rank - 1; ++dim) dims.push_back(dim);
  return dims;
}

}  // namespace pteron::kernels
