// What the C API's handles hold, and how its functions fail.
#pragma once

#include <atomic>
#include <vector>

#include "base/bytes.h"
#include "base/status.h"
#include "pteron/c_api.h"
#include "pteron/session.h"

// NOLINTBEGIN(readability-identifier-naming)
struct pteron_error {
  int code;
  std::string message;
};

struct pteron_program {
  pteron::Program program;
  std::vector<std::string> method_names = program.method_names();
  pteron::Metadata metadata = program.metadata();
  std::map<std::string, pteron::Bytes> attachments = program.attachments();
  std::map<const std::string*, int64_t> string_lengths;  // as the shapes of those metadata values
};

struct pteron_state {
  std::shared_ptr<pteron::State> state;
};

struct pteron_pool {
  std::shared_ptr<pteron::ThreadPool> pool;
};
// NOLINTEND(readability-identifier-naming)

namespace pteron::c_api {

// Runs `body` unless one of `required` is null, and turns its status or exception into an error.
pteron_error* Guard(std::initializer_list<const void*> required,
                    absl::FunctionRef<absl::Status()> body) noexcept;

// For a body that can fail only by throwing.
pteron_error* Set(std::initializer_list<const void*> required,
                  absl::FunctionRef<void()> body) noexcept;

pteron_tensor ToC(const TensorView& tensor);

inline bool IsSound(const pteron_tensor& tensor) {
  return pteron_element_size(tensor.dtype) > 0 && (tensor.shape != nullptr || tensor.rank == 0);
}
inline TensorView FromC(const pteron_tensor& tensor) {
  return {static_cast<DType>(tensor.dtype), {tensor.shape, tensor.rank}, tensor.data};
}

}  // namespace pteron::c_api
