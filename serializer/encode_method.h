#pragma once

#include "absl/status/statusor.h"
#include "schema/method.h"
#include "schema/program_generated.h"

namespace pteron {

// Adds `method` to a flatbuffer. Delegate blob i is in segment `blob_segments[i]`.
absl::StatusOr<flatbuffers::Offset<wire::Method>> EncodeMethod(
    const schema::Method& method, std::span<const uint32_t> blob_segments,
    flatbuffers::FlatBufferBuilder& builder);

}  // namespace pteron
