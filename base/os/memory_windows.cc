#include <cerrno>

#include "base/os/memory.h"
#include "base/os/win32.h"
#include "base/status.h"

namespace pteron::os {
namespace {

SYSTEM_INFO SystemInfo() {
  SYSTEM_INFO info{};
  GetSystemInfo(&info);
  return info;
}

// A writable file grows to the end of the view. Null, with errno set, on failure.
std::byte* MapView(HANDLE file, bool writable, uint64_t offset, size_t size) {
  const OVERLAPPED end = PositionOf(writable ? offset + size : 0);
  const Handle mapping(CreateFileMappingW(file, nullptr, writable ? PAGE_READWRITE : PAGE_READONLY,
                                          end.OffsetHigh, end.Offset, nullptr));
  if (!Checked(mapping != nullptr)) return nullptr;
  const OVERLAPPED start = PositionOf(offset);
  void* const view = MapViewOfFile(mapping.get(), writable ? FILE_MAP_WRITE : FILE_MAP_READ,
                                   start.OffsetHigh, start.Offset, size);
  Checked(view != nullptr);
  return static_cast<std::byte*>(view);
}

}  // namespace

size_t PageSize() { return SystemInfo().dwPageSize; }

std::byte* MapZeros(size_t size) {
  void* const address = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (address == nullptr) errno = ENOMEM;
  return static_cast<std::byte*>(address);
}

void UnmapZeros(std::byte* address, size_t /*size*/) { VirtualFree(address, 0, MEM_RELEASE); }

std::byte* RemapZeros(std::byte* /*address*/, size_t /*old_size*/, size_t /*size*/) {
  return nullptr;
}

// Pages that were decommitted might not be granted again.
bool Discard(std::byte* /*address*/, size_t /*size*/) { return false; }

void PreferHugePages(void* /*address*/, size_t /*size*/) {}
void AvoidHugePages(void* /*address*/, size_t /*size*/) {}

void ExpectUse(Bytes bytes) {
  WIN32_MEMORY_RANGE_ENTRY range{const_cast<std::byte*>(bytes.data()), bytes.size()};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

absl::Status Lock(Bytes bytes) {
  if (Checked(VirtualLock(const_cast<std::byte*>(bytes.data()), bytes.size())))
    return absl::OkStatus();
  SIZE_T least = 0;
  SIZE_T most = 0;
  GetProcessWorkingSetSize(GetCurrentProcess(), &least, &most);
  return SystemError(ENOMEM, Text("cannot lock ", HumanBytes(bytes.size()),
                                  " with the least working set (SetProcessWorkingSetSize) at ",
                                  HumanBytes(least)));
}

void Unlock(Bytes bytes) { VirtualUnlock(const_cast<std::byte*>(bytes.data()), bytes.size()); }

absl::StatusOr<std::shared_ptr<const std::byte>> MapToRead(int descriptor, uint64_t offset,
                                                           size_t size) {
  const size_t lead = offset % SystemInfo().dwAllocationGranularity;
  const std::byte* const view = MapView(HandleOf(descriptor), false, offset - lead, lead + size);
  if (view == nullptr) {
    const int error = errno;
    return SystemError(error, Text("cannot map ", HumanBytes(size)));
  }
  return std::shared_ptr<const std::byte>(view + lead,
                                          [view](const std::byte*) { UnmapViewOfFile(view); });
}

std::shared_ptr<std::byte[]> MapTemporaryFile(size_t size) {
  wchar_t folder[MAX_PATH + 1];
  wchar_t name[MAX_PATH];
  if (GetTempPathW(MAX_PATH + 1, folder) == 0 || GetTempFileNameW(folder, L"pte", 0, name) == 0)
    return nullptr;
  const Handle file = OpenHandle(Narrow(name), GENERIC_READ | GENERIC_WRITE, CREATE_ALWAYS,
                                 FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE);
  if (file == nullptr) DeleteFileW(name);
  std::byte* const view = file != nullptr ? MapView(file.get(), true, 0, size) : nullptr;
  if (view == nullptr) return nullptr;
  return {view, [](std::byte* start) { UnmapViewOfFile(start); }};
}

std::optional<int64_t> AnonymousBytes() { return std::nullopt; }

}  // namespace pteron::os
