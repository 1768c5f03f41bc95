#pragma once

#include <string_view>

namespace pteron {

// The library's version, as "major.minor.patch".
std::string_view Version();

}  // namespace pteron
