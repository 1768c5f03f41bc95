// Holding the outputs of a run to those of a reference.
#pragma once

#include "tools/cli/array_files.h"

namespace pteron::cli {

// For each output, the array that it should equal, if the path has one. It must have some.
using Expectations = std::vector<std::optional<GivenArray>>;
absl::StatusOr<Expectations> ReadExpectations(const std::string& path, const Signature& signature);

// Prints a line for each output, and returns whether all are as expected. A float may be off by
// `tolerance` times the largest finite magnitude that is expected of its output, or by `tolerance`
// itself if that is 0. Anything else must be equal, as must NaNs and infinities.
bool CheckOutputs(std::span<const TensorView> outputs, const Signature& signature,
                  const Expectations& expected, double tolerance);

}  // namespace pteron::cli
