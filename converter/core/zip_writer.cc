#include "converter/core/zip_writer.h"

#include <zip.h>

#include <deque>

#include "base/status.h"

namespace pteron::converter {
namespace {

using ZipSource = std::unique_ptr<zip_source_t, void (*)(zip_source_t*)>;

// The first day that the format has, so that equal entries give equal bytes.
constexpr uint16_t kFirstDay = 1 << 5 | 1;

absl::Status Failure(zip_error_t* error) {
  return Invalid("the zip archive cannot be made: ", zip_error_strerror(error));
}

// `bytes` must last until the archive is closed.
absl::Status AddEntry(zip_t* archive, const std::string& name, Bytes bytes) {
  PTERON_REQUIRE(name.find('\0') == std::string::npos, "a zip archive cannot hold the name ",
                 Quoted(name));
  zip_source_t* const source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
  const zip_int64_t index = source != nullptr ? zip_file_add(archive, name.c_str(), source, 0) : -1;
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) != 0 ||
      zip_file_set_dostime(archive, index, 0, kFirstDay, 0) != 0)
    return Failure(zip_get_error(archive));
  return absl::OkStatus();
}

absl::StatusOr<Rope> ContentsOf(zip_source_t* source) {
  zip_stat_t about;
  if (zip_source_stat(source, &about) != 0 || zip_source_open(source) != 0)
    return Failure(zip_source_error(source));
  std::string bytes(about.size, '\0');
  const bool is_read = zip_source_read(source, bytes.data(), bytes.size()) == std::ssize(bytes);
  zip_source_close(source);
  if (!is_read) return Failure(zip_source_error(source));
  return Rope::Borrow(SharedBytes::Own(std::move(bytes)));
}

}  // namespace

absl::StatusOr<Rope> EncodeZip(std::span<const FolderEntry> entries) {
  const ZipSource target(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  std::deque<std::vector<std::byte>> contents;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      target ? zip_open_from_source(target.get(), ZIP_TRUNCATE, nullptr) : nullptr, zip_discard);
  if (!archive) return OutOfMemory("the zip archive");
  zip_source_keep(target.get());
  for (const auto& [name, bytes] : entries) {
    PTERON_RETURN_IF_ERROR(bytes.Read(0, contents.emplace_back(bytes.size())));
    PTERON_RETURN_IF_ERROR(AddEntry(archive.get(), name, contents.back()));
  }
  if (zip_close(archive.get()) != 0) return Failure(zip_get_error(archive.get()));
  std::ignore = archive.release();  // which closing has freed
  contents.clear();
  return ContentsOf(target.get());
}

}  // namespace pteron::converter
