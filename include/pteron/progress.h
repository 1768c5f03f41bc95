#pragma once

#include <cstdint>
#include <functional>

namespace pteron {

// Called on the working thread as bytes are written or read. It may be empty.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

}  // namespace pteron
