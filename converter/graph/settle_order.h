#pragma once

#include "converter/graph/graph.h"

namespace pteron::converter {

// C++ leaves it to the compiler which product of Add(Mul(a, b), Mul(c, d)) is emitted first. This
// puts the nodes that one source node gave in the order in which they are needed, so that a file
// does not depend on the compiler. The source's own order stays.
void SettleOrder(Graph& graph);

}  // namespace pteron::converter
