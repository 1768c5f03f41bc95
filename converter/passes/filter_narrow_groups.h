// What other passes must know of FilterNarrowGroups.
#pragma once

#include "converter/graph/arguments.h"
#include "ops/native.h"

namespace pteron::converter {

// Whether that pass takes it.
bool GoesByDepthwise(const Args<native::Convolution>& dense);

}  // namespace pteron::converter
