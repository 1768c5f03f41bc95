// What must hold for a new file to take the place of an old one.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace pteron::os {

// The name that writing to `path` replaces: where its symbolic links lead. Refuses anything but a
// writable regular file or a free name, and a stream such as /dev/stdout that leads to a log.
absl::StatusOr<std::string> TargetOf(const std::string& path);

// Gives an open file the owner, the group, the mode and the extended attributes of `old`, if that
// exists. Fails rather than change who may read it. On Windows it gives the access control list.
absl::Status InheritAccess(const std::string& old, int descriptor);

// Whether `path` leads to the file or the pipe of standard output, by way of /dev/fd or the like.
bool NamesStandardOutput(const std::string& path);

}  // namespace pteron::os
