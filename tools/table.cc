#include "tools/table.h"

#include <algorithm>
#include <cstdio>

#include "base/text.h"

namespace pteron::tools {
namespace {

// One very long name must not push every other row off the screen.
constexpr size_t kWidestColumn = 56;

size_t CharacterCount(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string Table::Render(int indent) const {
  std::vector<size_t> widths(alignments_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t width = CharacterCount(Printable(row[i]));
      if (width <= kWidestColumn) widths[i] = std::max(widths[i], width);
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line(indent, ' ');
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      const std::string padding(widths[i] - std::min(widths[i], CharacterCount(cell)), ' ');
      line += alignments_[i] == 'r' ? Text(padding, cell, "  ") : Text(cell, padding, "  ");
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + "\n";
  }
  return text;
}

std::string Fixed(double number, int decimals) {
  std::string text(std::snprintf(nullptr, 0, "%.*f", decimals, number), '\0');
  std::snprintf(text.data(), text.size() + 1, "%.*f", decimals, number);
  return text;
}

std::string Percent(double part, double whole) {
  return Fixed(whole > 0 ? 100 * part / whole : 0, 1) + "%";
}

}  // namespace pteron::tools
