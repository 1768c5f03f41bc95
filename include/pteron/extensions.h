// An app's own operators and delegates.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pteron/tensor.h"

namespace pteron {

// The arguments of one instruction, as the file lists them. A delegate has its inputs and then its
// outputs. An operator has those of its schema, outputs last, and then its return value again.
// Asking for an argument that is absent or of another kind is an error. Tensors are row-major.
class CustomCall {
 public:
  virtual size_t argument_count() const = 0;

  virtual absl::StatusOr<TensorView> Input(size_t i) const = 0;
  virtual absl::StatusOr<int64_t> Integer(size_t i) const = 0;  // also a bool
  virtual absl::StatusOr<double> Real(size_t i) const = 0;      // also an integer
  virtual absl::StatusOr<std::vector<int64_t>> Integers(size_t i) const = 0;
  virtual absl::StatusOr<std::string_view> String(size_t i) const = 0;

  // Gives tensor i this shape, which must fit what the file declares, and returns where to write.
  virtual absl::StatusOr<void*> Output(size_t i, DType dtype, std::span<const int64_t> shape) = 0;

  // Runs `body` for each task in [0, tasks) on the session's threads.
  virtual void ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t task)> body) const = 0;

 protected:
  ~CustomCall() = default;
};

using CustomFunction = std::function<absl::Status(CustomCall&)>;

// The bytes lie in the program's mapping, and stay valid for as long as the session.
struct DelegateData {
  std::span<const std::byte> blob;
  std::map<std::string, std::span<const std::byte>> options;
  // Looks in the data files, and then in the program.
  std::function<std::optional<std::span<const std::byte>>(std::string_view key)> named_data;
};

// Called once for each session and blob, so the function that it returns may keep state.
using DelegateLoader = std::function<absl::StatusOr<CustomFunction>(const DelegateData&)>;

// These belong to one program; nothing is registered globally. They take the place of built-in ones
// of the same name. An operator may be called by several sessions at once.
struct Extensions {
  std::map<std::string, CustomFunction, std::less<>> operators;  // by name, such as "my::scale.out"
  std::map<std::string, DelegateLoader, std::less<>> delegates;  // by backend id
};

}  // namespace pteron
