// A method's instructions as lines of text. The lines are not yet made printable.
#pragma once

#include "tools/inspect/subject.h"

namespace pteron::tools {

enum class Detail {
  kForReading,
  // Only what decides the result: no names of weights or nodes, and values numbered as they appear.
  kForComparing,
};

// Includes what is inside the delegates that we can read.
std::vector<std::string> ListMethod(const InspectedMethod& method, const schema::Notes& notes,
                                    Detail detail);

// The parts of that.
std::vector<std::string> ListPlan(const Plan& plan, Detail detail);
std::vector<std::string> ListGraph(const xnnpack::Graph& graph);

}  // namespace pteron::tools
