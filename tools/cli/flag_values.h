// The flag values that have a syntax of their own. An error is wrong usage.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "pteron/convert.h"
#include "pteron/metadata.h"

namespace pteron::cli {

// Splits NAME=PATH, or gives an empty name for a bare path. Both parts may contain '=', so a
// reading that leads to a file is preferred, and first of all the bare one.
std::pair<std::string, std::string> SplitNamedPath(const std::string& text);

// One bare path, or "NAME=PATH" for each method.
absl::Status SetModels(const std::vector<std::string>& arguments, std::string& path,
                       std::vector<MethodSource>& methods);
// "NAME=FILE".
absl::Status AddAttachment(const std::string& text, std::map<std::string, Source>& attachments);

// "NAME=N" or "NAME=MIN:MAX".
absl::Status AddDim(const std::string& text, std::map<std::string, DimRange>& dims);
// "INPUT=1,3,224,224", or "INPUT=" for a scalar.
absl::Status AddShape(const std::string& text, std::map<std::string, std::vector<int64_t>>& shapes);
// "OUTPUT=INPUT".
absl::Status AddState(const std::string& text, ConvertOptions& options);

// A finite number that is not negative.
absl::Status SetTolerance(const std::string& text, double& tolerance);
absl::Status SetCacheType(const std::string& text, ConvertOptions& options);
absl::Status SetBackend(const std::string& text, ConvertOptions& options);
absl::Status SetQuantization(const std::string& text, ConvertOptions& options);

// "KEY=VALUE". A value is a JSON number, bool or string, or a list of those; anything else is text.
absl::Status AddMetadata(const std::string& text, Metadata& metadata);

}  // namespace pteron::cli
