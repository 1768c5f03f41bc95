// Small tensors that a person types.
#pragma once

#include <string_view>

#include "converter/import/arrays/npy.h"
#include "pteron/program.h"

namespace pteron::converter {

// Whether the text is a number, true or false, or nested lists of those: as in JSON, but in either
// case, and with or without the outer brackets.
bool IsLiteral(std::string_view text);

// The literal as an array of the spec's dtype, which must hold each value. Sizes of 1 go in front
// until it has the spec's rank.
absl::StatusOr<Array> ParseLiteral(std::string_view text, const TensorSpec& spec);

}  // namespace pteron::converter
