#pragma once

#include "plan/plan.h"

namespace pteron {

// Joins each depthwise convolution with the pointwise ones just before and after it, and a max
// pool with the layer before it, as the converter does. The plan's weights are prepared.
void FuseSeparableSteps(Plan& plan);

}  // namespace pteron
