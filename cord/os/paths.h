// Our paths are UTF-8 strings. On Windows the standard library's own conversions are not, so a
// std::filesystem::path is made and read only through these.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace pteron::os {

std::filesystem::path PathOf(std::string_view text);
std::string TextOf(const std::filesystem::path& path);

inline std::string InFolder(std::string_view folder, std::string_view name) {
  return TextOf(PathOf(folder) / PathOf(name));
}

// These follow links, and are false on any error.
bool Exists(std::string_view path);
bool IsFolder(std::string_view path);

// Whether its last part is a symbolic link, or a junction on Windows.
bool IsLink(std::string_view path);
// Absolute, and without links in the part that exists. Empty on an error.
std::filesystem::path Resolved(const std::filesystem::path& path);

// Whether the system would take a file name for something else, as Windows does with "aux.npy".
bool IsReservedName(std::string_view name);

// Whether, as it is written, a path leads to a place within the folder that it starts from.
inline bool StaysInside(std::string_view relative) {
  const std::filesystem::path path = PathOf(relative).lexically_normal();
  return !path.empty() && !path.has_root_path() && *path.begin() != ".." &&
         relative.find('\0') == std::string_view::npos;
}

}  // namespace pteron::os
