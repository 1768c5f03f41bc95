#pragma once

namespace pteron::cli {

// The whole of the `pteron` program, for its executable and for the Python package. It changes
// settings of the process, and returns the exit status.
int Main(int argc, const char* const* argv);

}  // namespace pteron::cli
