// Room for bytes that must exist all at once, but need not stay in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace pteron {

// `size` zeros, aligned for any dtype. From 1 MiB on they lie in a nameless file in TMPDIR, or else
// in /var/tmp (on Windows, in TMP), so that the system can page them out. Without room there they
// are on the heap.
std::shared_ptr<std::byte[]> AllocateSpillable(int64_t size);

}  // namespace pteron
