// The entry point for libFuzzer. PTERON_FUZZ names the target.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto kRun = [] {
    const char* name = std::getenv("PTERON_FUZZ");
    for (const pteron::test::FuzzTarget& target : pteron::test::FuzzTargets()) {
      if (name != nullptr && target.name == name) return target.run;
    }
    std::fputs("set PTERON_FUZZ to a target of tests/fuzz/targets.cc\n", stderr);
    std::exit(2);
  }();
  kRun(std::as_bytes(std::span(data, size)));
  return 0;
}
