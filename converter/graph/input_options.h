// What --dim, --shape and --const mean to any importer.
#pragma once

#include "converter/core/hash_tables.h"
#include "converter/graph/graph.h"
#include "pteron/convert.h"

namespace pteron::converter {

// Throws if an option names no input, or no free dimension.
void CheckInputOptions(const ConvertOptions& options, const HashSet<std::string>& inputs,
                       const HashSet<std::string>& dims);

// The shape that the options give an input, if any.
std::optional<Ints> GivenShape(const ConvertOptions& options, const std::string& input);

// A copy, as `dtype`.
Value GivenConstant(Graph& graph, const TensorView& given, DType dtype);

}  // namespace pteron::converter
