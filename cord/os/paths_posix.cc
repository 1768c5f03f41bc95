#include "cord/os/paths.h"

namespace pteron::os {

namespace fs = std::filesystem;

fs::path PathOf(std::string_view text) { return text; }
std::string TextOf(const fs::path& path) { return path.native(); }

bool Exists(std::string_view path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

bool IsFolder(std::string_view path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

bool IsLink(std::string_view path) {
  std::error_code absent;
  return fs::is_symlink(path, absent);
}

fs::path Resolved(const fs::path& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(path, error), error);
}

bool IsReservedName(std::string_view /*name*/) { return false; }

}  // namespace pteron::os
