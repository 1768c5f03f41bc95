#pragma once

#include <string_view>

namespace pteron::converter {

// As a shell matches names: * and ?, sets such as [a-c] and [!0-9], and \ before a character that
// is meant as it is. Unlike there, * also takes slashes and dots. Windows has no fnmatch.
bool MatchesGlob(std::string_view pattern, std::string_view name);

}  // namespace pteron::converter
