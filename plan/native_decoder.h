// From a PteronBackend delegate blob to a plan.
#pragma once

#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "plan/plan.h"

namespace pteron {

struct StoredArgument {
  const std::byte* data = nullptr;
  uint64_t size = 0;
};

// `constants` has the bytes of each argument of the delegate call that is a constant. The plan is
// checked, and points into those and into the blob. No weight is read.
absl::StatusOr<Plan> DecodeNativeBlob(Bytes blob,
                                      std::span<const std::optional<StoredArgument>> constants);

// For a call whose arguments are not yet known. The constants among them get no address, so the
// plan can be read but not run.
absl::StatusOr<Plan> DecodeNativeBlob(Bytes blob);

}  // namespace pteron
