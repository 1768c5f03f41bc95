// What the program needs from the operating system, besides files.
#pragma once

#include <string>
#include <vector>

namespace pteron::cli {

// Those of `main`, as UTF-8.
std::vector<std::string> ArgumentsOfProcess(int argc, const char* const* argv);

// Call it before the first output.
void PrepareProcess();

// Whether standard error is a terminal that takes colours and can erase a line.
bool MessagesGoToTerminal();

}  // namespace pteron::cli
