// For Linux, Android and Apple's systems.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/os/memory.h"
#include "base/os/system_file.h"
#include "base/pages.h"
#include "base/status.h"

namespace pteron::os {
namespace {

constexpr int kReadAndWrite = PROT_READ | PROT_WRITE;

std::byte* BytesOrNull(void* address) {
  return address == MAP_FAILED ? nullptr : static_cast<std::byte*>(address);
}

bool TakeRoom(int file, off_t size) {
#ifdef __APPLE__
  fstore_t room{.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = size};
  return fcntl(file, F_PREALLOCATE, &room) == 0 && ftruncate(file, size) == 0;
#else
  return posix_fallocate(file, 0, size) == 0;
#endif
}

}  // namespace

size_t PageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

std::byte* MapZeros(size_t size) {
  return BytesOrNull(mmap(nullptr, size, kReadAndWrite, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void UnmapZeros(std::byte* address, size_t size) { munmap(address, size); }

#ifdef __linux__

std::byte* RemapZeros(std::byte* address, size_t old_size, size_t size) {
  return BytesOrNull(mremap(address, old_size, size, MREMAP_MAYMOVE));
}

bool Discard(std::byte* address, size_t size) { return madvise(address, size, MADV_DONTNEED) == 0; }

void PreferHugePages(void* address, size_t size) {
  if (size >= kHugePageSize) madvise(address, size, MADV_HUGEPAGE);
}

void AvoidHugePages(void* address, size_t size) { madvise(address, size, MADV_NOHUGEPAGE); }

#else

std::byte* RemapZeros(std::byte* /*address*/, size_t /*old_size*/, size_t /*size*/) {
  return nullptr;
}

// Here, a page that madvise has given back need not read as zeros.
bool Discard(std::byte* address, size_t size) {
  return mmap(address, size, kReadAndWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
         MAP_FAILED;
}

void PreferHugePages(void* /*address*/, size_t /*size*/) {}
void AvoidHugePages(void* /*address*/, size_t /*size*/) {}

#endif

void ExpectUse(Bytes bytes) {
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % PageSize();
  madvise(const_cast<std::byte*>(bytes.data()) - lead, lead + bytes.size(), MADV_WILLNEED);
}

absl::Status Lock(Bytes bytes) {
  if (mlock(bytes.data(), bytes.size()) == 0) return absl::OkStatus();
  const int error = errno;
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return SystemError(
      error, Text("cannot lock ", HumanBytes(bytes.size()), " with RLIMIT_MEMLOCK (ulimit -l) at ",
                  limit.rlim_cur == RLIM_INFINITY ? "unlimited" : HumanBytes(limit.rlim_cur)));
}

void Unlock(Bytes bytes) { munlock(bytes.data(), bytes.size()); }

absl::StatusOr<std::shared_ptr<const std::byte>> MapToRead(int descriptor, uint64_t offset,
                                                           size_t size) {
  const size_t lead = offset % PageSize();
  const size_t length = lead + size;
  const auto map = [&](int sharing) {
    return BytesOrNull(
        mmap(nullptr, length, PROT_READ, sharing, descriptor, static_cast<off_t>(offset - lead)));
  };
  const auto is_unsupported = [](const std::byte* result) {
    return result == nullptr &&
           (errno == ENODEV || errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP);
  };
  std::byte* address = map(MAP_SHARED);
  // FUSE with direct I/O maps only privately, which still shares pages that are never written.
  if (is_unsupported(address)) address = map(MAP_PRIVATE);
  if (is_unsupported(address)) return nullptr;
  if (address == nullptr) {
    const int error = errno;
    return SystemError(error, Text("cannot map ", HumanBytes(size)));
  }
  PreferHugePages(address, length);
  return std::shared_ptr<const std::byte>(address + lead,
                                          [=](const std::byte*) { munmap(address, length); });
}

std::shared_ptr<std::byte[]> MapTemporaryFile(size_t size) {
  // Passing this limit raises a signal.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) return nullptr;
  const char* const folder = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  std::string path = folder != nullptr && *folder != 0 ? folder : "/var/tmp";
  path += "/pteron-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  if (file < 0) return nullptr;
  unlink(path.c_str());
  std::byte* const address =
      TakeRoom(file, static_cast<off_t>(size))
          ? BytesOrNull(mmap(nullptr, size, kReadAndWrite, MAP_SHARED, file, 0))
          : nullptr;
  close(file);
  if (address == nullptr) return nullptr;
  return {address, [size](std::byte* start) { munmap(start, size); }};
}

std::optional<int64_t> AnonymousBytes() {
  // Unlike the counters in `status`, this file is exact.
  const std::string summary = ReadSystemFile("/proc/self/smaps_rollup");
  constexpr std::string_view kField = "\nAnonymous:";
  const size_t field = summary.find(kField);
  if (field == std::string::npos) return std::nullopt;
  return std::strtoll(summary.c_str() + field + kField.size(), nullptr, 10) * 1024;
}

}  // namespace pteron::os
