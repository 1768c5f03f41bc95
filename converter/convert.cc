#include "pteron/convert.h"

#include <chrono>
#include <filesystem>

#include "converter/error.h"
#include "converter/expression_report.h"
#include "converter/native/backend.h"
#include "converter/native/lower.h"
#include "converter/onnx/import.h"
#include "converter/passes/passes.h"
#include "converter/weights/weight_file.h"

namespace pteron {
namespace converter {
namespace {

class Conversion {
 public:
  Conversion(const ConvertOptions& options, Output& output) : options_(options), output_(output) {}

  void AddOnnxModel(const SharedBytes& model, const std::string& path) {
    Graph graph;
    graph.swappable_weights = output_.has_data_file();
    Time("import", &graph, [&] { onnx::Import(model, path, options_, graph); });
    AddMethod(graph, "forward");
  }

  absl::StatusOr<ConvertReport> Write() {
    absl::Status written;
    Time("write", nullptr, [&] { written = output_.Write(options_.progress); });
    PTERON_RETURN_IF_ERROR(written);
    report_.file_size = output_.program_size();
    report_.data_size = output_.data_size();
    return report_;
  }

 private:
  void AddMethod(Graph& graph, const std::string& name) {
    ReportExpressions(graph, report_);
    for (const Pass& pass : StandardPasses()) Time(pass.name, &graph, [&] { pass.run(graph); });
    Time("plan and encode", &graph, [&] {
      const LoweredGraph lowered = LowerGraph(graph, output_);
      report_.signature = lowered.plan.MakeSignature(name);
      output_.program().methods.push_back(
          NativeMethod(lowered.plan, lowered.stored, name, output_));
    });
  }

  void Time(std::string_view name, const Graph* graph, absl::FunctionRef<void()> phase) {
    const auto start = std::chrono::steady_clock::now();
    phase();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    int64_t nodes = graph == nullptr && !report_.phases.empty() ? report_.phases.back().nodes : 0;
    if (graph != nullptr) ForEachNode(graph->main, [&](const Node&) { ++nodes; });
    report_.phases.push_back({std::string(name), taken.count(), nodes});
  }

  const ConvertOptions& options_;
  Output& output_;
  ConvertReport report_;
};

absl::StatusOr<ConvertReport> ConvertWeights(const SharedBytes& file, const std::string& input,
                                             const std::string& output,
                                             const ConvertOptions& options) {
  PTERON_ASSIGN_OR_RETURN(const TensorFile weights, LoadWeightFile(file, input));
  PTERON_REQUIRE(
      !output.ends_with(".pte"), weights.name,
      ": it holds only weights, so it converts to .ptd or .safetensors, not to a program");
  PTERON_REQUIRE(options.dims.empty() && options.shapes.empty() && options.constants.empty() &&
                     options.external_weights.empty() && options.threads == 0,
                 weights.name,
                 ": it holds only weights, so the options for a program do not apply");
  PTERON_RETURN_IF_ERROR(
      At(weights.name, VerifyChecksum(file.bytes, weights.runtime, options.progress)));
  const bool from_data = schema::DetectFormat(file.bytes) == schema::FileFormat::kTensorData;
  const bool to_data = from_data ? output.ends_with(".ptd") : !output.ends_with(".safetensors");
  ConvertReport report;
  report.tensor_count = std::ssize(weights.tensors);
  if (std::filesystem::path(input).filename().string().find("-of-0") != std::string::npos) {
    report.warnings.push_back(
        weights.name +
        ": this seems to be one shard of several; to convert them all, give their index");
  }
  PTERON_ASSIGN_OR_RETURN(
      report.file_size,
      WriteWeightFile(weights, to_data ? WeightFormat::kData : WeightFormat::kSafetensors, output,
                      options.alignment, options.progress));
  return report;
}

// A downloaded checkpoint is a folder.
std::string WeightsInFolder(const std::string& input) {
  std::error_code absent;
  for (const char* name : {"/model.safetensors.index.json", "/model.safetensors"}) {
    if (std::filesystem::exists(input + name, absent)) return input + name;
  }
  return input;
}

}  // namespace
}  // namespace converter

absl::StatusOr<ConvertReport> Convert(const std::string& input, const std::string& output,
                                      const ConvertOptions& options) {
  const std::string path = converter::WeightsInFolder(input);
  PTERON_ASSIGN_OR_RETURN(const SharedBytes model, MapFile(path));
  for (const std::string& target : {output, options.external_weights}) {
    PTERON_REQUIRE(!converter::IsSameFile(path, target), Printable(target),
                   ": the output would replace the model that it is made from");
  }
  if (converter::IsWeightFormat(schema::DetectFormat(model.bytes))) {
    return converter::ConvertWeights(model, path, output, options);
  }
  if (options.backend != Backend::kNative)
    return Unsupported("only the native backend can be written");
  PTERON_ASSIGN_OR_RETURN(converter::Output files,
                          converter::Output::Create(output, options.external_weights,
                                                    {options.threads, options.alignment}));
  converter::Conversion conversion(options, files);
  PTERON_RETURN_IF_ERROR(
      At(Printable(path), converter::Catch([&] { conversion.AddOnnxModel(model, path); })));
  return conversion.Write();
}

}  // namespace pteron
