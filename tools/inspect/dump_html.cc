#include "base/status.h"
#include "tools/inspect/dump.h"
#include "tools/page.h"

namespace pteron::tools {

absl::StatusOr<std::string> DumpHtml(const Subject& subject, const Profile* profile) {
  constexpr std::string_view kSlot = "REPORT_AS_JSON";
  PTERON_ASSIGN_OR_RETURN(const std::vector<Dataflow> graphs, TimedDataflows(subject, profile));
  std::string page = kPage;
  return page.replace(
      page.find(kSlot), kSlot.size(),
      DumpJson(subject, {.instructions = true, .memory_plans = true, .graphs = graphs}));
}

}  // namespace pteron::tools
