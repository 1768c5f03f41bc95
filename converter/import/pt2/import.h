// From an archive of torch.export.save to a graph.
#pragma once

#include "converter/graph/graph.h"
#include "pteron/convert.h"

namespace pteron::converter::pt2 {

// Throws if the archive is malformed, or names all that is not supported. The graph's constants
// point into the file. A stored tensor that the model writes to becomes a state of the same name.
void Import(const SharedBytes& file, const ConvertOptions& options, Graph& graph);

}  // namespace pteron::converter::pt2
