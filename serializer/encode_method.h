#pragma once

#include "absl/status/statusor.h"
#include "schema/method.h"
#include "schema/program_generated.h"

namespace pteron {

// Adds `method` to a flatbuffer. Delegate blob i is in segment `first_blob_segment + i`.
absl::StatusOr<flatbuffers::Offset<wire::Method>> EncodeMethod(
    const schema::Method& method, uint32_t first_blob_segment,
    flatbuffers::FlatBufferBuilder& builder);

}  // namespace pteron
