// The segments of .pte and .ptd files.
#pragma once

#include "base/bytes.h"
#include "base/status.h"

namespace pteron {

// The bytes that an entry of a file's segment table names. Segments start at `base`.
template <typename Entry>
absl::StatusOr<Bytes> SegmentBytes(const Entry& entry, uint32_t index, Bytes file, uint64_t base) {
  if (entry.size() == 0) return Bytes();
  PTERON_REQUIRE(base > 0, "segment ", index, " has ", entry.size(),
                 " bytes, but the header says that there are no segments");
  PTERON_REQUIRE(base <= file.size() && RangeFits(entry.offset(), entry.size(), file.size() - base),
                 "the file is damaged or cut off: segment ", index, " has ", entry.size(),
                 " bytes at ", base, " + ", entry.offset(), ", but the file has ", file.size(),
                 " bytes");
  return file.subspan(base + entry.offset(), entry.size());
}

}  // namespace pteron
