#include "converter/core/obstacles.h"

#include <algorithm>

#include "absl/strings/cord.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace pteron::converter {
namespace {

// Further causes are dropped, which also bounds the search among them.
constexpr size_t kMostEntries = 50;
// The payload of a status that is a list: its items, with a NUL between each two.
constexpr char kItems[] = "pteron/obstacles";

}  // namespace

void Obstacles::Add(std::string_view place, const absl::Status& status) {
  if (status.ok()) return;
  if (const auto list = status.GetPayload(kItems)) {
    const std::vector<std::string> items = absl::StrSplit(std::string(*list), '\0');
    for (const std::string& item : items)
      Add("", MakeError(status.code(), {place, place.empty() ? "" : ": ", item}));
    return;
  }
  const auto same = std::ranges::find(entries_, status, &Entry::cause);
  if (same != entries_.end()) {
    same->others += same->place != place ? 1 : 0;
  } else if (entries_.size() < kMostEntries) {
    entries_.push_back({std::string(place), status});
  }
}

bool Obstacles::Try(std::string_view place, absl::FunctionRef<void()> step) {
  const absl::Status status = Catch(step);
  Add(place, status);
  return status.ok();
}

absl::Status Obstacles::status() const {
  if (entries_.empty()) return absl::OkStatus();
  std::vector<std::string> items;
  std::string text = Text(size() == kMostEntries ? "the first " : "", size(), " obstacles:");
  for (const auto& [place, cause, others] : entries_) {
    const std::string more = others > 0 ? Text(" and ", others, " more") : "";
    items.push_back(Text(place, more, place.empty() ? "" : ": ", MessageOf(cause)));
    text += "\n  - " + absl::StrReplaceAll(items.back(), {{"\n", "\n    "}});
  }
  absl::Status all = MakeError(entries_[0].cause.code(), {size() == 1 ? items[0] : text});
  if (size() > 1) all.SetPayload(kItems, absl::Cord(Join(items, std::string_view("\0", 1))));
  return all;
}

}  // namespace pteron::converter
