#include "base/mapped_file.h"

#include <algorithm>
#include <cerrno>

#include "absl/functional/function_ref.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/pages.h"
#include "base/status.h"

namespace pteron {
namespace {

// What ExecuTorch asks of a program's buffer. Files align their contents to at least this.
constexpr size_t kStartAlignment = 16;

absl::StatusOr<SharedBytes> Fill(size_t size, absl::FunctionRef<absl::Status(std::byte*)> fill) {
  auto pages = std::make_shared<Pages>();
  PTERON_RETURN_IF_ERROR(pages->Reserve(static_cast<int64_t>(size)));
  PTERON_RETURN_IF_ERROR(fill(pages->data()));
  return SharedBytes{{pages->data(), size}, pages};
}

absl::StatusOr<SharedBytes> ReadRange(int descriptor, uint64_t offset, size_t size) {
  return Fill(size, [&](std::byte* out) {
    for (size_t done = 0; done < size;) {
      const int64_t count = os::ReadAt(descriptor, offset + done, {out + done, size - done});
      if (count < 0) return SystemError(errno, "cannot read");
      PTERON_REQUIRE(count > 0, "the file shrank while it was being read");
      done += count;
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<SharedBytes> MapRange(int descriptor, uint64_t offset, size_t size) {
  PTERON_ASSIGN_OR_RETURN(const auto start, os::MapToRead(descriptor, offset, size));
  if (start == nullptr) return ReadRange(descriptor, offset, size);
  return SharedBytes{{start.get(), size}, start};
}

absl::StatusOr<SharedBytes> FromDescriptor(int descriptor, const Source& source, LoadMode mode) {
  const std::optional<os::FileInfo> info = os::InfoOf(descriptor);
  if (!info) return SystemError(errno, "cannot read");
  PTERON_REQUIRE(!info->is_folder, "is a directory, not a file");
  PTERON_REQUIRE(info->is_regular, "is not a regular file, so it cannot be mapped");
  PTERON_REQUIRE(RangeFits(source.offset, source.length.value_or(0), info->size), "the range of ",
                 source.length.value_or(0), " bytes at ", source.offset,
                 " lies outside the file, which has ", info->size);
  const uint64_t size = source.length.value_or(info->size - source.offset);
  PTERON_REQUIRE(size > 0, "the file is empty");
  PTERON_RETURN_IF_ERROR(CheckAddressable(size));
  return mode == LoadMode::kRead || source.offset % kStartAlignment != 0
             ? ReadRange(descriptor, source.offset, size)
             : MapRange(descriptor, source.offset, size);
}

absl::StatusOr<SharedBytes> FromPath(const Source& source, LoadMode mode) {
  const int descriptor = os::OpenToRead(source.path);
  if (descriptor < 0) return SystemError(errno, "cannot open");
  absl::StatusOr<SharedBytes> bytes = FromDescriptor(descriptor, source, mode);
  os::Close(descriptor);
  return bytes;
}

absl::StatusOr<SharedBytes> FromMemory(const Source& source, LoadMode mode) {
  PTERON_REQUIRE(!source.bytes.empty(), "the file is empty");
  const SharedBytes given{source.bytes, source.owner};
  return mode == LoadMode::kRead ? AlignedCopy(given.bytes) : Aligned(given);
}

void Prefetch(Bytes bytes) {
  os::ExpectUse(bytes);
  const size_t page = os::PageSize();
  const volatile std::byte* const start = bytes.data();
  for (size_t at = 0; at < bytes.size(); at += page)
    [[maybe_unused]] const std::byte touched = start[at];
}

absl::StatusOr<SharedBytes> Lock(const SharedBytes& shared) {
  const Bytes bytes = shared.bytes;
  PTERON_RETURN_IF_ERROR(os::Lock(bytes));
  return SharedBytes{bytes, std::shared_ptr<const void>(
                                bytes.data(), [shared](const void*) { os::Unlock(shared.bytes); })};
}

absl::StatusOr<SharedBytes> Load(const Source& source, LoadMode mode) {
  absl::StatusOr<SharedBytes> bytes;
  if (source.kind == Source::Kind::kPath) bytes = FromPath(source, mode);
  if (source.kind == Source::Kind::kMemory) bytes = FromMemory(source, mode);
  if (source.kind == Source::Kind::kDescriptor) {
    bytes = FromDescriptor(source.descriptor, source, mode);
  }
  if (bytes.ok() && mode == LoadMode::kPrefetch) Prefetch(bytes->bytes);
  return bytes.ok() && mode == LoadMode::kLock ? Lock(*bytes) : bytes;
}

}  // namespace

Source Source::Descriptor(int descriptor, uint64_t offset, std::optional<uint64_t> length) {
  Source source(Text("descriptor ", descriptor));
  source.kind = Kind::kDescriptor;
  source.descriptor = descriptor;
  source.offset = offset;
  source.length = length;
  return source;
}

Source Source::Memory(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  Source source("memory");
  source.kind = Kind::kMemory;
  source.bytes = bytes;
  source.owner = std::move(owner);
  return source;
}

SharedBytes SharedBytes::Own(std::string contents) {
  auto owner = std::make_shared<const std::string>(std::move(contents));
  return {AsBytes(*owner), owner};
}

absl::StatusOr<SharedBytes> AlignedCopy(Bytes bytes) {
  return Fill(bytes.size(), [&](std::byte* out) {
    std::copy(bytes.begin(), bytes.end(), out);
    return absl::OkStatus();
  });
}

absl::StatusOr<SharedBytes> Aligned(const SharedBytes& shared) {
  if (IsAligned(shared.bytes.data(), kStartAlignment)) return shared;
  return AlignedCopy(shared.bytes);
}

absl::StatusOr<SharedBytes> MapFile(const Source& source, LoadMode mode) {
  absl::StatusOr<SharedBytes> bytes = Load(source, mode);
  if (!bytes.ok()) return At(Printable(source.path), bytes.status());
  return bytes;
}

}  // namespace pteron
