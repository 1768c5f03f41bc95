#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/text.h"
#include "cord/os/writing.h"

namespace pteron::os {
namespace {

std::string DescriptorPath(int descriptor) { return Text("/proc/self/fd/", descriptor); }

bool CallOnFolder(const std::string& folder, int (*call)(int)) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const int error = call(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  errno = error;
  return error == 0;
}

}  // namespace

int64_t ProcessId() { return getpid(); }

int CreateNew(const std::string& name, bool is_private) {
  return open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, is_private ? 0600 : 0666);
}

bool GiveName(int nameless, const std::string& name) {
  return linkat(AT_FDCWD, DescriptorPath(nameless).c_str(), AT_FDCWD, name.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

bool MoveAboveStandardStreams(int& descriptor) {
  if (descriptor > STDERR_FILENO) return true;
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (moved >= 0) close(std::exchange(descriptor, moved));
  return moved >= 0;
}

int64_t WriteAt(int descriptor, uint64_t offset, Bytes bytes) {
  while (true) {
    const ssize_t count =
        pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count >= 0 || errno != EINTR) return count;
  }
}

bool Sync(int descriptor) {
#ifdef F_FULLFSYNC
  // Apple's fsync leaves the bytes in the drive's cache. Not every file system has this.
  if (fcntl(descriptor, F_FULLFSYNC) == 0) return true;
#endif
  return fsync(descriptor) == 0;
}

void SyncFolder(const std::string& folder) { CallOnFolder(folder, fsync); }

#ifdef __linux__

int CreateNameless(const std::string& folder) {
  int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  // Naming the file later goes through /proc.
  if (descriptor >= 0 && access(DescriptorPath(descriptor).c_str(), F_OK) != 0)
    close(std::exchange(descriptor, -1));
  return descriptor;
}

void StartWriteBack(int descriptor, uint64_t offset, uint64_t size) {
  sync_file_range(descriptor, static_cast<off_t>(offset), static_cast<off_t>(size),
                  SYNC_FILE_RANGE_WRITE);
}

bool Evict(int descriptor, uint64_t offset, uint64_t size) {
  const auto start = static_cast<off_t>(offset);
  const auto length = static_cast<off_t>(size);
  if (sync_file_range(descriptor, start, length, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
      errno != ENOSYS && errno != EINVAL) {
    return false;
  }
  posix_fadvise(descriptor, start, length, POSIX_FADV_DONTNEED);
  return true;
}

bool CanSyncAround(const std::string& folder) { return access(folder.c_str(), R_OK) == 0; }
bool SyncAround(const std::string& folder) { return CallOnFolder(folder, syncfs); }

#else

int CreateNameless(const std::string& /*folder*/) { return -1; }
void StartWriteBack(int /*descriptor*/, uint64_t /*offset*/, uint64_t /*size*/) {}
bool Evict(int /*descriptor*/, uint64_t /*offset*/, uint64_t /*size*/) { return true; }
bool CanSyncAround(const std::string& /*folder*/) { return false; }
bool SyncAround(const std::string& /*folder*/) { return false; }

#endif

bool Link(const std::string& existing, const std::string& name) {
  return link(existing.c_str(), name.c_str()) == 0;
}

bool Rename(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

void Remove(const std::string& file) { unlink(file.c_str()); }

}  // namespace pteron::os
