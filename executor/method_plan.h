#pragma once

#include "absl/status/statusor.h"
#include "executor/plan.h"
#include "loader/program_file.h"

namespace pteron {

// The checked plan of a method, pointing into the file. The status is kUnimplemented if the method
// is sound but needs what Pteron lacks, and then names all of that.
absl::StatusOr<Plan> PlanOfMethod(const ProgramFile& file, const schema::Method& method);

}  // namespace pteron
