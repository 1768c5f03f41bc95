// Constants that a program carries for the app, such as "get_max_seq_len".
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "pteron/tensor.h"

namespace pteron {

// A tensor points into its program.
using MetadataValue = std::variant<std::monostate, int64_t, bool, double, std::string, TensorView>;

// In the file each entry is a method without inputs or instructions, which may return several
// values.
using Metadata = std::map<std::string, std::vector<MetadataValue>>;

}  // namespace pteron
