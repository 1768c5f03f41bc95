#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/status.h"

namespace pteron {

inline constexpr int64_t kHugePageSize = int64_t{2} << 20;

// Page-aligned anonymous memory, which reads as zeros and costs nothing until it is touched.
class Pages {
 public:
  Pages() = default;
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(wanted_, other.wanted_);
    return *this;
  }
  ~Pages();

  // Makes room for `wanted` bytes, of which the first `keep` stay as they are. Never shrinks.
  absl::Status Reserve(int64_t wanted, int64_t keep = 0);
  int64_t SizeAfterReserve(int64_t size, int64_t keep) const;

  // For memory that is to cost only what is used of it: there are no huge pages, and all bytes stay
  // as they are. If it has to grow for `wanted`, it grows to `ample`.
  absl::Status ReserveSparse(int64_t wanted, int64_t ample);
  // Makes the bytes from `offset` on zeros again, and gives their pages back where it can.
  void ClearFrom(int64_t offset);

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  // The most that was asked for, without the rest of the last page.
  std::span<std::byte> span() const { return {data_, static_cast<size_t>(wanted_)}; }

 private:
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
  int64_t wanted_ = 0;
};

// Fails for a size that no block of this process's memory can have.
absl::Status CheckAddressable(uint64_t size);

}  // namespace pteron
