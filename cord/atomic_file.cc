#include "cord/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "base/pages.h"
#include "base/status.h"

namespace pteron {
namespace {

// Delays this thread's interrupts, so that none comes while a file has its temporary name.
class HeldInterrupts {
 public:
  HeldInterrupts() {
    sigset_t interrupts;
    sigemptyset(&interrupts);
    for (const int each : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&interrupts, each);
    pthread_sigmask(SIG_BLOCK, &interrupts, &before_);
  }
  HeldInterrupts(const HeldInterrupts&) = delete;
  ~HeldInterrupts() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

std::string DescriptorPath(int descriptor) { return Text("/proc/self/fd/", descriptor); }

// Calls `create` with names in `folder` until one is free. Empty, with errno set, on failure.
std::string CreateWithFreeName(const std::string& folder,
                               absl::FunctionRef<bool(const char*)> create) {
  for (int attempt = 0; attempt < 10000; ++attempt) {
    std::string name = Text(folder, "/.pteron-", getpid(), "-", attempt, ".tmp");
    if (create(name.c_str())) return name;
    if (errno != EEXIST) break;
  }
  return {};
}

std::filesystem::path FollowLinks(std::filesystem::path path) {
  std::error_code error;
  for (int depth = 0; depth < 40 && std::filesystem::is_symlink(path, error); ++depth) {
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  return path;
}

}  // namespace

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(const std::string& path) {
  PTERON_REQUIRE(!path.empty(), "the output path is empty");
  std::unique_ptr<AtomicFile> file(new AtomicFile);
  const std::filesystem::path target = FollowLinks(path);
  file->shown_path_ = Printable(path);
  file->target_ = target.string();
  file->folder_ = target.has_parent_path() ? target.parent_path().string() : ".";
  PTERON_RETURN_IF_ERROR(file->Open());
  return file;
}

absl::Status AtomicFile::Open() {
  struct stat existing {};
  const bool exists = stat(target_.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) return Error(errno);
  if (exists) {
    if (S_ISDIR(existing.st_mode)) return Error(EISDIR);
    PTERON_REQUIRE(S_ISREG(existing.st_mode), shown_path_, ": cannot write: not a regular file");
    if (access(target_.c_str(), W_OK) != 0) return Error(errno);
  }
#ifdef O_TMPFILE
  descriptor_ = open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  // Naming the file later goes through /proc.
  if (descriptor_ >= 0 && access(DescriptorPath(descriptor_).c_str(), F_OK) != 0) {
    close(std::exchange(descriptor_, -1));
  }
#endif
  if (descriptor_ < 0) {
    temporary_ = CreateWithFreeName(folder_, [&](const char* name) {
      descriptor_ = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
      return descriptor_ >= 0;
    });
    if (temporary_.empty()) return Error(errno);
  }
  // Some file systems have no permissions to set, which is no reason to fail.
  if (exists) fchmod(descriptor_, existing.st_mode & 0777);
  return absl::OkStatus();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status AtomicFile::Error(int error) const {
  return At(shown_path_, SystemError(error, "cannot write"));
}

absl::Status AtomicFile::Append(const Rope& rope, const std::function<void(Bytes)>& observe) {
  // Whole huge pages: a file cached in such blocks is about ten times cheaper to touch when mapped.
  return rope.ForEachBlock(kHugePageSize, [&](Bytes block) {
    if (observe) observe(block);
    PTERON_RETURN_IF_ERROR(Overwrite(size_, block));
#ifdef SYNC_FILE_RANGE_WRITE
    // Lets the disk work while the next block is produced. Commit reports any failure.
    sync_file_range(descriptor_, static_cast<off_t>(size_), static_cast<off_t>(block.size()),
                    SYNC_FILE_RANGE_WRITE);
#endif
    size_ += block.size();
    return absl::OkStatus();
  });
}

absl::Status AtomicFile::Overwrite(uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return Error(count < 0 ? errno : ENOSPC);
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Sync() {
  return fsync(descriptor_) == 0 ? absl::OkStatus() : Error(errno);
}

absl::Status AtomicFile::Commit() {
  PTERON_RETURN_IF_ERROR(Sync());
  const HeldInterrupts held;
  if (temporary_.empty()) {
    const std::string source = DescriptorPath(descriptor_);
    temporary_ = CreateWithFreeName(folder_, [&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (temporary_.empty()) return Error(errno);
  }
  if (close(std::exchange(descriptor_, -1)) != 0) return Error(errno);
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) return Error(errno);
  temporary_.clear();
  // The file is whole and in place by now; a folder that cannot be synced does not undo that.
  if (const int folder = open(folder_.c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, const Rope& rope, const Progress& progress) {
  PTERON_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  uint64_t done = 0;
  PTERON_RETURN_IF_ERROR(file->Append(rope, [&](Bytes block) {
    if (progress) progress(done += block.size(), rope.size());
  }));
  return file->Commit();
}

}  // namespace pteron
