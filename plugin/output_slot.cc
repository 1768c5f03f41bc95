#include "plugin/output_slot.h"

#include <executorch/runtime/core/exec_aten/util/tensor_util.h>

#include <cstring>
#include <limits>
#include <numeric>

#include "base/status.h"

namespace pteron::plugin {

namespace et = executorch::runtime;

OutputSlot::OutputSlot(et::EValue& value)
    : value_(&value), declared_(value.toTensor()), bound_(declared_.numel()) {
  std::iota(dim_order_.begin(), dim_order_.end(), 0);
}

absl::Status OutputSlot::Set(const Tensor& result) {
  const int rank = result.rank();
  PTERON_REQUIRE(
      static_cast<DType>(declared_.scalar_type()) == result.dtype && declared_.dim() == rank,
      "it is ", result.dtype, result.shape, ", but the program has ",
      static_cast<DType>(declared_.scalar_type()), " of rank ", declared_.dim());
  // As stock does, strides count an empty dimension as 1.
  int64_t stride = 1;
  for (int dim = rank - 1; dim >= 0; --dim) {
    sizes_[dim] = static_cast<int32_t>(result.shape[dim]);
    strides_[dim] = static_cast<int32_t>(stride);
    stride *= std::max<int64_t>(result.shape[dim], 1);
  }
  PTERON_REQUIRE(stride <= std::numeric_limits<int32_t>::max(), "it is ", result.dtype,
                 result.shape, ", which has more elements than stock ExecuTorch can count");

  if (result.element_count() > bound_) {
    own_.emplace(declared_.scalar_type(), rank, sizes_.data(), result.data, dim_order_.data(),
                 strides_.data(), et::TensorShapeDynamism::DYNAMIC_BOUND);
    *value_ = et::EValue(executorch::aten::Tensor(&*own_));
    return absl::OkStatus();
  }
  *value_ = et::EValue(declared_);
  PTERON_REQUIRE(
      et::resize_tensor(declared_, et::ArrayRef<int32_t>(sizes_.data(), rank)) == et::Error::Ok,
      "it is ", result.dtype, result.shape, ", but the program has another fixed shape");
  void* const memory = declared_.mutable_data_ptr();
  if (memory == nullptr || memory == lent_) {
    declared_.unsafeGetTensorImpl()->set_data(lent_ = result.data);
  } else if (result.byte_size() > 0) {
    std::memcpy(memory, result.data, result.byte_size());
  }
  return absl::OkStatus();
}

}  // namespace pteron::plugin
