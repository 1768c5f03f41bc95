#include <cerrno>

#include "base/os/win32.h"
#include "base/text.h"
#include "cord/os/paths.h"
#include "cord/os/writing.h"

namespace pteron::os {
namespace {

bool Move(const std::string& from, const std::string& to, DWORD flags = 0) {
  return Checked(MoveFileExW(SystemPath(from).c_str(), SystemPath(to).c_str(),
                             flags | MOVEFILE_WRITE_THROUGH));
}

}  // namespace

int64_t ProcessId() { return GetCurrentProcessId(); }

int CreateNameless(const std::string& /*folder*/) { return -1; }
bool GiveName(int /*nameless*/, const std::string& /*name*/) { return false; }

// It has its folder's permissions until InheritAccess gives it others, before the first write.
int CreateNew(const std::string& name, bool /*is_private*/) {
  return DescriptorOf(
      OpenHandle(name, GENERIC_WRITE | WRITE_DAC, CREATE_NEW, FILE_ATTRIBUTE_NORMAL));
}

// The C library never gives out those three.
bool MoveAboveStandardStreams(int& /*descriptor*/) { return true; }

int64_t WriteAt(int descriptor, uint64_t offset, Bytes bytes) {
  OVERLAPPED position = PositionOf(offset);
  DWORD count = 0;
  const auto size = static_cast<DWORD>(std::min(bytes.size(), kMostTransferred));
  return Checked(WriteFile(HandleOf(descriptor), bytes.data(), size, &count, &position))
             ? int64_t{count}
             : -1;
}

void StartWriteBack(int /*descriptor*/, uint64_t /*offset*/, uint64_t /*size*/) {}
bool Evict(int /*descriptor*/, uint64_t /*offset*/, uint64_t /*size*/) { return true; }

bool Sync(int descriptor) { return Checked(FlushFileBuffers(HandleOf(descriptor))); }
// Each rename was written through.
void SyncFolder(const std::string& /*folder*/) {}
bool CanSyncAround(const std::string& /*folder*/) { return false; }
bool SyncAround(const std::string& /*folder*/) { return false; }

bool Link(const std::string& existing, const std::string& name) {
  return Checked(CreateHardLinkW(SystemPath(name).c_str(), SystemPath(existing).c_str(), nullptr));
}

bool Rename(const std::string& from, const std::string& to) {
  if (Move(from, to, MOVEFILE_REPLACE_EXISTING)) return true;
  // A file that is open or mapped cannot be replaced, but it can be moved. The name is then empty
  // for an instant.
  const int error = errno;
  const std::string aside = Text(from, ".old");
  if (IsFolder(to) || !Move(to, aside)) {
    errno = error;
    return false;
  }
  if (Move(from, to)) {
    Remove(aside);
    return true;
  }
  Move(aside, to);
  errno = error;
  return false;
}

// Unlike DeleteFile, this takes a file that is mapped. Its name may stay for as long as that lasts.
void Remove(const std::string& file) {
  OpenHandle(file, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT);
}

}  // namespace pteron::os
