#include "tools/inspect/profile.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "base/status.h"
#include "loader/metadata.h"

namespace pteron::tools {
namespace {

absl::StatusOr<Profile::Step> ParseStep(const nlohmann::json& entry) {
  Profile::Step step;
  for (const auto& [key, text] :
       {std::pair("operator", &step.op), {"node", &step.node}, {"result", &step.result}}) {
    const auto found = entry.find(key);
    PTERON_REQUIRE(found != entry.end() && found->is_string(), "'", key, "' must be a string");
    *text = found->get<std::string>();
  }
  const auto ms = entry.find("ms");
  PTERON_REQUIRE(ms != entry.end() && ms->is_number() && ms->get<double>() >= 0,
                 "'ms' must be a number, 0 or more");
  step.ms = ms->get<double>();
  return step;
}

// `type` is such as "float32[2, 3]". A negative size stands for any.
bool HasSizes(std::string_view type, std::span<const int64_t> sizes) {
  size_t at = type.find('[');
  for (const int64_t size : sizes) {
    at = type.find_first_of("0123456789", at);
    if (at == type.npos) return false;
    int64_t found = -1;
    at = std::from_chars(type.data() + at, type.data() + type.size(), found).ptr - type.data();
    if (size >= 0 && size != found) return false;
  }
  return true;
}

}  // namespace

// A profile has its steps in the order of the nodes, without those that did no work.
absl::Status AddTimes(const Profile& profile, Dataflow& flow) {
  std::map<std::string_view, std::vector<Dataflow::Node*>> waiting;  // by name, the next one last
  for (auto node = flow.nodes.rbegin(); node != flow.nodes.rend(); ++node) {
    if (node->kind == Dataflow::Kind::kOperator || node->kind == Dataflow::Kind::kGroup)
      waiting[node->name].push_back(&*node);
  }
  for (const Profile::Step& step : profile.steps) {
    // A delegate that is called again is not drawn again: "XNNAdd 2 of instruction 7".
    std::string_view name = step.node;
    if (const size_t of = name.rfind(" of "); of != name.npos && !waiting.contains(name))
      name.remove_prefix(of + 4);
    std::vector<Dataflow::Node*>& nodes = waiting[name];
    const auto fits = [&](const Dataflow::Node& node) {
      if (node.step_sizes) return node.op == step.op && HasSizes(step.result, *node.step_sizes);
      // An XNNPACK delegate runs as steps of Pteron's own.
      return node.op == step.op || node.op.starts_with("XNN") || node.op == xnnpack::kBackend;
    };
    while (!nodes.empty() && !fits(*nodes.back())) nodes.pop_back();
    PTERON_REQUIRE(!nodes.empty(), "it has no ", Quoted(step.op), " for the node ",
                   Quoted(step.node));
    Dataflow::Node& node = *nodes.back();
    node.ms = node.ms.value_or(0) + step.ms;
    if (node.step_sizes) nodes.pop_back();
  }
  return absl::OkStatus();
}

absl::StatusOr<Profile> ParseProfile(Bytes bytes, const std::string& name) {
  Profile profile{Printable(name)};
  const auto root = nlohmann::json::parse(AsText(bytes), nullptr, false);
  const auto steps = root.find("profile");
  PTERON_REQUIRE(steps != root.end() && steps->is_array(), profile.name,
                 root.is_discarded() ? ": it is not JSON" : ": it has no list 'profile'",
                 "; a profile is what 'pteron bench --profile --json' prints");
  if (const auto method = root.find("method"); method != root.end() && method->is_string())
    profile.method = method->get<std::string>();
  for (const nlohmann::json& entry : *steps) {
    absl::StatusOr<Profile::Step> step = ParseStep(entry);
    if (!step.ok()) return At(Text(profile.name, ": step ", profile.steps.size()), step.status());
    profile.steps.push_back(*std::move(step));
  }
  return profile;
}

absl::StatusOr<std::vector<Dataflow>> TimedDataflows(const Subject& subject,
                                                     const Profile* profile) {
  std::vector<Dataflow> flows;
  for (const InspectedMethod& method : subject.methods)
    flows.push_back(IsMetadata(*method.method) ? Dataflow() : DataflowOf(method, subject.notes));
  if (profile == nullptr) return flows;
  const std::string name = profile->method.value_or(
      subject.methods.size() == 1 ? subject.methods[0].method->name : "forward");
  const auto method = std::ranges::find_if(
      subject.methods, [&](const InspectedMethod& each) { return each.method->name == name; });
  PTERON_REQUIRE(method != subject.methods.end(), profile->name, ": it is a profile of method ",
                 Quoted(name), ", which ", subject.name, " does not have");
  PTERON_RETURN_IF_ERROR(At(
      Text(profile->name, ": it is not a profile of method ", Quoted(name), " of ", subject.name),
      AddTimes(*profile, flows[method - subject.methods.begin()])));
  return flows;
}

}  // namespace pteron::tools
