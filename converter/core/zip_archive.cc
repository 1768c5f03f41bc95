#include "converter/core/zip_archive.h"

#include <zip.h>

#include "base/status.h"
#include "cord/spill.h"

namespace pteron::converter {
namespace {

constexpr size_t kPieceBytes = 64 << 10;

absl::Status Damage(zip_error_t* error) {
  return Invalid("the zip archive cannot be read: ", zip_error_strerror(error));
}

struct Entry {
  zip_stat_t about;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file{nullptr, zip_fclose};
};

absl::StatusOr<Entry> OpenEntry(zip* archive, size_t index) {
  Entry entry{};
  if (zip_stat_index(archive, index, 0, &entry.about) != 0) return Damage(zip_get_error(archive));
  const int method = entry.about.comp_method;
  if (method != ZIP_CM_STORE && method != ZIP_CM_DEFLATE)
    return Unsupported("it is compressed by method ", method, ", and not by deflate");
  entry.file.reset(zip_fopen_index(archive, index, 0));
  if (!entry.file) return Damage(zip_get_error(archive));
  return entry;
}

absl::Status ReadExactly(const Entry& entry, std::span<std::byte> out) {
  const zip_int64_t count = zip_fread(entry.file.get(), out.data(), out.size());
  if (count < 0) return Damage(zip_file_get_error(entry.file.get()));
  PTERON_REQUIRE(count == std::ssize(out), "it is shorter than the zip directory says");
  return absl::OkStatus();
}

// The library compares the CRC when a read finds the end.
absl::Status ExpectEnd(const Entry& entry) {
  std::byte extra{};
  const zip_int64_t count = zip_fread(entry.file.get(), &extra, 1);
  if (count < 0) return Damage(zip_file_get_error(entry.file.get()));
  PTERON_REQUIRE(count == 0, "it is longer than the zip directory says");
  return absl::OkStatus();
}

}  // namespace

ZipArchive::ZipArchive(SharedBytes file, zip* archive, zip_source* source)
    : file_(std::move(file)), archive_(archive, zip_discard), source_(source) {}

absl::StatusOr<ZipArchive> ZipArchive::Open(SharedBytes file) {
  PTERON_REQUIRE(HasTag(file.bytes, 0, "PK"), "not a zip archive");
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> message(&error, zip_error_fini);
  zip_source_t* const source =
      zip_source_buffer_create(file.bytes.data(), file.bytes.size(), 0, &error);
  zip* const opened =
      source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (opened == nullptr) {
    zip_source_free(source);
    PTERON_REQUIRE(zip_error_code_zip(&error) != ZIP_ER_NOZIP, "the zip archive is cut off");
    // The end of an archive within it may be found in place of its own.
    PTERON_REQUIRE(zip_error_code_zip(&error) != ZIP_ER_INCONS,
                   "the zip archive is cut off, or its directory is damaged");
    return Damage(&error);
  }
  ZipArchive archive(std::move(file), opened, source);
  for (zip_int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    const char* const name = zip_get_name(opened, index, 0);
    if (name == nullptr) return Damage(zip_get_error(opened));
    archive.names_.emplace_back(name);
  }
  return archive;
}

absl::StatusOr<std::vector<std::byte>> ZipArchive::Read(size_t index) {
  PTERON_ASSIGN_OR_RETURN(const Entry entry, OpenEntry(archive_.get(), index));
  std::vector<std::byte> bytes;
  for (zip_int64_t count = 1; count > 0;) {
    const size_t done = bytes.size();
    bytes.resize(done + kPieceBytes);
    count = zip_fread(entry.file.get(), &bytes[done], kPieceBytes);
    if (count < 0) return Damage(zip_file_get_error(entry.file.get()));
    bytes.resize(done + count);
  }
  return bytes;
}

absl::StatusOr<uint64_t> ZipArchive::SizeOf(size_t index) {
  zip_stat_t about;
  if (zip_stat_index(archive_.get(), index, 0, &about) != 0)
    return Damage(zip_get_error(archive_.get()));
  return about.size;
}

absl::StatusOr<SharedBytes> ZipArchive::Map(size_t index) {
  PTERON_ASSIGN_OR_RETURN(const Entry entry, OpenEntry(archive_.get(), index));
  const size_t size = entry.about.size;
  const bool has_crc = entry.about.crc != 0;
  if (size == 0) return SharedBytes();
  if (entry.about.comp_method != ZIP_CM_STORE) {
    const std::shared_ptr<std::byte[]> bytes = AllocateSpillable(static_cast<int64_t>(size));
    PTERON_RETURN_IF_ERROR(ReadExactly(entry, {bytes.get(), size}));
    if (has_crc) PTERON_RETURN_IF_ERROR(ExpectEnd(entry));
    return SharedBytes{{bytes.get(), size}, bytes};
  }
  // The library tells where an entry's data lies only by how far it has read.
  std::vector<std::byte> piece(std::min(size, kPieceBytes));
  PTERON_RETURN_IF_ERROR(ReadExactly(entry, std::span(piece).first(1)));
  const auto start = static_cast<size_t>(zip_source_tell(source_) - 1);
  PTERON_REQUIRE(start < file_.bytes.size() && size <= file_.bytes.size() - start &&
                     size == entry.about.comp_size,
                 "it is shorter than the zip directory says");
  for (size_t done = 1; has_crc && done < size; done += piece.size())
    PTERON_RETURN_IF_ERROR(
        ReadExactly(entry, std::span(piece).first(std::min(piece.size(), size - done))));
  if (has_crc) PTERON_RETURN_IF_ERROR(ExpectEnd(entry));
  return file_.Share(file_.bytes.subspan(start, size));
}

}  // namespace pteron::converter
