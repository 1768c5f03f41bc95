#include "base/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/arithmetic.h"
#include "base/status.h"

namespace pteron {

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, size_);
}

int64_t Pages::SizeAfterReserve(int64_t size, int64_t keep) const {
  if (data_ != nullptr && size <= size_) return size_;
  // A buffer that is being appended to doubles, so that the copying stays linear.
  return RoundUp(std::max({size, 2 * keep, int64_t{1}}), 4096);
}

absl::Status Pages::Reserve(int64_t size, int64_t keep) {
  size = SizeAfterReserve(size, keep);
  if (size == size_) return absl::OkStatus();
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    const int error = errno;
    return SystemError(error, Text("cannot allocate ", HumanBytes(size)));
  }
  PreferHugePages(address, size);
  Pages grown;
  grown.data_ = static_cast<std::byte*>(address);
  grown.size_ = size;
  if (keep > 0) std::memcpy(grown.data_, data_, keep);
  *this = std::move(grown);
  return absl::OkStatus();
}

void PreferHugePages([[maybe_unused]] void* address, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  if (size >= kHugePageSize) madvise(address, size, MADV_HUGEPAGE);
#endif
}

}  // namespace pteron
