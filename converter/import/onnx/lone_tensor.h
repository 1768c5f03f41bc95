// The .pb files of ONNX's test_data_set folders.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mapped_file.h"
#include "pteron/tensor.h"

namespace pteron::converter::onnx {

struct LoneTensor {
  std::string name;  // may be empty
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

absl::StatusOr<LoneTensor> ReadLoneTensor(const SharedBytes& file);

}  // namespace pteron::converter::onnx
