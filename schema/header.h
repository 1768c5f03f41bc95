// The fixed bytes at the start of a .pte file. docs/file-format.md has the table.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "schema/runtime_block.h"

namespace pteron::schema {

struct Header {
  uint32_t extended_length = 0;  // of the `eh00` header; 0 without one
  uint64_t size = 8;             // of all that precedes the flatbuffer's body
  uint64_t program_size = 0;     // from byte 0
  uint64_t segment_base = 0;     // 0 without segments
  uint64_t segment_data_size = 0;
  std::optional<RuntimeBlock> runtime;
};

// Reads the header of a whole file and checks it against the file's size.
absl::StatusOr<Header> ParseHeader(Bytes file);

// Our header replaces the first 8 bytes of a finished flatbuffer and moves the rest by this much.
inline constexpr uint64_t kHeaderShift = 64;
inline constexpr uint64_t kRuntimeBlockOffset = 40;

struct HeaderFields {
  uint32_t root_offset = 0;  // before the shift
  uint64_t program_size = 0;
  uint64_t segment_base = 0;
  uint64_t segment_data_size = 0;
  uint32_t threads = 0;
};

// The checksum is flagged as present and left zero, for the writer to fill in.
std::array<std::byte, 8 + kHeaderShift> EncodeHeader(const HeaderFields& fields);

}  // namespace pteron::schema
