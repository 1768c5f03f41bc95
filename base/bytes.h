// Byte ranges and the little-endian numbers in them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace pteron {

static_assert(std::endian::native == std::endian::little, "weights are used as they lie in files");

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

inline Bytes AsBytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Whether [offset, offset + size) lies within `total` bytes. Cannot overflow.
inline bool RangeFits(uint64_t offset, uint64_t size, uint64_t total) {
  return offset <= total && size <= total - offset;
}

inline bool Overlap(Bytes a, Bytes b) {
  const auto start = [](Bytes bytes) { return reinterpret_cast<uintptr_t>(bytes.data()); };
  return std::max(start(a), start(b)) < std::min(start(a) + a.size(), start(b) + b.size());
}

inline bool HasTag(Bytes bytes, uint64_t offset, std::string_view tag) {
  return RangeFits(offset, tag.size(), bytes.size()) &&
         AsText(bytes.subspan(offset, tag.size())) == tag;
}

// The caller has checked the range.
template <typename T>
T ReadNumber(Bytes bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

template <typename T>
void WriteNumber(void* bytes, size_t offset, T value) {
  std::memcpy(static_cast<char*>(bytes) + offset, &value, sizeof(T));
}

inline bool IsAligned(const void* pointer, size_t alignment) {
  return reinterpret_cast<uintptr_t>(pointer) % alignment == 0;
}

}  // namespace pteron
