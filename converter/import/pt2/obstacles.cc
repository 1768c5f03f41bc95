#include "converter/import/pt2/obstacles.h"

#include "converter/core/error.h"

namespace pteron::converter::pt2 {
namespace {

constexpr size_t kMostShown = 100;
constexpr size_t kLongestTarget = 100;

std::string TargetOf(const Statement& statement) {
  return Printable(statement.target.substr(0, kLongestTarget));
}

std::string SourceOf(const Statement& statement) {
  return statement.source.empty() ? "" : ", from " + Printable(statement.source);
}

}  // namespace

std::string PlaceOf(const Statement& statement) {
  return Text("node ", Quoted(statement.name), " (", TargetOf(statement), SourceOf(statement), ")");
}

void Obstacles::Add(const Statement& statement, std::string_view reason) {
  kinds_.try_emplace({statement.target, std::string(reason)}, Kind{&statement})
      .first->second.all.insert(&statement);
}

void Obstacles::RefuseIfAny() const {
  if (empty()) return;
  std::vector<std::string> lines;
  for (const auto& [key, kind] : kinds_) {
    if (lines.size() == kMostShown) {
      lines.push_back(Text("and ", kinds_.size() - kMostShown, " more"));
      break;
    }
    lines.push_back(Text(TargetOf(*kind.first), " (", Counted(kind.all.size(), "node"), ")",
                         key.second.empty() ? "" : ": ", key.second, "; node ",
                         Quoted(kind.first->name), SourceOf(*kind.first)));
  }
  Refuse("it uses what Pteron does not support:\n  ", Join(lines, "\n  "));
}

}  // namespace pteron::converter::pt2
