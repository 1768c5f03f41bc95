// What the operating system says about this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pteron {

// The start of a small file such as those in /proc; empty if there is none.
std::string ReadSystemFile(const std::string& path);

// Resident anonymous memory, where the system reports it.
std::optional<int64_t> AnonymousBytes();

}  // namespace pteron
