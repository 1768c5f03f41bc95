#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/bytes.h"

namespace pteron {

// Immutable bytes together with whatever keeps them alive.
struct SharedBytes {
  Bytes bytes;
  std::shared_ptr<const void> owner;

  static SharedBytes Own(std::string contents);
  // `part` lies within `bytes`.
  SharedBytes Share(Bytes part) const { return {part, owner}; }
};

// Maps a regular file read-only, without reading any of it. An empty file is an error, as is
// anything else that cannot be mapped; the message starts with the path.
absl::StatusOr<SharedBytes> MapFile(const std::string& path);

}  // namespace pteron
