#include "cord/rope_set.h"

#include <algorithm>

#include "base/hash.h"
#include "base/status.h"

namespace pteron {
namespace {

constexpr uint64_t kStartSize = 4096;
constexpr uint64_t kBlockSize = 1 << 20;

absl::StatusOr<uint64_t> HashOfStart(const Rope& rope, uint64_t size) {
  Hasher hasher;
  std::vector<std::byte> block;
  size = std::min(size, rope.size());
  for (uint64_t offset = 0; offset < size; offset += kBlockSize) {
    block.resize(std::min(kBlockSize, size - offset));
    PTERON_RETURN_IF_ERROR(rope.Read(offset, block));
    hasher.Update(block);
  }
  return hasher.Digest();
}

// For ropes of one size.
absl::StatusOr<bool> SameBytes(const Rope& a, const Rope& b) {
  std::vector<std::byte> left;
  std::vector<std::byte> right;
  for (uint64_t offset = 0; offset < a.size(); offset += kBlockSize) {
    left.resize(std::min(kBlockSize, a.size() - offset));
    right.resize(left.size());
    PTERON_RETURN_IF_ERROR(a.Read(offset, left));
    PTERON_RETURN_IF_ERROR(b.Read(offset, right));
    if (AsText(left) != AsText(right)) return false;
  }
  return true;
}

}  // namespace

RopeSet::Entry RopeSet::Place(const Rope& rope) {
  const uint64_t offset = joined_.AlignTo(alignment_);
  joined_.Append(rope);
  return {rope, offset};
}

absl::StatusOr<uint64_t> RopeSet::Add(const Rope& rope) {
  PTERON_ASSIGN_OR_RETURN(const uint64_t start, HashOfStart(rope, kStartSize));
  const auto [position, is_first] = groups_.try_emplace({rope.size(), start});
  Group& group = position->second;
  if (is_first) return group.unhashed.emplace(Place(rope)).offset;
  if (group.unhashed) {
    PTERON_ASSIGN_OR_RETURN(const uint64_t hash, HashOfStart(group.unhashed->rope, rope.size()));
    group.by_hash.emplace(hash, *std::exchange(group.unhashed, std::nullopt));
  }
  PTERON_ASSIGN_OR_RETURN(const uint64_t hash, HashOfStart(rope, rope.size()));
  for (auto [match, end] = group.by_hash.equal_range(hash); match != end; ++match) {
    PTERON_ASSIGN_OR_RETURN(const bool same, SameBytes(match->second.rope, rope));
    if (same) return match->second.offset;
  }
  return group.by_hash.emplace(hash, Place(rope))->second.offset;
}

}  // namespace pteron
