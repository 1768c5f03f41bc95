#include "tools/cli/program.h"

int main(int argc, char** argv) { return pteron::cli::Main(argc, argv); }
