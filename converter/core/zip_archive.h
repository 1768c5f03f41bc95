// Reading zip archives.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mapped_file.h"

struct zip;
struct zip_source;

namespace pteron::converter {

// Of stored or deflated entries, with or without zip64.
class ZipArchive {
 public:
  static absl::StatusOr<ZipArchive> Open(SharedBytes file);

  const std::vector<std::string>& names() const { return names_; }
  // Checks the entry's CRC. Memory follows the bytes that are there, not the size that is claimed.
  absl::StatusOr<std::vector<std::byte>> Read(size_t index);

  // As the directory claims it.
  absl::StatusOr<uint64_t> SizeOf(size_t index);
  // For large entries, whose claimed size the caller has accepted. A stored one is a part of the
  // file, and any other is inflated into memory that can spill to the disk. A CRC of 0, which
  // PyTorch writes when it is told to skip them, is not checked.
  absl::StatusOr<SharedBytes> Map(size_t index);

 private:
  ZipArchive(SharedBytes file, zip* archive, zip_source* source);

  SharedBytes file_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  zip_source* source_;  // which the archive owns
  std::vector<std::string> names_;
};

}  // namespace pteron::converter
