// Reading files. Paths are UTF-8, and descriptors are the C library's. A failure sets errno.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/bytes.h"

namespace pteron::os {

// -1 on failure. It never waits, not even for a pipe's writer.
int OpenToRead(const std::string& path);
bool Close(int descriptor);

struct FileInfo {
  bool is_folder = false;
  bool is_regular = false;
  uint64_t size = 0;
};
std::optional<FileInfo> InfoOf(int descriptor);

// The number of bytes read, which may be fewer than `out` has, or -1. The position stays as it is.
int64_t ReadAt(int descriptor, uint64_t offset, MutableBytes out);

}  // namespace pteron::os
