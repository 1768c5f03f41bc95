#include "converter/core/state_names.h"

#include "converter/core/error.h"
#include "converter/core/hash_tables.h"

namespace pteron::converter {
namespace {

constexpr size_t kNamesShown = 6;

std::vector<std::string_view> SplitAtStars(std::string_view pattern) {
  std::vector<std::string_view> parts;
  for (size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    parts.push_back(pattern.substr(0, star));
  }
  parts.push_back(pattern);
  return parts;
}

struct Patterns {
  std::string flag;  // for messages
  std::vector<std::string_view> from;
  std::vector<std::string_view> to;
};

Patterns Split(const StatePattern& given) {
  Patterns patterns{"--state " + Quoted(Text(given.first, "=", given.second)),
                    SplitAtStars(given.first), SplitAtStars(given.second)};
  PTERON_EXPECT(patterns.from.size() == patterns.to.size(), patterns.flag,
                ": its sides differ in the number of *");
  return patterns;
}

// `to`, with each star replaced by what that of `from` stands for in `name`, if that matches. Every
// star but the last stands for as little as it can.
std::optional<std::string> Translate(std::string_view name, std::span<const std::string_view> from,
                                     std::span<const std::string_view> to) {
  if (from.size() == 1) return name == from[0] ? std::optional(std::string(to[0])) : std::nullopt;
  if (!name.starts_with(from[0])) return std::nullopt;
  name.remove_prefix(from[0].size());
  if (!name.ends_with(from.back())) return std::nullopt;
  name.remove_suffix(from.back().size());
  std::string result(to[0]);
  for (size_t i = 1; i + 1 < from.size(); ++i) {
    const size_t at = name.find(from[i]);
    if (at == std::string_view::npos) return std::nullopt;
    result += Text(name.substr(0, at), to[i]);
    name.remove_prefix(at + from[i].size());
  }
  return Text(result, name, to.back());
}

std::string SomeNames(std::span<const std::string_view> values) {
  std::vector<std::string> names;
  for (const std::string_view value : values.first(std::min(values.size(), kNamesShown)))
    names.push_back(Quoted(value));
  if (values.size() > kNamesShown) names.push_back(Text(values.size() - kNamesShown, " more"));
  return names.empty() ? "none" : Join(names);
}

}  // namespace

std::optional<std::string> InputFor(std::string_view output, const StatePattern& pattern) {
  const Patterns parts = Split(pattern);
  return Translate(output, parts.from, parts.to);
}

std::map<size_t, size_t> JoinByName(std::span<const std::string_view> outputs,
                                    std::span<const std::string_view> inputs,
                                    const ConvertOptions& options,
                                    std::vector<std::string>& warnings) {
  HashMap<std::string_view, size_t> positions;
  for (size_t i = 0; i < inputs.size(); ++i) positions[inputs[i]] = i;
  std::map<size_t, size_t> joined;
  HashSet<std::string_view> paired;
  std::vector<std::pair<std::string, std::vector<std::string_view>>> left_over;  // by each flag
  for (const auto& patterns : options.states) {
    const auto [flag, from, to] = Split(patterns);
    std::vector<std::string_view> unpaired;
    bool joins = false;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::optional<std::string> name = Translate(outputs[i], from, to);
      if (!name) continue;
      const auto input = positions.find(*name);
      if (input == positions.end()) {
        unpaired.push_back(outputs[i]);
        continue;
      }
      PTERON_EXPECT(!options.constants.contains(*name), "input ", Quoted(*name),
                    " cannot be both a constant and state");
      const size_t first = joined.try_emplace(input->second, i).first->second;
      PTERON_EXPECT(first == i, "input ", Quoted(*name), " is to take both ",
                    Quoted(outputs[first]), " and ", Quoted(outputs[i]));
      paired.insert(outputs[i]);
      joins = true;
    }
    PTERON_EXPECT(joins, flag, " joins no output to an input; the outputs are ", SomeNames(outputs),
                  ", and the inputs are ", SomeNames(inputs));
    left_over.emplace_back(flag, std::move(unpaired));
  }
  for (auto& [flag, unpaired] : left_over) {
    std::erase_if(unpaired, [&](std::string_view each) { return paired.contains(each); });
    if (!unpaired.empty())
      warnings.push_back(Text(flag, ": no input matches the outputs ", SomeNames(unpaired)));
  }
  return joined;
}

}  // namespace pteron::converter
