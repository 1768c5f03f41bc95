// The one way from a file of any format to a graph.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "converter/core/model_names.h"
#include "converter/graph/graph.h"
#include "pteron/convert.h"

namespace pteron::converter {

struct Model {
  std::string method;  // the name that it is to have
  std::string path;
  SharedBytes file;
  // The states of the other methods. A weight of such a name is that state.
  std::set<std::string> shared_states;
};

// What comes with a model's graph.
struct Belongings {
  std::vector<std::string> weight_paths;  // the other files that its constants refer to
  std::map<std::string, std::string> text_metadata;
  Metadata metadata;
  std::map<std::string, Bytes> attachments;
  std::set<std::string> possible_states;  // the weights that `shared_states` could name
  std::shared_ptr<const void> owner;      // of what these and the constants point into
};

bool IsProgram(Bytes file);
// Fails for the options that a stock program has no use for.
absl::Status CheckOptionsForProgram(const ConvertOptions& options);

// Fills an empty graph. A stock program must have one method to run.
Belongings ImportModel(const Model& model, const ConvertOptions& options, Graph& graph);

// Of the options, only the states and the data files count.
ModelNames NamesOf(const Model& model, const ConvertOptions& options);

}  // namespace pteron::converter
