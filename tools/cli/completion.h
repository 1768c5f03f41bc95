// Completion of commands and flags in a shell.
#pragma once

#include <string>
#include <vector>

namespace pteron::cli {

struct CommandWords {
  std::string name;
  std::vector<std::string> flags;
};

// A script for "bash", "zsh" or "fish". The words must need no quoting.
std::string CompletionScript(const std::string& shell, const std::vector<CommandWords>& commands);

}  // namespace pteron::cli
