#include "cord/write_folder.h"

#include "base/status.h"
#include "cord/atomic_file.h"
#include "cord/os/interrupts.h"
#include "cord/os/paths.h"

namespace pteron {
namespace {

namespace fs = std::filesystem;

// So few files stay open and without a name, and are each synced by themselves.
constexpr size_t kMostOpen = 8;

absl::Status WriteEntries(const std::string& folder, std::span<const FolderEntry> entries,
                          const os::HeldInterrupts& held, const Progress& progress) {
  uint64_t total = 0;
  uint64_t done = 0;
  for (const FolderEntry& entry : entries) total += entry.bytes.size();
  const auto observe = [&](Bytes block) {
    if (progress) progress(done += block.size(), total);
    return held.ends_process() ? absl::CancelledError("interrupted") : absl::OkStatus();
  };
  std::vector<std::unique_ptr<AtomicFile>> owned;
  std::vector<AtomicFile*> files;
  for (const FolderEntry& entry : entries) {
    PTERON_ASSIGN_OR_RETURN(owned.emplace_back(),
                            AtomicFile::Create(os::InFolder(folder, entry.name)));
    AtomicFile& file = *files.emplace_back(owned.back().get());
    PTERON_RETURN_IF_ERROR(file.Append(entry.bytes, observe));
    if (entries.size() > kMostOpen) PTERON_RETURN_IF_ERROR(file.Park());
  }
  return AtomicFile::CommitTogether(files);
}

}  // namespace

absl::Status WriteFolder(const std::string& folder, std::span<const FolderEntry> entries,
                         const Progress& progress) {
  const os::HeldInterrupts held;
  std::error_code error;
  std::vector<fs::path> created;  // innermost first
  for (fs::path path = os::PathOf(folder);
       !path.empty() && fs::symlink_status(path, error).type() == fs::file_type::not_found;
       path = path.parent_path()) {
    created.push_back(path);
  }
  fs::create_directories(os::PathOf(folder), error);
  absl::Status status = error ? SystemError(error.default_error_condition().value(),
                                            Printable(folder) + ": cannot create the folder")
                              : WriteEntries(folder, entries, held, progress);
  for (size_t i = 0; !status.ok() && i < created.size(); ++i) {
    if (fs::is_directory(fs::symlink_status(created[i], error))) fs::remove(created[i], error);
  }
  return status;
}

}  // namespace pteron
