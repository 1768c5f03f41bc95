#include "cord/os/replacement.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <filesystem>
#include <optional>

#include "base/status.h"

#ifdef __linux__
#include <sys/xattr.h>
#endif

namespace pteron::os {
namespace {

namespace fs = std::filesystem;

struct Destination {
  fs::path path;
  std::optional<int> descriptor;  // that a link on the way stands for
};

Destination FollowLinks(const std::string& path) {
  constexpr int kMostLinks = 40;
  Destination to{path};
  std::error_code error;
  for (int depth = 0; depth < kMostLinks && fs::is_symlink(to.path, error); ++depth) {
    const fs::path folder = fs::canonical(fs::absolute(to.path, error).parent_path(), error);
    if (folder == "/dev/fd" ||
        (folder.filename() == "fd" && folder.native().starts_with("/proc/"))) {
      const std::string number = to.path.filename();
      std::from_chars(number.data(), number.data() + number.size(), to.descriptor.emplace());
    }
    to.path = to.path.parent_path() / fs::read_symlink(to.path, error);
  }
  return to;
}

#ifdef __linux__
absl::Status InheritAttributes(const std::string& old, int descriptor) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  constexpr size_t kLongest = 64 << 10;  // of a value, and of the list of names
  // The folder may have given the new file a list that the old one lacks.
  fremovexattr(descriptor, kAccessList);
  if (listxattr(old.c_str(), nullptr, 0) <= 0) return absl::OkStatus();
  std::string names(kLongest, '\0');
  std::string value(kLongest, '\0');
  const ssize_t length = listxattr(old.c_str(), names.data(), names.size());
  for (ssize_t at = 0; at < length; at += std::ssize(std::string_view(&names[at])) + 1) {
    const std::string_view name = &names[at];
    // The others vouch for the old contents, or belong to the file system.
    if (name != kAccessList && name != "security.selinux" && !name.starts_with("user.")) continue;
    const ssize_t size = getxattr(old.c_str(), &names[at], value.data(), value.size());
    const bool copied = size >= 0 && fsetxattr(descriptor, &names[at], value.data(), size, 0) == 0;
    if (!copied && name == kAccessList)
      return SystemError(errno, "cannot keep its access control list");
  }
  return absl::OkStatus();
}
#else
absl::Status InheritAttributes(const std::string&, int) { return absl::OkStatus(); }
#endif

}  // namespace

absl::StatusOr<std::string> TargetOf(const std::string& path) {
  const Destination to = FollowLinks(path);
  struct stat old {};
  if (stat(path.c_str(), &old) != 0) {
    if (errno == ENOENT) return to.path.native();
    return SystemError(errno, "cannot write");
  }
  if (S_ISDIR(old.st_mode)) return SystemError(EISDIR, "cannot write");
  PTERON_REQUIRE(S_ISREG(old.st_mode), "cannot write: not a regular file");
  // An empty file that `>` has just made loses nothing.
  PTERON_REQUIRE(!to.descriptor || (old.st_size == 0 && old.st_nlink > 0 &&
                                    (fcntl(*to.descriptor, F_GETFL) & O_APPEND) == 0),
                 "cannot write: it is a stream, and an output would replace the whole of ",
                 Printable(to.path.string()), "; give the name of a file");
  if (access(path.c_str(), W_OK) != 0) return SystemError(errno, "cannot write");
  return to.path.native();
}

absl::Status InheritAccess(const std::string& old, int descriptor) {
  struct stat was {};
  struct stat is {};
  if (stat(old.c_str(), &was) != 0 || fstat(descriptor, &is) != 0) return absl::OkStatus();
  if ((was.st_uid != is.st_uid || was.st_gid != is.st_gid) &&
      fchown(descriptor, was.st_uid, was.st_gid) != 0) {
    const int error = errno;
    return SystemError(error, Text("cannot keep its owner ", was.st_uid, " and group ", was.st_gid,
                                   "; remove it first, or write to another file"));
  }
  PTERON_RETURN_IF_ERROR(InheritAttributes(old, descriptor));
  // Some file systems have no permissions to set, which is no reason to fail.
  fchmod(descriptor, was.st_mode & 07777);
  return absl::OkStatus();
}

bool NamesStandardOutput(const std::string& path) {
  struct stat named {};
  struct stat opened {};
  return FollowLinks(path).descriptor && stat(path.c_str(), &named) == 0 &&
         fstat(STDOUT_FILENO, &opened) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino;
}

}  // namespace pteron::os
