#pragma once

#include "converter/graph/graph.h"
#include "pteron/convert.h"

namespace pteron::converter {

// Fills in the report's figures on symbolic sizes, and warns of any that has grown too large.
void ReportExpressions(Graph& graph, ConvertReport& report);

}  // namespace pteron::converter
