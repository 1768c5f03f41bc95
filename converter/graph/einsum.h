// Sums of products in Einstein's notation.
#pragma once

#include "converter/graph/emit.h"

namespace pteron::converter {

// As NumPy's einsum. The inputs are contracted in their order.
Value Einsum(std::string equation, const Values& inputs);

}  // namespace pteron::converter
