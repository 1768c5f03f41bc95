#include "tools/cli/inspect_reports.h"

#include "tools/json_writer.h"

namespace pteron::cli {

using tools::Difference;
using tools::Verdict;

std::string AsJson(const Verdict& verdict) {
  const auto list = [](const std::set<std::string>& names) {
    return std::vector(names.begin(), names.end());
  };
  tools::JsonWriter json;
  json.Object([&] {
    json.Key("ok").Value(verdict.ok());
    json.Key("problems").Value(verdict.problems);
    json.Key("missing_operators").Value(list(verdict.missing_operators));
    json.Key("missing_backends").Value(list(verdict.missing_backends));
    json.Key("obstacles").Value(verdict.obstacles);
    json.Key("notes").Value(verdict.notes);
  });
  return json.text();
}

std::string AsJson(const std::vector<Difference>& differences) {
  tools::JsonWriter json;
  json.Object([&] {
    json.Key("equal").Value(differences.empty());
    json.Key("differences").Objects(differences, [&](const Difference& each) {
      json.Key("kind").Value(each.kind);
      json.Key("name").Value(each.name);
      json.Key("first").Value(each.first);
      json.Key("second").Value(each.second);
      json.Key("detail").Value(each.detail);
      json.Key("largest_difference").Value(each.largest);
    });
  });
  return json.text();
}

}  // namespace pteron::cli
