#pragma once

#include <array>
#include <cstdio>
#include <string>

namespace pteron::os {

// The start of a small file such as those in Linux's /proc; empty if there is none.
inline std::string ReadSystemFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 4096> buffer;
  const size_t size = std::fread(buffer.data(), 1, buffer.size(), file);
  std::fclose(file);
  return {buffer.data(), size};
}

}  // namespace pteron::os
