#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/os/files.h"

namespace pteron::os {

static_assert(sizeof(off_t) == 8, "a model may lie far into an archive");

int OpenToRead(const std::string& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool Close(int descriptor) { return close(descriptor) == 0; }

std::optional<FileInfo> InfoOf(int descriptor) {
  struct stat info {};
  if (fstat(descriptor, &info) != 0) return std::nullopt;
  return FileInfo{S_ISDIR(info.st_mode), S_ISREG(info.st_mode),
                  static_cast<uint64_t>(info.st_size)};
}

int64_t ReadAt(int descriptor, uint64_t offset, MutableBytes out) {
  constexpr size_t kMost = 1 << 30;  // Apple's systems refuse 2 GiB
  while (true) {
    const ssize_t count =
        pread(descriptor, out.data(), std::min(out.size(), kMost), static_cast<off_t>(offset));
    if (count >= 0 || errno != EINTR) return count;
  }
}

}  // namespace pteron::os
