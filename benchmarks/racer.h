// One side of a race, in C++. It speaks as peer.py does.
#pragma once

#include <algorithm>
#include <fstream>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/os/memory.h"
#include "base/status.h"
#include "base/stopwatch.h"
#include "converter/import/arrays/npy.h"

namespace pteron {

class Racer {
 public:
  virtual ~Racer() = default;

  // The inputs outlive the racer's runs.
  virtual absl::Status Load(const std::string& model, int threads,
                            std::span<const TensorView> inputs) = 0;
  // Gives the first output.
  virtual absl::StatusOr<TensorView> Run() = 0;
  virtual int64_t arena_bytes() const = 0;
};

inline absl::Status TakeTurns(Racer& racer) {
  for (int runs = 0; std::cin >> runs;) {
    std::vector<double> times(runs);
    Stopwatch watch;
    for (double& time : times) {
      PTERON_RETURN_IF_ERROR(racer.Run().status());
      time = watch.Lap();
    }
    std::cout << "[" << absl::StrJoin(times, ",") << "]\n" << std::flush;
  }
  return absl::OkStatus();
}

// The arguments are MODEL THREADS OUTPUT INPUT.npy...
inline absl::Status Race(Racer& racer, std::span<const std::string> arguments) {
  constexpr int kRunsBeforeMemory = 3;
  int threads = 0;
  PTERON_REQUIRE(arguments.size() >= 3 && absl::SimpleAtoi(arguments[1], &threads),
                 "expected a model, threads, an output and inputs");
  std::vector<converter::Array> arrays;
  for (const std::string& path : arguments.subspan(3)) {
    PTERON_ASSIGN_OR_RETURN(arrays.emplace_back(), converter::ReadNpy(path));
  }
  std::vector<TensorView> inputs(arrays.size());
  std::ranges::transform(arrays, inputs.begin(), &converter::Array::view);

  const int64_t bytes_before = os::AnonymousBytes().value_or(0);
  Stopwatch watch;
  PTERON_RETURN_IF_ERROR(racer.Load(arguments[0], threads, inputs));
  const double load_ms = watch.Lap();
  PTERON_ASSIGN_OR_RETURN(TensorView output, racer.Run());
  const double first_run_ms = watch.Lap();
  for (int run = 0; run < kRunsBeforeMemory; ++run) {
    PTERON_ASSIGN_OR_RETURN(output, racer.Run());
  }
  const int64_t private_bytes = os::AnonymousBytes().value_or(0) - bytes_before;

  PTERON_REQUIRE(std::ofstream(arguments[2], std::ios::binary)
                     .write(static_cast<const char*>(output.data),
                            static_cast<std::streamsize>(output.byte_size()))
                     .flush(),
                 "cannot write ", arguments[2]);
  std::cout << R"({"load_ms": )" << load_ms << R"(, "first_run_ms": )" << first_run_ms
            << R"(, "private_bytes": )" << private_bytes << R"(, "arena_bytes": )"
            << racer.arena_bytes() << R"(, "shape": [)" << absl::StrJoin(output.shape, ",")
            << "]}\n"
            << std::flush;
  return TakeTurns(racer);
}

}  // namespace pteron
