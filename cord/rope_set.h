#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cord/rope.h"

namespace pteron {

// Lays ropes end to end, aligned, and stores equal ones once.
//
// A rope is read in full only if another has the same size and the same start, so distinct weights
// are produced just once, when they are written. Equal hashes are confirmed by comparing bytes.
class RopeSet {
 public:
  explicit RopeSet(uint64_t alignment) : alignment_(alignment) {}

  // The offset of these bytes in `joined()`.
  absl::StatusOr<uint64_t> Add(const Rope& rope);

  const Rope& joined() const { return joined_; }

 private:
  struct Entry {
    Rope rope;
    uint64_t offset = 0;
  };
  // Ropes that share a size and a start. The first is hashed only when a second arrives.
  struct Group {
    std::optional<Entry> unhashed;
    std::multimap<uint64_t, Entry> by_hash;
  };

  Entry Place(const Rope& rope);

  uint64_t alignment_;
  Rope joined_;
  std::map<std::pair<uint64_t, uint64_t>, Group> groups_;
};

}  // namespace pteron
