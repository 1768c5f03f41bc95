#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "tools/cli/process.h"

namespace pteron::cli {

std::vector<std::string> ArgumentsOfProcess(int argc, const char* const* argv) {
  return {argv, argv + argc};
}

void PrepareProcess() {
  // A limit on file size then shows as an error of the write.
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Small blocks are joined as they are freed. Left for later, those of a large graph have gone
  // cold by then, and a conversion's time grows faster than its nodes.
  mallopt(M_MXFAST, 0);
#endif
}

bool MessagesGoToTerminal() {
#ifdef __EMSCRIPTEN__
  // Its isatty always says yes.
  struct stat stream {};
  if (fstat(STDERR_FILENO, &stream) != 0 || !S_ISCHR(stream.st_mode)) return false;
#endif
  const char* const kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace pteron::cli
