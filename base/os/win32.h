// What the sources for Windows share.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace pteron::os {

// What is not valid in the encoding becomes U+FFFD.
std::wstring Wide(std::string_view utf8);
std::string Narrow(std::wstring_view utf16);
// For a call to the system, which then takes it at any length.
std::wstring SystemPath(std::string_view utf8);

// Returns `succeeded`. If that is false, sets errno from the thread's last error.
bool Checked(BOOL succeeded);

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

// As on other systems, others may write, rename and delete the file meanwhile.
inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
// Of a file or a folder. Null, with errno set, on failure.
Handle OpenHandle(std::string_view path, DWORD access, DWORD disposition = OPEN_EXISTING,
                  DWORD flags = FILE_FLAG_BACKUP_SEMANTICS);

// The descriptor owns the handle. -1 for a null one.
int DescriptorOf(Handle handle);
HANDLE HandleOf(int descriptor);

// For one read or write.
OVERLAPPED PositionOf(uint64_t offset);
inline constexpr size_t kMostTransferred = 1 << 30;

}  // namespace pteron::os
