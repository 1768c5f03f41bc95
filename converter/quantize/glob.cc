#include "converter/quantize/glob.h"

namespace pteron::converter {
namespace {

// The length of the item that starts `pattern`, if it takes the character; otherwise 0.
size_t MatchItem(std::string_view pattern, char c) {
  if (pattern[0] == '?') return 1;
  if (pattern[0] == '\\') return pattern.size() > 1 && pattern[1] == c ? 2 : 0;
  const bool negated = pattern.starts_with("[!") || pattern.starts_with("[^");
  const size_t first = negated ? 2 : 1;
  // A set's first member may be the bracket itself.
  const size_t end = pattern[0] == '[' ? pattern.find(']', first + 1) : std::string_view::npos;
  if (end == std::string_view::npos) return pattern[0] == c ? 1 : 0;
  const auto code = [](char each) { return static_cast<unsigned char>(each); };
  bool found = false;
  for (size_t at = first; at < end; ++at) {
    const char low = pattern[at];
    if (at + 2 < end && pattern[at + 1] == '-') at += 2;
    found |= code(low) <= code(c) && code(c) <= code(pattern[at]);
  }
  return found != negated ? end + 1 : 0;
}

}  // namespace

bool MatchesGlob(std::string_view pattern, std::string_view name) {
  // After a mismatch, only the latest star has to take more.
  bool has_star = false;
  std::string_view after_star;
  std::string_view name_after_star;
  while (!pattern.empty() || !name.empty()) {
    if (pattern.starts_with('*')) {
      has_star = true;
      pattern = after_star = pattern.substr(1);
      name_after_star = name;
    } else if (const size_t length =
                   pattern.empty() || name.empty() ? 0 : MatchItem(pattern, name[0])) {
      pattern.remove_prefix(length);
      name.remove_prefix(1);
    } else if (has_star && !name_after_star.empty()) {
      pattern = after_star;
      name = name_after_star = name_after_star.substr(1);
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace pteron::converter
