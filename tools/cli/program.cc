#include "tools/cli/program.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/status.h"
#include "tools/cli/command_line.h"
#include "tools/cli/terminal.h"

namespace pteron::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

int RunCommandLine(int argc, const char* const* argv) {
  const auto command = ParseCommandLine(argc, argv);
  if (!command.ok()) {
    Complain(MessageOf(command.status()));
    return kWrongUsage;
  }
  Outcome outcome = (*command)();
  if (outcome.ok() && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
    outcome = SystemError(errno, "cannot write to standard output");
  }
  if (!outcome.ok()) Complain(MessageOf(outcome.status()));
  return outcome.ok() && *outcome == Answer::kYes ? 0 : kFailure;
}

}  // namespace

int Main(int argc, const char* const* argv) {
  // A limit on file size then shows as an error of the write.
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Small blocks are joined as they are freed. Left for later, those of a large graph have gone
  // cold by then, and a conversion's time grows faster than its nodes.
  mallopt(M_MXFAST, 0);
#endif
  try {
    return RunCommandLine(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("pteron: error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pteron: error: %s\n", error.what());
  }
  return kFailure;
}

}  // namespace pteron::cli
