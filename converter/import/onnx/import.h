// The ONNX importer's front door. No ONNX type is seen outside this folder.
#pragma once

#include <map>
#include <string>

#include "base/mapped_file.h"
#include "converter/core/model_names.h"
#include "converter/graph/graph.h"
#include "pteron/convert.h"

namespace pteron::converter::onnx {

// Fills an empty graph. Its constants refer to `file`, and to external data beside `path`.
// Returns the paths of that data. An error lists all the obstacles that can be found, and leaves
// the graph the inputs that are sound.
std::vector<std::string> Import(const SharedBytes& file, const std::string& path,
                                const ConvertOptions& options, Graph& graph);

// Without lowering the model. Of the options, only the states count.
ModelNames NamesOf(Bytes file, const ConvertOptions& options);

// The metadata_props of a model that has been imported.
std::map<std::string_view, std::string_view> MetadataOf(Bytes file);

}  // namespace pteron::converter::onnx
