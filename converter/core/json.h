// Reading the JSON inside a model file.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "absl/status/statusor.h"

namespace pteron::converter {

using Json = nlohmann::json;

inline constexpr uint64_t kLargestJson = 100'000'000;

// Also refuses a key that is given twice. Messages start with "its JSON".
absl::StatusOr<Json> ParseJsonObject(std::string_view text, size_t deepest);

}  // namespace pteron::converter
