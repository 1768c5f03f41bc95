#include "tools/cli/program.h"

#include <cerrno>
#include <cstdio>
#include <exception>
#include <new>

#include "base/status.h"
#include "tools/cli/command_line.h"
#include "tools/cli/process.h"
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
  PrepareProcess();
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
