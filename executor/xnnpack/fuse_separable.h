#pragma once

#include "plan/plan.h"

namespace pteron {

// Joins each depthwise convolution with the pointwise ones just before and after it, as the
// converter does. The plan's weights are prepared.
void FuseSeparableSteps(Plan& plan);

}  // namespace pteron
