#include "cord/atomic_file.h"

#include <atomic>
#include <cerrno>
#include <set>

#include "base/os/files.h"
#include "base/pages.h"
#include "base/status.h"
#include "cord/os/interrupts.h"
#include "cord/os/paths.h"
#include "cord/os/replacement.h"
#include "cord/os/writing.h"

namespace pteron {
namespace {

// Calls `create` with names in `folder` until one is free. Empty, with errno set, on failure.
std::string CreateWithFreeName(const std::string& folder,
                               absl::FunctionRef<bool(const std::string&)> create) {
  static std::atomic<uint64_t> count = 0;
  while (true) {
    std::string name =
        os::InFolder(folder, Text(".pteron-", os::ProcessId(), "-", count++, ".tmp"));
    if (create(name)) return name;
    if (errno != EEXIST) return {};
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(const std::string& path,
                                                               Caching caching) {
  PTERON_REQUIRE(!path.empty(), "the output path is empty");
  std::unique_ptr<AtomicFile> file(new AtomicFile);
  file->caching_ = caching;
  file->shown_path_ = Printable(path);
  const absl::StatusOr<std::string> target = os::TargetOf(path);
  if (!target.ok()) return At(file->shown_path_, target.status());
  file->target_ = *target;
  const std::filesystem::path folder = os::PathOf(*target).parent_path();
  file->folder_ = folder.empty() ? "." : os::TextOf(folder);
  PTERON_RETURN_IF_ERROR(file->Open());
  return file;
}

absl::Status AtomicFile::Open() {
  descriptor_ = os::CreateNameless(folder_);
  if (descriptor_ < 0) {
    // The old file may be private, and this one has a name before it has the old one's mode.
    const bool is_private = os::Exists(target_);
    temporary_ = CreateWithFreeName(folder_, [&](const std::string& name) {
      descriptor_ = os::CreateNew(name, is_private);
      return descriptor_ >= 0;
    });
    if (temporary_.empty()) return Error(errno);
  }
  if (!os::MoveAboveStandardStreams(descriptor_)) return Error(errno);
  // Now, so that a refusal comes before the work.
  return At(shown_path_, os::InheritAccess(target_, descriptor_));
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) os::Close(descriptor_);
  if (!temporary_.empty()) os::Remove(temporary_);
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
absl::Status AtomicFile::WriteBack(uint64_t block) {
  constexpr uint64_t kCachedStart = 128 << 20;
  constexpr uint64_t kInFlight = 32 << 20;
  // Commit reports any failure.
  os::StartWriteBack(descriptor_, block, kHugePageSize);
  if (caching_ == Caching::kAll || block < kCachedStart + kInFlight) return absl::OkStatus();
  // A failure that a wait has reported is not reported again.
  return os::Evict(descriptor_, block - kInFlight, kHugePageSize) ? absl::OkStatus() : Error(errno);
}

absl::Status AtomicFile::Overwrite(uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const int64_t count = os::WriteAt(descriptor_, offset, bytes);
    if (count <= 0) return Error(count < 0 ? errno : ENOSPC);
    bytes = bytes.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Close() {
  if (descriptor_ < 0) return absl::OkStatus();
  // Again, since writing clears the set-ID bits.
  PTERON_RETURN_IF_ERROR(At(shown_path_, os::InheritAccess(target_, descriptor_)));
  if (temporary_.empty()) {
    temporary_ = CreateWithFreeName(
        folder_, [&](const std::string& name) { return os::GiveName(descriptor_, name); });
    if (temporary_.empty()) return Error(errno);
  }
  return os::Close(std::exchange(descriptor_, -1)) ? absl::OkStatus() : Error(errno);
}

absl::Status AtomicFile::Park() {
  // Otherwise one call on its folder will do for all the parked files.
  synced_ = !os::CanSyncAround(folder_);
  if (synced_ && !os::Sync(descriptor_)) return Error(errno);
  return Close();
}

absl::Status AtomicFile::Replace(bool undoably) {
  bool moved_aside = false;
  if (undoably) {
    backup_ = CreateWithFreeName(folder_, [&](const std::string& name) {
      if (os::Link(target_, name)) return true;
      if (errno == EEXIST || errno == ENOENT) return false;
      // Without hard links, the name is empty for an instant.
      return moved_aside = os::Rename(target_, name);
    });
    if (backup_.empty() && errno != ENOENT) return Error(errno);
  }
  if (os::Rename(temporary_, target_)) {
    temporary_.clear();
    return absl::OkStatus();
  }
  const int error = errno;
  if (moved_aside) {
    Undo();
  } else if (!backup_.empty()) {
    os::Remove(backup_);
  }
  return Error(error);
}

// If even this fails, the old file stays under its hidden name.
void AtomicFile::Undo() {
  if (backup_.empty()) {
    os::Remove(target_);
  } else {
    os::Rename(backup_, target_);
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
      if (!os::Sync(file->descriptor_)) return file->Error(errno);
    } else if (!file->synced_ && synced_folders.insert(file->folder_).second) {
      if (!os::SyncAround(file->folder_)) return file->Error(errno);
    }
  }
  const os::HeldInterrupts held;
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
      if (!file->temporary_.empty()) os::Remove(std::exchange(file->temporary_, {}));
    }
    return status;
  }
  for (const AtomicFile* file : files) {
    if (!file->backup_.empty()) os::Remove(file->backup_);
  }
  // The files are whole and in place by now; a folder that cannot be synced does not undo that.
  for (const std::string& folder : folders) os::SyncFolder(folder);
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
