// The frame of a PteronBackend delegate blob: a header, the plan, and the packed weights.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/bytes.h"

namespace pteron::schema {

inline constexpr std::string_view kNativeBackend = "PteronBackend";
inline constexpr uint32_t kNativeVersion = 1;
inline constexpr uint64_t kNativeHeaderSize = 32;
// A cache line and the widest vector.
inline constexpr uint64_t kWeightAlignment = 64;

struct NativeBlob {
  uint32_t version = 0;
  Bytes plan;  // a flatbuffer of native_plan.fbs, not yet verified
  Bytes weights;
};

absl::StatusOr<NativeBlob> ParseNativeBlob(Bytes blob);

// The plan follows the header directly; the weights follow it at the next kWeightAlignment.
std::array<std::byte, kNativeHeaderSize> EncodeNativeHeader(uint64_t plan_size,
                                                            uint64_t weights_size);

}  // namespace pteron::schema
