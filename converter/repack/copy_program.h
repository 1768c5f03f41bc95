#pragma once

#include "converter/core/output.h"
#include "loader/external_data.h"

namespace pteron::converter {

// Copies all of a program to `output`. If `data` has files, their tensors are copied too; otherwise
// external tensors stay so. Weights go to the output's data file, if it has one.
// An attachment that the output already has takes the place of the program's.
// A method whose name is in `replacements` is taken from there instead.
// `replaced_data` is a data file that the output's takes the place of. All its tensors stay, since
// other programs may use them.
absl::Status CopyProgram(const ProgramFile& file, const ExternalData& data, Output& output,
                         const std::map<std::string, schema::Method>& replacements = {},
                         const TensorFile* replaced_data = nullptr);

}  // namespace pteron::converter
