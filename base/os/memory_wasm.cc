// WebAssembly has one block of memory, which only grows. Nothing can be mapped into it.
#include <cerrno>
#include <cstdlib>

#include "base/os/memory.h"

namespace pteron::os {

// Its own 64 KiB would only waste room.
size_t PageSize() { return 4096; }

std::byte* MapZeros(size_t size) {
  void* address = nullptr;
  errno = posix_memalign(&address, PageSize(), size);
  return address != nullptr ? static_cast<std::byte*>(std::memset(address, 0, size)) : nullptr;
}

void UnmapZeros(std::byte* address, size_t /*size*/) { std::free(address); }

std::byte* RemapZeros(std::byte* /*address*/, size_t /*old_size*/, size_t /*size*/) {
  return nullptr;
}

bool Discard(std::byte* /*address*/, size_t /*size*/) { return false; }

void PreferHugePages(void* /*address*/, size_t /*size*/) {}
void AvoidHugePages(void* /*address*/, size_t /*size*/) {}
void ExpectUse(Bytes /*bytes*/) {}

absl::Status Lock(Bytes /*bytes*/) {
  return absl::UnimplementedError("cannot lock it: WebAssembly has no say over paging");
}

void Unlock(Bytes /*bytes*/) {}

absl::StatusOr<std::shared_ptr<const std::byte>> MapToRead(int /*descriptor*/, uint64_t /*offset*/,
                                                           size_t /*size*/) {
  return nullptr;
}

std::shared_ptr<std::byte[]> MapTemporaryFile(size_t /*size*/) { return nullptr; }

std::optional<int64_t> AnonymousBytes() { return std::nullopt; }

}  // namespace pteron::os
