// Branches and loops in a graph.
#pragma once

#include "converter/graph/emit.h"

namespace pteron::converter {

// The results of `lower(true)` where the condition holds, and of `lower(false)` elsewhere. Empty if
// the two differ in a dtype or a rank.
std::optional<Values> Choose(Value condition, absl::FunctionRef<Values(bool)> lower);

// `lower` maps the body's inputs to its outputs, as Plan::StepKind::kLoop describes them. It is
// called again, with fewer sizes assumed, whenever an iteration turns out to change a shape.
Values Repeat(Graph& graph, Value trips, Value condition, const Values& initial, Expr known_trips,
              absl::FunctionRef<Values(const Values&)> lower);

}  // namespace pteron::converter
