#include "base/os/win32.h"

#include <fcntl.h>
#include <io.h>

#include <cerrno>
#include <system_error>

namespace pteron::os {

std::wstring Wide(std::string_view utf8) {
  std::wstring wide(utf8.size(), 0);
  const auto size = static_cast<int>(utf8.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, wide.data(), size));
  return wide;
}

std::string Narrow(std::wstring_view utf16) {
  std::string narrow(3 * utf16.size(), 0);
  const auto size = static_cast<int>(utf16.size());
  narrow.resize(WideCharToMultiByte(CP_UTF8, 0, utf16.data(), size, narrow.data(), 3 * size,
                                    nullptr, nullptr));
  return narrow;
}

std::wstring SystemPath(std::string_view utf8) {
  const std::wstring path = Wide(utf8);
  std::wstring full(GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), 0);
  // The limit for a folder leaves room for a short file name.
  if (full.size() < MAX_PATH - 12 || path.starts_with(LR"(\\?\)")) return path;
  full.resize(
      GetFullPathNameW(path.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr));
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

bool Checked(BOOL succeeded) {
  if (succeeded != FALSE) return true;
  const DWORD code = GetLastError();
  const std::error_condition error =
      std::system_category().default_error_condition(static_cast<int>(code));
  errno = error.category() == std::generic_category() ? error.value() : EIO;
  if (code == ERROR_COMMITMENT_LIMIT) errno = ENOMEM;
  return false;
}

Handle OpenHandle(std::string_view path, DWORD access, DWORD disposition, DWORD flags) {
  const std::wstring name = SystemPath(path);
  HANDLE handle =
      CreateFileW(name.c_str(), access, kShareAll, nullptr, disposition, flags, nullptr);
  return Handle(Checked(handle != INVALID_HANDLE_VALUE) ? handle : nullptr);
}

int DescriptorOf(Handle handle) {
  if (handle == nullptr) return -1;
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(handle.get()), _O_NOINHERIT);
  if (descriptor >= 0) std::ignore = handle.release();
  return descriptor;
}

HANDLE HandleOf(int descriptor) {
  return descriptor < 0 ? INVALID_HANDLE_VALUE
                        : reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
}

OVERLAPPED PositionOf(uint64_t offset) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return position;
}

}  // namespace pteron::os
