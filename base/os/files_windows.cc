#include <io.h>

#include <cerrno>

#include "base/os/files.h"
#include "base/os/win32.h"

namespace pteron::os {

int OpenToRead(const std::string& path) { return DescriptorOf(OpenHandle(path, GENERIC_READ)); }

bool Close(int descriptor) { return _close(descriptor) == 0; }

std::optional<FileInfo> InfoOf(int descriptor) {
  HANDLE file = HandleOf(descriptor);
  if (file == INVALID_HANDLE_VALUE) {
    errno = EBADF;
    return std::nullopt;
  }
  if (GetFileType(file) != FILE_TYPE_DISK) return FileInfo();
  BY_HANDLE_FILE_INFORMATION info{};
  if (!Checked(GetFileInformationByHandle(file, &info))) return std::nullopt;
  const bool is_folder = (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileInfo{is_folder, !is_folder, uint64_t{info.nFileSizeHigh} << 32 | info.nFileSizeLow};
}

int64_t ReadAt(int descriptor, uint64_t offset, MutableBytes out) {
  // Any read moves a handle's position, so this one gets a handle of its own.
  HANDLE again = ReOpenFile(HandleOf(descriptor), GENERIC_READ, kShareAll, 0);
  if (!Checked(again != INVALID_HANDLE_VALUE)) return -1;
  const Handle owner(again);
  OVERLAPPED position = PositionOf(offset);
  DWORD count = 0;
  const auto size = static_cast<DWORD>(std::min(out.size(), kMostTransferred));
  const BOOL read = ReadFile(again, out.data(), size, &count, &position);
  return Checked(read != FALSE || GetLastError() == ERROR_HANDLE_EOF) ? int64_t{count} : -1;
}

}  // namespace pteron::os
