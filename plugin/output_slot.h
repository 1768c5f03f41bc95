// Handing a result to stock ExecuTorch.
#pragma once

#include <executorch/runtime/core/evalue.h>

#include <array>
#include <optional>

#include "absl/status/status.h"
#include "base/tensor.h"

namespace pteron::plugin {

// One output of a delegate call. A result goes to the first of these that applies:
//
//   it is within the bound, and the tensor has memory, planned or the app's    copied there
//   it is within the bound                                  the tensor points to the result
//   the file knew no bound                 the value becomes a tensor of ours that does so
class OutputSlot {
 public:
  // `value` is a tensor, still with the sizes that the file gave it.
  explicit OutputSlot(executorch::runtime::EValue& value);

  // The result must last until the next call, and so must this slot, where it is.
  absl::Status Set(const Tensor& result);

 private:
  executorch::runtime::EValue* value_;
  executorch::aten::Tensor declared_;
  int64_t bound_;  // in elements
  void* lent_ = nullptr;

  std::array<executorch::aten::SizesType, kMaxRank> sizes_{};
  std::array<executorch::aten::StridesType, kMaxRank> strides_{};
  std::array<executorch::aten::DimOrderType, kMaxRank> dim_order_{};
  std::optional<executorch::aten::TensorImpl> own_;
};

}  // namespace pteron::plugin
