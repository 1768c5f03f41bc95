#pragma once

#include "absl/status/status.h"
#include "loader/program_file.h"
#include "schema/method.h"

namespace pteron {

// Checks every index, range, size and alignment in `method`, against itself and the data of
// `program`. Reads none of that data.
absl::Status ValidateMethod(const schema::Method& method, const ProgramFile& program);

}  // namespace pteron
