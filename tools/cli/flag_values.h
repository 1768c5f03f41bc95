// The flag values that have a syntax of their own. An error is wrong usage.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "pteron/convert.h"

namespace pteron::cli {

// "NAME=N" or "NAME=MIN:MAX".
absl::Status AddDim(const std::string& text, ConvertOptions& options);
// "INPUT=1,3,224,224", or "INPUT=" for a scalar.
absl::Status AddShape(const std::string& text, ConvertOptions& options);

}  // namespace pteron::cli
