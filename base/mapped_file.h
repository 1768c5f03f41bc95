#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "pteron/source.h"

namespace pteron {

// Immutable bytes together with whatever keeps them alive.
struct SharedBytes {
  Bytes bytes;
  std::shared_ptr<const void> owner;

  static SharedBytes Own(std::string contents);
  // `part` lies within `bytes`.
  SharedBytes Share(Bytes part) const { return {part, owner}; }
};

// By default, maps a regular file read-only without reading any of it. The bytes start at a
// multiple of 16. An empty file is an error; every message starts with the source's path.
absl::StatusOr<SharedBytes> MapFile(const Source& source, LoadMode mode = LoadMode::kMap);

absl::StatusOr<SharedBytes> AlignedCopy(Bytes bytes);
// The same bytes if they start at a multiple of 16, and otherwise a copy that does.
absl::StatusOr<SharedBytes> Aligned(const SharedBytes& shared);

}  // namespace pteron
