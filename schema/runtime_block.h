// Our `rc00` block, which follows the stock header of a .pte or .ptd file. Stock readers skip it.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "pteron/progress.h"

namespace pteron::schema {

struct RuntimeBlock {
  static constexpr std::string_view kTag = "rc00";
  static constexpr uint64_t kSize = 24;
  static constexpr uint64_t kChecksumOffset = 16;

  uint64_t offset = 0;   // in the file
  uint64_t size = 0;     // later versions may have more than kSize
  uint32_t threads = 0;  // 0: choose at load
  std::optional<uint64_t> checksum;
};

// The block after a stock header that ends at `header_end`, if there is one before the flatbuffer's
// `root`, which is within the file.
absl::StatusOr<std::optional<RuntimeBlock>> ParseRuntimeBlock(Bytes file, uint64_t header_end,
                                                              uint64_t root);

// The checksum is flagged as present and left zero, for the writer to fill in.
void EncodeRuntimeBlock(uint32_t threads, std::byte* out);

// Reads the whole file. Passes if there is no checksum.
absl::Status VerifyChecksum(Bytes file, const std::optional<RuntimeBlock>& block,
                            const Progress& progress = {});

}  // namespace pteron::schema
