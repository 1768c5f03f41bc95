#pragma once

#include <string>

#include "loader/program_file.h"

namespace pteron {

// Names the first thing in the file that a rewrite would lose, such as a field that a newer
// ExecuTorch added. Empty if there is none.
std::string FindUnknownField(const ProgramFile& program);

}  // namespace pteron
