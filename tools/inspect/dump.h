// The three forms of a dump. None reads a weight, and in each the names from the file stay text.
#pragma once

#include "tools/inspect/subject.h"

namespace pteron::tools {

std::string DumpText(const Subject& subject, bool with_instructions);

struct JsonExtras {
  bool instructions = false;
  bool memory_plans = false;
};
std::string DumpJson(const Subject& subject, JsonExtras extras);

// One page that needs no other file.
std::string DumpHtml(const Subject& subject);

}  // namespace pteron::tools
