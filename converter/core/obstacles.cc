#include "converter/core/obstacles.h"

#include <algorithm>

namespace pteron::converter {
namespace {

// Further causes are dropped, which also bounds the search among them.
constexpr size_t kMostEntries = 50;

}  // namespace

void Obstacles::Add(std::string_view place, const absl::Status& status) {
  if (status.ok()) return;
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
  std::string text;
  for (const auto& [place, cause, others] : entries_) {
    if (size() > 1) text += "\n  - ";
    if (!place.empty()) text += Text(place, others > 0 ? Text(" and ", others, " more") : "", ": ");
    for (const char c : MessageOf(cause)) {
      text += c;
      if (c == '\n' && size() > 1) text += "    ";
    }
  }
  if (size() == 1) return MakeError(entries_[0].cause.code(), {text});
  return MakeError(entries_[0].cause.code(),
                   {size() == kMostEntries ? "the first " : "", size(), " obstacles:", text});
}

}  // namespace pteron::converter
