// A value as x * scale + shift, with constant vectors along its last axis.
#pragma once

#include "converter/graph/graph.h"

namespace pteron::converter {

struct ChannelScaling {
  Value source;
  Value scale;  // or none
  Value shift;  // or none
};

// Looks through steps that nothing else uses.
ChannelScaling ScalingOf(Value value);

// Whether a float32 constant may be merged with others, without an overflow or lost digits.
bool IsTame(Value constant);

}  // namespace pteron::converter
