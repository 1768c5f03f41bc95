// The type of a tensor that is stored in a file.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "pteron/tensor.h"

namespace pteron::schema {

struct TensorType {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> sizes;
  std::vector<uint8_t> dim_order;  // outermost first

  static TensorType RowMajor(DType dtype, std::vector<int64_t> sizes);

  // A known dtype, a possible shape, and a dim order that is a permutation. The rest relies on it.
  absl::Status Check() const;
  // Whether the sizes fit the 32 bits that ExecuTorch's formats give them.
  absl::Status CheckWritable() const;

  uint64_t byte_size() const { return TensorView{dtype, sizes}.byte_size(); }
  bool is_row_major() const;
  // "float32[1, 3, 8, 8]", followed by the dim order unless it is row-major.
  std::string TypeText() const;

  bool operator==(const TensorType&) const = default;
};

}  // namespace pteron::schema
