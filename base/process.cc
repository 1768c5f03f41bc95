#include "base/process.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace pteron {

std::string ReadSystemFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 4096> buffer;
  const size_t size = std::fread(buffer.data(), 1, buffer.size(), file);
  std::fclose(file);
  return {buffer.data(), size};
}

std::optional<int64_t> AnonymousBytes() {
  // Unlike the counters in `status`, this file is exact.
  const std::string summary = ReadSystemFile("/proc/self/smaps_rollup");
  constexpr std::string_view kField = "\nAnonymous:";
  const size_t field = summary.find(kField);
  if (field == std::string::npos) return std::nullopt;
  return std::strtoll(summary.c_str() + field + kField.size(), nullptr, 10) * 1024;
}

}  // namespace pteron
