// Comparing what two files mean, whatever their layouts.
#pragma once

#include "pteron/progress.h"
#include "tools/inspect/subject.h"

namespace pteron::tools {

struct Difference {
  // "format", "threads", "method", "signature", "instructions", "delegate", "metadata" or "tensor".
  std::string_view kind;
  std::string name;
  // How it is in each file; none where it is absent.
  std::optional<std::string> first;
  std::optional<std::string> second;
  std::string detail;
  std::optional<double> largest;  // of two tensors of one type
};

absl::StatusOr<std::vector<Difference>> Diff(const Subject& first, const Subject& second,
                                             const Progress& progress = {});

}  // namespace pteron::tools
