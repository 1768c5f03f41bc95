#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "cord/write_folder.h"

namespace pteron::converter {

// A zip archive of these entries, stored as they are. It is made in memory.
absl::StatusOr<Rope> EncodeZip(std::span<const FolderEntry> entries);

}  // namespace pteron::converter
