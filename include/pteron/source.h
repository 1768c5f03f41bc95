// Where the bytes of a file come from, and how they get into memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace pteron {

enum class LoadMode {
  // Pages arrive when they are first used, and are shared with other processes.
  kMap,
  // As kMap, but every page is brought in before the load returns.
  kPrefetch,
  // As kPrefetch, and the pages cannot be evicted. Subject to RLIMIT_MEMLOCK.
  kLock,
  // A private copy, which later changes to the file cannot affect.
  kRead,
};

// Bytes that do not start at a multiple of 16, in the file or in memory, are copied as with kRead.
struct Source {
  // NOLINTBEGIN(google-explicit-constructor)
  Source(std::string file) : path(std::move(file)) {}
  Source(const char* file) : path(file) {}
  // NOLINTEND(google-explicit-constructor)

  // Without a length, up to the end of the file. The descriptor stays the caller's, and may be
  // closed as soon as the load returns. Its position is not used or changed.
  static Source Descriptor(int descriptor, uint64_t offset = 0,
                           std::optional<uint64_t> length = std::nullopt);

  // The bytes must stay as they are for as long as the program or any of its sessions lives, unless
  // the mode is kRead. Those keep `owner` alive.
  static Source Memory(std::span<const std::byte> bytes, std::shared_ptr<const void> owner = {});

  enum class Kind { kPath, kDescriptor, kMemory };

  std::string path;  // of the other kinds, the name that messages use
  Kind kind = Kind::kPath;
  int descriptor = -1;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

}  // namespace pteron
