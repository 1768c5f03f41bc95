#include "cord/spill.h"

#include <new>

#include "base/os/memory.h"

namespace pteron {

std::shared_ptr<std::byte[]> AllocateSpillable(int64_t size) {
  constexpr int64_t kLeastSpilled = 1 << 20;
  if (static_cast<uint64_t>(size) > os::kLargestBlock) throw std::bad_alloc();
  if (auto mapped = size >= kLeastSpilled ? os::MapTemporaryFile(size) : nullptr) return mapped;
  return std::shared_ptr<std::byte[]>(new std::byte[size]());
}

}  // namespace pteron
