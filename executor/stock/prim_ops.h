// ExecuTorch's primitive operators: arithmetic on scalars, sizes and views.
#pragma once

#include <span>
#include <string_view>

#include "executor/stock/value_table.h"

namespace pteron::stock {

struct PrimOp {
  std::string_view name;
  size_t argument_count;  // the inputs, and then the result
  absl::Status (*run)(ValueTable& values, std::span<const int32_t> arguments);
};

std::span<const PrimOp> PrimOps();
// Null if there is none.
const PrimOp* FindPrimOp(std::string_view name);

}  // namespace pteron::stock
