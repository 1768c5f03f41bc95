// From an archive of torch.export.save to a graph.
#pragma once

#include <map>
#include <set>
#include <string>

#include "converter/graph/graph.h"
#include "pteron/convert.h"

namespace pteron::converter::pt2 {

// Also true of PyTorch's other files, for which Import has advice.
bool IsFromPyTorch(Bytes file);

struct Contents {
  std::set<std::string> constants;                 // the stored tensors that are not state
  std::map<std::string, SharedBytes> extra_files;  // as given to torch.export.save
};

// Throws if the archive is malformed, or names all that is not supported. The graph's constants
// point into the file. A stored tensor becomes a state of the same name if the model writes to it,
// or if it is among `shared_states`.
Contents Import(const SharedBytes& file, const ConvertOptions& options, Graph& graph,
                const std::set<std::string>& shared_states = {});

}  // namespace pteron::converter::pt2
