#include "converter/import/pt2/missing_operators.h"

#include "base/status.h"

namespace pteron::converter::pt2 {
namespace {

constexpr size_t kMostShown = 500;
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

void MissingOperators::Add(const Statement& statement) {
  calls_.try_emplace(statement.target, Calls{&statement}).first->second.all.insert(&statement);
}

absl::Status MissingOperators::status() const {
  if (empty()) return absl::OkStatus();
  std::string list;
  size_t shown = 0;
  for (const auto& [target, calls] : calls_) {
    if (shown++ == kMostShown) break;
    list += Text("\n  ", TargetOf(*calls.first), ": ", Counted(calls.all.size(), "node"),
                 SourceOf(*calls.first));
  }
  return Unsupported("the model has ", Counted(calls_.size(), "unsupported operator"), ":", list);
}

}  // namespace pteron::converter::pt2
