// The bytes that precede the flatbuffer of a .ptd file. docs/file-format.md has the table.
#pragma once

#include <string>

#include "schema/notes.h"
#include "schema/runtime_block.h"

namespace pteron::schema {

struct DataHeader {
  uint64_t flatbuffer_end = 0;  // it is parsed from byte 0
  uint64_t segment_base = 0;
  std::optional<RuntimeBlock> runtime;
  Notes notes;
};

// Reads the header of a whole file and checks it against the file's size.
absl::StatusOr<DataHeader> ParseDataHeader(Bytes file);

inline constexpr uint64_t kDataRuntimeBlockOffset = 48;

// All that precedes the segments: the headers spliced into a finished flatbuffer, without the
// padding that takes it to `alignment`.
std::string EncodeDataHead(Bytes flatbuffer, const Notes& notes, uint64_t segment_data_size,
                           uint64_t alignment);

}  // namespace pteron::schema
