// Whether a file is sound, and whether it will load somewhere.
#pragma once

#include <optional>
#include <vector>

#include "pteron/progress.h"
#include "pteron/source.h"
#include "tools/inspect/targets.h"

namespace pteron::tools {

struct VerifyOptions {
  std::vector<Source> data;
  std::optional<Target> target;
  Progress progress;
};

struct Verdict {
  // What is wrong with the files. Each names its file.
  std::vector<std::string> problems;
  // What was checked, and what could not be.
  std::vector<std::string> notes;
  // Why a sound program will not load on the target.
  std::set<std::string> missing_operators;
  std::set<std::string> missing_backends;
  std::vector<std::string> obstacles;

  bool ok() const {
    return problems.empty() && missing_operators.empty() && missing_backends.empty() &&
           obstacles.empty();
  }
};

// Goes on after a problem wherever it can, so as to name them all.
Verdict Verify(const std::string& path, const VerifyOptions& options);

}  // namespace pteron::tools
