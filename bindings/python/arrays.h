// Tensors, between Python and C++.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdlib>
#include <memory>
#include <optional>
#include <string_view>

#include "base/tensor.h"
#include "bindings/python/bindings.h"

namespace pteron::python {

// A NumPy array, a DLPack tensor, or a number or list, as a dense tensor. It borrows the elements
// if they are row-major, aligned and in this machine's byte order. Only view() is safe without the
// GIL.
class Argument {
 public:
  // `role` and `name`, such as "input" and "image", are for messages. Numbers and lists take the
  // type that is `wanted`. An array keeps its own, except that float32 stands for bfloat16.
  Argument(nb::handle value, std::string_view role, std::string_view name,
           std::optional<DType> wanted = std::nullopt);

  TensorView view() const { return {dtype_, shape_.span(), data_}; }

 private:
  // Each also sets the type.
  nb::object FromDlpack(nb::handle value);
  nb::object FromNumpy(nb::object array);
  void Take(nb::handle value, std::optional<DType> wanted);

  DType dtype_ = DType::kFloat32;
  Shape shape_;
  const void* data_ = nullptr;
  nb::object array_;
  nb::ndarray<nb::ro> lender_;
  std::vector<std::byte> rounded_;
};

// A copy of a tensor, which is made without the GIL and then becomes a NumPy array. NumPy has no
// bfloat16, so that is widened to float32.
class Result {
 public:
  explicit Result(const TensorView& tensor);

  nb::object ToArray() &&;

 private:
  DType dtype_;
  Shape shape_;
  std::unique_ptr<void, void (*)(void*)> data_{nullptr, std::free};
};

}  // namespace pteron::python
