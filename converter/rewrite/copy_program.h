#pragma once

#include "converter/output.h"
#include "loader/external_data.h"

namespace pteron::converter {

// Copies all of a program to `output`. If `data` has files, their tensors are copied too; otherwise
// external tensors stay so. Weights go to the output's data file, if it has one.
absl::Status CopyProgram(const ProgramFile& file, const ExternalData& data, Output& output);

}  // namespace pteron::converter
