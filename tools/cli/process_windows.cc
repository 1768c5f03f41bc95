#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <cstdlib>

#include "base/os/win32.h"
#include "tools/cli/process.h"

namespace pteron::cli {

// Those that `main` gets have lost whatever the system's code page lacks.
std::vector<std::string> ArgumentsOfProcess(int /*argc*/, const char* const* /*argv*/) {
  int count = 0;
  wchar_t** const wide = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int i = 0; i < count; ++i) arguments.push_back(os::Narrow(wide[i]));
  LocalFree(wide);
  return arguments;
}

void PrepareProcess() {
  // The output has the same bytes as on other systems.
  _setmode(_fileno(stdout), _O_BINARY);
  _setmode(_fileno(stderr), _O_BINARY);
  std::setvbuf(stderr, nullptr, _IONBF, 0);
  // The console outlives the process.
  static const UINT kCodePage = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] { SetConsoleOutputCP(kCodePage); });
}

bool MessagesGoToTerminal() {
  HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(errors, &mode) != FALSE &&
         SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != FALSE;
}

}  // namespace pteron::cli
