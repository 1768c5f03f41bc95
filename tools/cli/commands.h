// The commands of the `pteron` program, with their flags already parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pteron/convert.h"
#include "pteron/repack.h"
#include "tools/cli/inputs.h"
#include "tools/inspect/targets.h"

namespace pteron::cli {

// A command either fails with a message, or has printed an answer that may be "no".
enum class Answer { kYes, kNo };
using Outcome = absl::StatusOr<Answer>;

struct ConvertFlags {
  std::string input;  // unless there are methods
  std::vector<MethodSource> methods;
  std::string output;
  ConvertOptions options;
  std::vector<std::string> data;
  std::vector<std::string> constants;  // INPUT=FILE.npy
  bool stats = false;
  bool json = false;
};
Outcome ConvertCommand(const ConvertFlags& flags);

struct ExecutionFlags {
  std::string file;
  std::string method;
  std::vector<std::string> data;
  std::vector<std::string> inputs;  // as ReadInputs takes them
  int threads = 0;

  OpenOptions open_options() const { return {.data = {data.begin(), data.end()}}; }
  // Fails if writing `output` would replace one of these files.
  absl::Status CheckSpares(const std::string& output) const;
};

struct RunFlags : ExecutionFlags {
  std::string output_folder;
  std::string save;
  std::string expect;
  double tolerance = 1e-4;
  std::optional<uint64_t> seed;
};
Outcome RunCommand(const RunFlags& flags);

struct BenchFlags : ExecutionFlags {
  int runs = 0;  // 0: as many as take about a second
  std::string simd;
  WantedSizes sizes;
  std::string trace;
  bool profile = false;
  bool json = false;
};
Outcome BenchCommand(const BenchFlags& flags);

struct DumpFlags {
  std::string file;
  std::string html;
  std::string profile;
  bool json = false;
  bool instructions = false;
};
Outcome DumpCommand(const DumpFlags& flags);

struct VerifyFlags {
  std::string file;
  std::vector<std::string> data;
  std::optional<tools::Target> target;
  std::string operators;
  bool json = false;
};
Outcome VerifyCommand(const VerifyFlags& flags);

struct KernelsFlags {
  std::vector<std::string> files;
  std::vector<std::string> data;
  std::string output;
};
Outcome KernelsCommand(const KernelsFlags& flags);

struct DiffFlags {
  std::string first;
  std::string second;
  bool json = false;
};
Outcome DiffCommand(const DiffFlags& flags);

struct RepackFlags {
  std::string file;
  std::string output;
  std::vector<std::string> data;
  RepackOptions options;
};
Outcome RepackCommand(const RepackFlags& flags);

struct ExtractFlags {
  std::string file;
  std::string output;
  std::vector<std::string> names;
  std::optional<size_t> delegate;
};
Outcome ExtractCommand(const ExtractFlags& flags);

}  // namespace pteron::cli
