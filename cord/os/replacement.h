// What must hold for a new file to take the place of an old one.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace pteron {

// The name that writing to `path` replaces: where its symbolic links lead. Refuses anything but a
// writable regular file or a free name, and a stream such as /dev/stdout that leads to a log.
absl::StatusOr<std::filesystem::path> TargetOf(const std::string& path);

// Gives an open file the owner, the group, the mode and the extended attributes of `old`, if that
// exists. Fails rather than change who may read it.
absl::Status InheritAccess(const std::string& old, int descriptor);

// Whether `path` leads to the file or the pipe that `descriptor` has open, by way of /dev/fd or the
// like.
bool NamesStream(const std::string& path, int descriptor);

}  // namespace pteron
