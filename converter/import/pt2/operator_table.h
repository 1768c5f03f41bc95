// From a node's target to its lowering.
#pragma once

#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {

struct Target {
  const Operator* row = nullptr;           // null if it is not supported
  const Operator* complex_form = nullptr;  // optional
  std::string name;                        // as the row has it
  bool is_in_place = false;
  bool is_copy = false;  // of what would be a view
};

// For a target such as "aten.add_.Tensor".
Target FindTarget(std::string_view target);

}  // namespace pteron::converter::pt2
