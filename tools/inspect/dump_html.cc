#include "tools/inspect/dump.h"
#include "tools/page.h"

namespace pteron::tools {

std::string DumpHtml(const Subject& subject) {
  constexpr std::string_view kSlot = "REPORT_AS_JSON";
  std::string page = kPage;
  return page.replace(page.find(kSlot), kSlot.size(),
                      DumpJson(subject, {.instructions = true, .memory_plans = true}));
}

}  // namespace pteron::tools
