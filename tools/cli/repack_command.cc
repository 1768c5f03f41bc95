#include "base/status.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"

namespace pteron::cli {

Outcome RepackCommand(const RepackFlags& flags) {
  ProgressBar bar("repacking");
  RepackOptions options = flags.options;
  options.data = {flags.data.begin(), flags.data.end()};
  options.progress = std::ref(bar);
  PTERON_ASSIGN_OR_RETURN(const RepackReport report, Repack(flags.file, flags.output, options));
  for (const std::string& warning : report.warnings) Warn(warning);
  PrintWritten(flags.output, report.file_size);
  if (!options.external_weights.empty()) PrintWritten(options.external_weights, report.data_size);
  return Answer::kYes;
}

}  // namespace pteron::cli
