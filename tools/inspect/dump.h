// The three forms of a dump. None reads a weight, and in each the names from the file stay text.
#pragma once

#include "tools/inspect/profile.h"
#include "tools/inspect/subject.h"

namespace pteron::tools {

std::string DumpText(const Subject& subject, bool with_instructions);

struct JsonExtras {
  bool instructions = false;
  bool memory_plans = false;
  std::span<const Dataflow> graphs;  // of each method, if any
};
std::string DumpJson(const Subject& subject, JsonExtras extras);

// One page that needs no other file. Fails only for a profile that is not of this program.
absl::StatusOr<std::string> DumpHtml(const Subject& subject, const Profile* profile = nullptr);

}  // namespace pteron::tools
