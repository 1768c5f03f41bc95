#pragma once

#include <set>
#include <string>
#include <utility>

namespace pteron::converter {

// What the options of a conversion can refer to in a model.
struct ModelNames {
  std::set<std::string> inputs;
  std::set<std::string> outputs;
  std::set<std::string> dims;
  // Of the options' pairs of patterns for state, those that join an output to an input.
  std::set<std::pair<std::string, std::string>> states;
};

}  // namespace pteron::converter
