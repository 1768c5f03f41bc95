// Fourier transforms. The last axis holds a real part, and perhaps an imaginary one.
#pragma once

#include "converter/graph/emit.h"

namespace pteron::converter {

// [..., samples, 1 or 2] -> [..., bins, 2], or for the one-sided inverse [..., size, 1]. The
// samples are cut or padded to `size`, and an inverse divides by that.
Value FourierTransform(Value x, Expr size, bool one_sided, bool inverse);

// The runs of `length` that start every `step`, as [runs, length] in place of the axis.
Value Frames(Value x, int64_t axis, Expr length, Expr step);

}  // namespace pteron::converter
