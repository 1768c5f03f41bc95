// What the apps that drive stock ExecuTorch's Module share.
#pragma once

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>

#include "base/status.h"
#include "base/tensor.h"

// The wheel has these, but not their header.
namespace executorch::extension::threadpool {
class ThreadPool {
 public:
  bool _unsafe_reset_threadpool(uint32_t count);
};
ThreadPool* get_threadpool();
}  // namespace executorch::extension::threadpool

namespace pteron {

inline void ResizeStockPool(int threads) {
  executorch::extension::threadpool::get_threadpool()->_unsafe_reset_threadpool(threads);
}

inline absl::Status StatusOf(executorch::runtime::Error error) {
  PTERON_REQUIRE(error == executorch::runtime::Error::Ok, "ExecuTorch's error ",
                 static_cast<int>(error));
  return absl::OkStatus();
}

// Both refer to the same elements as their argument.
inline executorch::extension::TensorPtr ToStock(const TensorView& tensor) {
  return executorch::extension::from_blob(const_cast<void*>(tensor.data),
                                          {tensor.shape.begin(), tensor.shape.end()},
                                          static_cast<executorch::aten::ScalarType>(tensor.dtype));
}

inline Tensor FromStock(const executorch::aten::Tensor& tensor) {
  Tensor result{.dtype = static_cast<DType>(tensor.scalar_type()),
                .data = tensor.mutable_data_ptr()};
  for (const int64_t size : tensor.sizes()) result.shape.push_back(size);
  return result;
}

}  // namespace pteron
