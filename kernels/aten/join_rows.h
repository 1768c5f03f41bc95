// The copying of a concatenation.
#pragma once

#include "kernels/core/kernel.h"

namespace pteron::kernels {

// Takes the output and each part as so many rows, and puts the parts' rows side by side, in the
// output's dtype.
void JoinRows(const Call& call, std::span<Tensor* const> parts, int64_t rows);

}  // namespace pteron::kernels
