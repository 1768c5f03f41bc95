// Text in columns.
#pragma once

#include <string>
#include <vector>

namespace pteron::tools {

class Table {
 public:
  // One letter for each column: 'l' or 'r', the side that it is aligned to.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  void Add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  // Cells are made printable, so they may hold names from a file.
  std::string Render(int indent = 2) const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

// With exactly that many digits after the point.
std::string Fixed(double number, int decimals);
// "12.5%". Of nothing, it is "0.0%".
std::string Percent(double part, double whole);

}  // namespace pteron::tools
