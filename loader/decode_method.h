#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "schema/method.h"

namespace pteron {
namespace wire {
struct BlobReference;
struct Method;
}  // namespace wire

// Copies a method out of a verified flatbuffer. `add_blob` gives the index of a delegate's blob.
// The indices within the result are not yet checked.
absl::StatusOr<schema::Method> DecodeMethod(
    const wire::Method& encoded,
    absl::FunctionRef<absl::StatusOr<uint32_t>(const wire::BlobReference&)> add_blob);

}  // namespace pteron
