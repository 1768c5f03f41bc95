// Pages of memory, and files that are mapped to them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/bytes.h"

namespace pteron::os {

// No block may be larger, or the distance between two of its bytes would overflow.
inline constexpr uint64_t kLargestBlock = std::numeric_limits<ptrdiff_t>::max();

size_t PageSize();

// Page-aligned zeros. Null, with errno set, on failure.
std::byte* MapZeros(size_t size);
void UnmapZeros(std::byte* address, size_t size);
// Puts a larger block in the place of one from MapZeros, without copying. Null if it cannot.
std::byte* RemapZeros(std::byte* address, size_t old_size, size_t size);
// Gives back whole pages, which then read as zeros. If it cannot, they stay as they are.
bool Discard(std::byte* address, size_t size);

// Hints, which a system may lack. With huge pages, the first touch is far cheaper.
void PreferHugePages(void* address, size_t size);
void AvoidHugePages(void* address, size_t size);
void ExpectUse(Bytes bytes);

// Keeps the pages resident.
absl::Status Lock(Bytes bytes);
void Unlock(Bytes bytes);

// A range that lies within the file, read-only. Null if the system cannot map this file.
absl::StatusOr<std::shared_ptr<const std::byte>> MapToRead(int descriptor, uint64_t offset,
                                                           size_t size);
// Zeros in a nameless temporary file, whose room on the disk is already taken. Null on failure.
std::shared_ptr<std::byte[]> MapTemporaryFile(size_t size);

// The resident memory of this process that belongs to no file, where the system reports it.
std::optional<int64_t> AnonymousBytes();

}  // namespace pteron::os
