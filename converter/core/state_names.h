// Which of a model's outputs and inputs `--state` joins, by their names.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pteron/convert.h"

namespace pteron::converter {

using StatePattern = std::pair<std::string, std::string>;

// The name of the input that is to take `output`, if the pattern matches that.
std::optional<std::string> InputFor(std::string_view output, const StatePattern& pattern);

// From the position of an input to that of its output. Throws if a pattern joins nothing.
std::map<size_t, size_t> JoinByName(std::span<const std::string_view> outputs,
                                    std::span<const std::string_view> inputs,
                                    const ConvertOptions& options,
                                    std::vector<std::string>& warnings);

}  // namespace pteron::converter
