// From the program's arguments to a command.
#pragma once

#include <functional>

#include "tools/cli/commands.h"

namespace pteron::cli {

// An error is wrong usage. --help and --version are commands like any other.
absl::StatusOr<std::function<Outcome()>> ParseCommandLine(int argc, const char* const* argv);

}  // namespace pteron::cli
