#include "base/pages.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/arithmetic.h"
#include "base/os/memory.h"
#include "base/status.h"

// The address sanitizer watches only the heap unless it is told where a mapping's use ends.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace pteron {
namespace {

absl::StatusOr<std::byte*> MapZeros(int64_t size) {
  PTERON_RETURN_IF_ERROR(CheckAddressable(size));
  if (std::byte* const address = os::MapZeros(size)) return address;
  const int error = errno;
  return SystemError(error, Text("cannot allocate ", HumanBytes(size)));
}

int64_t WholePages(int64_t size) { return RoundUp(size, static_cast<int64_t>(os::PageSize())); }

}  // namespace

absl::Status CheckAddressable(uint64_t size) {
  if (size <= os::kLargestBlock) return absl::OkStatus();
  return absl::ResourceExhaustedError(Text(HumanBytes(size), " is too large for a ",
                                           8 * sizeof(void*), "-bit process, whose limit is ",
                                           HumanBytes(os::kLargestBlock)));
}

Pages::~Pages() {
  if (data_ == nullptr) return;
  ASAN_UNPOISON_MEMORY_REGION(data_, size_);
  os::UnmapZeros(data_, size_);
}

int64_t Pages::SizeAfterReserve(int64_t size, int64_t keep) const {
  if (data_ != nullptr && size <= size_) return size_;
  // A buffer that is being appended to doubles, so that the copying stays linear.
  return RoundUp(std::max({size, 2 * keep, int64_t{1}}), 4096);
}

absl::Status Pages::Reserve(int64_t wanted, int64_t keep) {
  const int64_t size = SizeAfterReserve(wanted, keep);
  ASAN_UNPOISON_MEMORY_REGION(data_, std::min(wanted, size_));
  if (size == size_) {
    wanted_ = std::max(wanted_, wanted);
    return absl::OkStatus();
  }
  PTERON_ASSIGN_OR_RETURN(std::byte* const address, MapZeros(size));
  os::PreferHugePages(address, size);
  ASAN_POISON_MEMORY_REGION(address + wanted, size - wanted);
  Pages grown;
  grown.data_ = address;
  grown.size_ = size;
  grown.wanted_ = wanted;
  if (keep > 0) std::memcpy(grown.data_, data_, keep);
  *this = std::move(grown);
  return absl::OkStatus();
}

absl::Status Pages::ReserveSparse(int64_t wanted, int64_t ample) {
  if (data_ == nullptr || wanted > size_) {
    const int64_t size = WholePages(std::max<int64_t>(ample, 1));
    PTERON_RETURN_IF_ERROR(CheckAddressable(size));
    std::byte* address = data_ != nullptr ? os::RemapZeros(data_, size_, size) : nullptr;
    if (address == nullptr) {
      PTERON_ASSIGN_OR_RETURN(address, MapZeros(size));
      std::copy_n(data_, wanted_, address);
      if (data_ != nullptr) os::UnmapZeros(data_, size_);
    }
    os::AvoidHugePages(address, size);
    data_ = address;
    size_ = size;
  }
  wanted_ = std::max(wanted_, wanted);
  return absl::OkStatus();
}

void Pages::ClearFrom(int64_t offset) {
  if (offset >= wanted_) return;
  int64_t end = wanted_;
  const int64_t whole = WholePages(offset);
  if (whole < end && os::Discard(data_ + whole, end - whole)) end = whole;
  std::memset(data_ + offset, 0, end - offset);
}

}  // namespace pteron
