// The inputs and outputs of a native method as stock ExecuTorch sees them. Pteron reads the plan's.
#pragma once

#include "plan/plan.h"
#include "schema/method.h"

namespace pteron::converter {

// Sets the values that `method` lists as its inputs and outputs, and its arenas, so that stock
// loads it. Stock needs a bound for each tensor, and checks only the number of elements against it.
//
// An input is borrowed, so its bound costs nothing: a size without one gets all that stock can
// count. Small outputs are planned. For the others the delegate lends its own memory, and one
// without a bound is written as empty.
void DescribeForStock(const Plan& plan, schema::Method& method);

}  // namespace pteron::converter
