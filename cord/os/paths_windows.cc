// MinGW's std::filesystem knows neither links nor long paths, so these ask the system.
#include "base/os/win32.h"
#include "cord/os/paths.h"

namespace pteron::os {
namespace {

namespace fs = std::filesystem;

bool HasAttribute(std::string_view path, DWORD attribute) {
  const DWORD attributes = GetFileAttributesW(SystemPath(path).c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & attribute) != 0;
}

}  // namespace

fs::path PathOf(std::string_view text) { return Wide(text); }
std::string TextOf(const fs::path& path) { return Narrow(path.native()); }

bool Exists(std::string_view path) { return OpenHandle(path, 0) != nullptr; }
bool IsFolder(std::string_view path) { return HasAttribute(path, FILE_ATTRIBUTE_DIRECTORY); }

bool IsLink(std::string_view path) {
  // Files that are deduplicated, or kept in a cloud, are reparse points too.
  WIN32_FIND_DATAW found{};
  if (!HasAttribute(path, FILE_ATTRIBUTE_REPARSE_POINT)) return false;
  FindClose(FindFirstFileW(SystemPath(path).c_str(), &found));
  return IsReparseTagNameSurrogate(found.dwReserved0) != 0;
}

fs::path Resolved(const fs::path& path) {
  std::error_code error;
  const fs::path full = fs::absolute(path, error).lexically_normal();
  const Handle file = OpenHandle(TextOf(full), 0);
  if (file == nullptr)
    return full.has_relative_path() ? Resolved(full.parent_path()) / full.filename() : full;
  std::wstring name(GetFinalPathNameByHandleW(file.get(), nullptr, 0, 0), 0);
  name.resize(
      GetFinalPathNameByHandleW(file.get(), name.data(), static_cast<DWORD>(name.size()), 0));
  // Some drivers cannot say.
  if (name.empty()) return full;
  return name.starts_with(LR"(\\?\UNC\)") ? LR"(\)" + name.substr(7) : name.substr(4);
}

bool IsReservedName(std::string_view name) {
  if (name.ends_with('.')) return true;
  std::string stem(name.substr(0, name.find('.')));
  for (char& c : stem) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (stem.size() == 4 && stem[3] >= '0' && stem[3] <= '9')
    return stem.starts_with("com") || stem.starts_with("lpt");
  return stem == "con" || stem == "prn" || stem == "aux" || stem == "nul";
}

}  // namespace pteron::os
