#pragma once

#include <set>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "pteron/source.h"

namespace pteron::tools {

// The names of the kernels that a runtime needs for all the methods of a program, at any shapes.
// Custom operators and backends are the app's, and are left out. `data` is needed only if an
// XNNPACK delegate has its constants there.
absl::StatusOr<std::set<std::string_view>> UsedKernels(const std::string& path,
                                                       std::span<const Source> data);

}  // namespace pteron::tools
