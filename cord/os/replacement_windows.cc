#include <cerrno>
#include <vector>

#include "base/os/win32.h"
#include "base/status.h"
#include "cord/os/paths.h"
#include "cord/os/replacement.h"

namespace pteron::os {

absl::StatusOr<std::string> TargetOf(const std::string& path) {
  const Handle old = OpenHandle(path, 0);
  if (old == nullptr) {
    if (errno == ENOENT) return path;
    return SystemError(errno, "cannot write");
  }
  if (IsFolder(path)) return SystemError(EISDIR, "cannot write");
  PTERON_REQUIRE(GetFileType(old.get()) == FILE_TYPE_DISK, "cannot write: not a regular file");
  if (OpenHandle(path, FILE_WRITE_DATA) == nullptr) return SystemError(errno, "cannot write");
  return IsLink(path) ? TextOf(Resolved(PathOf(path))) : path;
}

absl::Status InheritAccess(const std::string& old, int descriptor) {
  const std::wstring name = SystemPath(old);
  DWORD size = 0;
  GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  // There is no old file, or its file system has no permissions.
  if (size == 0) return absl::OkStatus();
  std::vector<std::byte> security(size);
  if (Checked(GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, security.data(), size,
                               &size)) &&
      Checked(SetKernelObjectSecurity(HandleOf(descriptor), DACL_SECURITY_INFORMATION,
                                      security.data()))) {
    return absl::OkStatus();
  }
  return SystemError(errno, "cannot keep its access control list");
}

bool NamesStandardOutput(const std::string& /*path*/) { return false; }

}  // namespace pteron::os
