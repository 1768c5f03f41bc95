#include "tools/cli/process.h"
#include "tools/cli/program.h"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments = pteron::cli::ArgumentsOfProcess(argc, argv);
  std::vector<const char*> pointers;
  pointers.reserve(arguments.size());
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());
  return pteron::cli::Main(static_cast<int>(pointers.size()), pointers.data());
}
