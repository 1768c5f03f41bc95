#include "cord/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <set>

#include "base/pages.h"
#include "base/status.h"
#include "cord/os/interrupts.h"
#include "cord/os/replacement.h"

namespace pteron {
namespace {

#ifdef __linux__
constexpr bool kSyncsFileSystems = true;
int SyncFileSystem(int descriptor) { return syncfs(descriptor); }
#else
constexpr bool kSyncsFileSystems = false;
int SyncFileSystem(int descriptor) { return fsync(descriptor); }
#endif

std::string DescriptorPath(int descriptor) { return Text("/proc/self/fd/", descriptor); }

// Calls `create` with names in `folder` until one is free. Empty, with errno set, on failure.
std::string CreateWithFreeName(const std::string& folder,
                               absl::FunctionRef<bool(const char*)> create) {
  static std::atomic<uint64_t> count = 0;
  while (true) {
    std::string name = Text(folder, "/.pteron-", getpid(), "-", count++, ".tmp");
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

// Calls `sync` on the folder. Returns errno, or 0.
int SyncFolder(const std::string& folder, int (*sync)(int)) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const int error = sync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  return error;
}

}  // namespace

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(const std::string& path,
                                                               Caching caching) {
  PTERON_REQUIRE(!path.empty(), "the output path is empty");
  std::unique_ptr<AtomicFile> file(new AtomicFile);
  file->caching_ = caching;
  file->shown_path_ = Printable(path);
  const absl::StatusOr<std::filesystem::path> target = TargetOf(path);
  if (!target.ok()) return At(file->shown_path_, target.status());
  file->target_ = target->string();
  file->folder_ = target->has_parent_path() ? target->parent_path().string() : ".";
  PTERON_RETURN_IF_ERROR(file->Open());
  return file;
}

absl::Status AtomicFile::Open() {
#ifdef O_TMPFILE
  descriptor_ = open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  // Naming the file later goes through /proc.
  if (descriptor_ >= 0 && access(DescriptorPath(descriptor_).c_str(), F_OK) != 0) {
    close(std::exchange(descriptor_, -1));
  }
#endif
  if (descriptor_ < 0) {
    // The old file may be private, and this one has a name before it has the old one's mode.
    const mode_t mode = access(target_.c_str(), F_OK) == 0 ? 0600 : 0666;
    temporary_ = CreateWithFreeName(folder_, [&](const char* name) {
      descriptor_ = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
      return descriptor_ >= 0;
    });
    if (temporary_.empty()) return Error(errno);
  }
  // In the place of a closed standard stream, the file would receive the process's messages.
  if (descriptor_ <= STDERR_FILENO) {
    const int moved = fcntl(descriptor_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved < 0) return Error(errno);
    close(std::exchange(descriptor_, moved));
  }
  // Now, so that a refusal comes before the work.
  return At(shown_path_, InheritAccess(target_, descriptor_));
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status AtomicFile::Error(int error) const {
  return At(shown_path_, SystemError(error, "cannot write"));
}

absl::Status AtomicFile::Append(const Rope& rope,
                                const std::function<absl::Status(Bytes)>& observe) {
  // Whole huge pages: a file cached in such blocks is about ten times cheaper to touch when mapped.
  return rope.ForEachBlock(kHugePageSize, [&](Bytes block) {
    if (observe) PTERON_RETURN_IF_ERROR(observe(block));
    PTERON_RETURN_IF_ERROR(Overwrite(size_, block));
    if (block.size() == kHugePageSize) PTERON_RETURN_IF_ERROR(WriteBack(size_));
    size_ += block.size();
    return absl::OkStatus();
  });
}

// Lets the disk work on the block at this offset while the next is produced.
absl::Status AtomicFile::WriteBack([[maybe_unused]] uint64_t block) {
#ifdef SYNC_FILE_RANGE_WRITE
  constexpr uint64_t kCachedStart = 128 << 20;
  constexpr uint64_t kInFlight = 32 << 20;
  // Commit reports any failure.
  sync_file_range(descriptor_, static_cast<off_t>(block), kHugePageSize, SYNC_FILE_RANGE_WRITE);
  if (caching_ == Caching::kAll || block < kCachedStart + kInFlight) return absl::OkStatus();
  const auto written = static_cast<off_t>(block - kInFlight);
  // A failure that a wait has reported is not reported again.
  if (sync_file_range(descriptor_, written, kHugePageSize, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
      errno != ENOSYS && errno != EINVAL) {
    return Error(errno);
  }
  posix_fadvise(descriptor_, written, kHugePageSize, POSIX_FADV_DONTNEED);
#endif
  return absl::OkStatus();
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

absl::Status AtomicFile::Close() {
  if (descriptor_ < 0) return absl::OkStatus();
  // Again, since writing clears the set-ID bits.
  PTERON_RETURN_IF_ERROR(At(shown_path_, InheritAccess(target_, descriptor_)));
  if (temporary_.empty()) {
    const std::string source = DescriptorPath(descriptor_);
    temporary_ = CreateWithFreeName(folder_, [&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (temporary_.empty()) return Error(errno);
  }
  return close(std::exchange(descriptor_, -1)) == 0 ? absl::OkStatus() : Error(errno);
}

absl::Status AtomicFile::Park() {
  // Otherwise one call on its folder will do for all the parked files.
  synced_ = !kSyncsFileSystems || access(folder_.c_str(), R_OK) != 0;
  if (synced_ && fsync(descriptor_) != 0) return Error(errno);
  return Close();
}

absl::Status AtomicFile::Replace(bool undoably) {
  bool moved_aside = false;
  if (undoably) {
    backup_ = CreateWithFreeName(folder_, [&](const char* name) {
      if (link(target_.c_str(), name) == 0) return true;
      if (errno == EEXIST || errno == ENOENT) return false;
      // Without hard links, the name is empty for an instant.
      return moved_aside = std::rename(target_.c_str(), name) == 0;
    });
    if (backup_.empty() && errno != ENOENT) return Error(errno);
  }
  if (std::rename(temporary_.c_str(), target_.c_str()) == 0) {
    temporary_.clear();
    return absl::OkStatus();
  }
  const int error = errno;
  if (moved_aside) {
    Undo();
  } else if (!backup_.empty()) {
    unlink(backup_.c_str());
  }
  return Error(error);
}

// If even this fails, the old file stays under its hidden name.
void AtomicFile::Undo() {
  if (backup_.empty()) {
    unlink(target_.c_str());
  } else {
    std::rename(backup_.c_str(), target_.c_str());
  }
}

absl::Status AtomicFile::Commit() {
  AtomicFile* const self = this;
  return CommitTogether({&self, 1});
}

absl::Status AtomicFile::CommitTogether(std::span<AtomicFile* const> files) {
  std::set<std::string> folders;
  std::set<std::string> synced_folders;
  for (const AtomicFile* file : files) {
    folders.insert(file->folder_);
    if (file->descriptor_ >= 0) {
      if (fsync(file->descriptor_) != 0) return file->Error(errno);
    } else if (!file->synced_ && synced_folders.insert(file->folder_).second) {
      if (const int error = SyncFolder(file->folder_, SyncFileSystem)) return file->Error(error);
    }
  }
  const HeldInterrupts held;
  absl::Status status;
  for (size_t i = 0; status.ok() && i < files.size(); ++i) status = files[i]->Close();
  size_t replaced = 0;
  while (status.ok() && replaced < files.size()) {
    status = files[replaced]->Replace(replaced + 1 < files.size());
    if (status.ok()) ++replaced;
  }
  if (!status.ok()) {
    while (replaced > 0) files[--replaced]->Undo();
    // Before an interrupt can end the process.
    for (AtomicFile* file : files) {
      if (!file->temporary_.empty()) unlink(std::exchange(file->temporary_, {}).c_str());
    }
    return status;
  }
  for (const AtomicFile* file : files) {
    if (!file->backup_.empty()) unlink(file->backup_.c_str());
  }
  // The files are whole and in place by now; a folder that cannot be synced does not undo that.
  for (const std::string& folder : folders) SyncFolder(folder, fsync);
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, const Rope& rope, const Progress& progress) {
  PTERON_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
  uint64_t done = 0;
  PTERON_RETURN_IF_ERROR(file->Append(rope, [&](Bytes block) {
    if (progress) progress(done += block.size(), rope.size());
    return absl::OkStatus();
  }));
  return file->Commit();
}

}  // namespace pteron
