// What `verify` and `diff` print with --json.
#pragma once

#include <string>
#include <vector>

#include "tools/inspect/diff.h"
#include "tools/inspect/verify.h"

namespace pteron::cli {

std::string AsJson(const tools::Verdict& verdict);
std::string AsJson(const std::vector<tools::Difference>& differences);

}  // namespace pteron::cli
