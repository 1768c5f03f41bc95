// The commands of the `pteron` program, with their flags already parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pteron/convert.h"

namespace pteron::cli {

// A command either fails with a message, or has printed an answer that may be "no".
enum class Answer { kYes, kNo };
using Outcome = absl::StatusOr<Answer>;

struct ConvertFlags {
  std::string input;
  std::string output;
  ConvertOptions options;
  std::vector<std::string> constants;  // INPUT=FILE.npy
  bool stats = false;
};
Outcome ConvertCommand(const ConvertFlags& flags);

struct ExecutionFlags {
  std::string file;
  std::string method;
  std::vector<std::string> data;
  std::vector<std::string> inputs;  // [INPUT=]FILE.npy
  int threads = 0;
};

struct RunFlags : ExecutionFlags {
  std::string output_folder;
};
Outcome RunCommand(const RunFlags& flags);

struct BenchFlags : ExecutionFlags {
  int runs = 0;  // 0: as many as take about a second
  bool profile = false;
  bool json = false;
};
Outcome BenchCommand(const BenchFlags& flags);

}  // namespace pteron::cli
