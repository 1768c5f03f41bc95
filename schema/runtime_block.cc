#include "schema/runtime_block.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/status.h"

namespace pteron::schema {
namespace {

constexpr uint32_t kHasChecksum = 1;

}  // namespace

absl::StatusOr<std::optional<RuntimeBlock>> ParseRuntimeBlock(Bytes file, uint64_t header_end,
                                                              uint64_t root) {
  const uint64_t offset = RoundUp(static_cast<int64_t>(header_end), 8);
  if (offset + RuntimeBlock::kSize > root || !HasTag(file, offset, RuntimeBlock::kTag)) {
    return std::nullopt;
  }
  RuntimeBlock block{offset, ReadNumber<uint32_t>(file, offset + 4),
                     ReadNumber<uint32_t>(file, offset + 8)};
  PTERON_REQUIRE(block.size >= RuntimeBlock::kSize && offset + block.size <= root, "byte ",
                 offset + 4, ": the rc00 block claims ", block.size, " bytes, but must have from ",
                 RuntimeBlock::kSize, " to ", root - offset);
  if ((ReadNumber<uint32_t>(file, offset + 12) & kHasChecksum) != 0) {
    block.checksum = ReadNumber<uint64_t>(file, offset + RuntimeBlock::kChecksumOffset);
  }
  return block;
}

void EncodeRuntimeBlock(uint32_t threads, std::byte* out) {
  std::ranges::copy(AsBytes(RuntimeBlock::kTag), out);
  WriteNumber<uint32_t>(out, 4, RuntimeBlock::kSize);
  WriteNumber(out, 8, threads);
  WriteNumber(out, 12, kHasChecksum);
  WriteNumber<uint64_t>(out, RuntimeBlock::kChecksumOffset, 0);
}

absl::Status VerifyChecksum(Bytes file, const std::optional<RuntimeBlock>& block,
                            const Progress& progress) {
  constexpr uint64_t kStep = 16 << 20;
  if (!block || !block->checksum) return absl::OkStatus();
  Hasher hasher;
  hasher.Update(file.first(block->offset));
  for (uint64_t done = block->offset + RuntimeBlock::kSize; done < file.size();) {
    const Bytes part = file.subspan(done, std::min<uint64_t>(kStep, file.size() - done));
    hasher.Update(part);
    done += part.size();
    if (progress) progress(done, file.size());
  }
  if (hasher.Digest() == *block->checksum) return absl::OkStatus();
  return MakeError(absl::StatusCode::kDataLoss,
                   {"the file is damaged: its bytes do not match the checksum at byte ",
                    block->offset + RuntimeBlock::kChecksumOffset});
}

}  // namespace pteron::schema
