#pragma once

#include "loader/program_file.h"
#include "pteron/metadata.h"

namespace pteron {

// Whether the method only returns constants that the program itself holds.
bool IsMetadata(const schema::Method& method);

// The values of those methods. A list is spelled out as its items.
Metadata MetadataOf(const ProgramFile& program);

}  // namespace pteron
