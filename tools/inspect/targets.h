// The runtimes that `verify` can hold a program against.
#pragma once

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "schema/stock_operators.h"

namespace pteron::tools {

struct Target {
  std::string name;
  bool is_pteron = false;  // otherwise a stock runtime, which has just these:
  schema::OperatorSet operators;
  schema::OperatorSet backends;
};

// "pteron", "executorch", "plugin" or "portable".
absl::StatusOr<Target> NamedTarget(const std::string& name);

// A stock runtime with its primitive operators, and the operators and backends of a list. Names are
// separated by commas or white space, and `list` may also be the path of a file that holds them.
absl::StatusOr<Target> ListedTarget(const std::string& list);

}  // namespace pteron::tools
