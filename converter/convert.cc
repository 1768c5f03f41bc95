#include "pteron/convert.h"

#include <chrono>
#include <filesystem>

#include "converter/expression_report.h"
#include "converter/native/backend.h"
#include "converter/onnx/import.h"
#include "converter/passes/passes.h"
#include "threadpool/thread_pool.h"

namespace pteron {
namespace converter {
namespace {

class Conversion {
 public:
  Conversion(const std::string& input, const ConvertOptions& options)
      : input_(input), options_(options) {}

  // Everything but the writing.
  Rope Build(const SharedBytes& model) {
    Time("import", [&] { onnx::Import(model, input_, options_, graph_); });
    ReportExpressions(graph_, report_);
    for (const Pass& pass : StandardPasses()) Time(pass.name, [&] { pass.run(graph_); });
    Rope file;
    Time("plan and serialize", [&] {
      const LoweredGraph lowered = LowerGraph(graph_);
      report_.signature = lowered.plan.MakeSignature("forward");
      ProgramContents contents;
      AddNativeMethod(lowered, report_.signature.method, contents);
      file = Check(SerializeProgram(contents, {options_.threads, options_.alignment}));
    });
    report_.file_size = file.size();
    return file;
  }

  void Time(std::string_view name, absl::FunctionRef<void()> phase) {
    const auto start = std::chrono::steady_clock::now();
    phase();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    int64_t nodes = 0;
    ForEachNode(graph_.main, [&](const Node&) { ++nodes; });
    report_.phases.push_back({std::string(name), taken.count(), nodes});
  }

  const ConvertReport& report() const { return report_; }

 private:
  const std::string& input_;
  const ConvertOptions& options_;
  Graph graph_;
  ConvertReport report_;
};

}  // namespace
}  // namespace converter

absl::StatusOr<ConvertReport> Convert(const std::string& input, const std::string& output,
                                      const ConvertOptions& options) {
  PTERON_RETURN_IF_ERROR(CheckSegmentAlignment(options.alignment));
  PTERON_REQUIRE(options.threads <= ThreadPool::kMaxThreads, "the thread count must be at most ",
                 ThreadPool::kMaxThreads, ", not ", options.threads);
  PTERON_ASSIGN_OR_RETURN(const SharedBytes model, MapFile(input));
  std::error_code absent;
  PTERON_REQUIRE(!std::filesystem::equivalent(input, output, absent), Printable(output),
                 ": the output would replace the model that it is made from");
  // Before the work, so that an output that cannot be written shows at once.
  PTERON_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(output));

  converter::Conversion conversion(input, options);
  Rope bytes;
  PTERON_RETURN_IF_ERROR(
      At(Printable(input), converter::Catch([&] { bytes = conversion.Build(model); })));
  absl::Status written;
  conversion.Time("write", [&] { written = WriteProgram(bytes, *file); });
  PTERON_RETURN_IF_ERROR(written);
  return conversion.report();
}

}  // namespace pteron
