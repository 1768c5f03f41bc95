#include "pteron/convert.h"

#include <algorithm>

#include "converter/conversion.h"
#include "converter/import/weights/safetensors.h"
#include "converter/import/weights/weight_file.h"
#include "cord/os/paths.h"

namespace pteron {
namespace converter {
namespace {

absl::StatusOr<ConvertReport> ConvertWeights(const SharedBytes& file, const std::string& input,
                                             const std::string& output,
                                             const ConvertOptions& options) {
  PTERON_ASSIGN_OR_RETURN(const TensorFile weights, LoadWeightFile(file, input));
  PTERON_RETURN_IF_ERROR(CheckSparesWeights(output, weights.shard_paths));
  PTERON_REQUIRE(
      !output.ends_with(".pte"), weights.name,
      ": it holds only weights, so it converts to .ptd or .safetensors, not to a program");
  PTERON_REQUIRE(
      options.dims.empty() && options.shapes.empty() && options.constants.empty() &&
          options.external_weights.empty() && options.threads == 0 && options.data.empty() &&
          options.states.empty() && options.cache_dtype == DType::kFloat32 &&
          options.last_positions.empty() && options.backend == Backend::kNative &&
          options.quantize == Quantization::kNone && options.attachments.empty(),
      weights.name, ": it holds only weights, so the options for a program do not apply");
  PTERON_RETURN_IF_ERROR(
      At(weights.name, VerifyChecksum(file.bytes, weights.runtime, options.progress)));
  const bool from_data = schema::DetectFormat(file.bytes) == schema::FileFormat::kTensorData;
  const bool to_data = from_data ? output.ends_with(".ptd") : !output.ends_with(".safetensors");
  ConvertReport report;
  report.tensor_count = std::ssize(weights.tensors);
  if (weights.shard_paths.empty() &&
      os::TextOf(os::PathOf(input).filename()).find("-of-0") != std::string::npos) {
    report.warnings.push_back(
        weights.name +
        ": this seems to be one shard of several; to convert them all, give their index");
  }
  PTERON_ASSIGN_OR_RETURN(
      report.file_size,
      WriteWeightFile(weights, to_data ? WeightFileFormat::kData : WeightFileFormat::kSafetensors,
                      output, options.alignment, options.progress));
  return report;
}

absl::Status CheckOptions(const ConvertOptions& options) {
  PTERON_REQUIRE(options.cache_dtype == DType::kFloat32 || options.cache_dtype == DType::kFloat16,
                 "a cache is float32 or float16, not ", options.cache_dtype);
  return CheckQuantizeOptions(options);
}

absl::StatusOr<Model> MapModel(const MethodSource& source, const std::string& output,
                               const ConvertOptions& options) {
  PTERON_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(source.model));
  for (const std::string& target : {output, options.external_weights}) {
    PTERON_REQUIRE(
        source.model.kind != Source::Kind::kPath || !IsSameFile(source.model.path, target),
        Printable(target), ": the output would replace the model that it is made from");
  }
  return Model{source.name, source.model.path, file};
}

// Creates the files, has `add` convert the methods, and writes them.
absl::StatusOr<ConvertReport> WriteProgram(const std::string& path, const ConvertOptions& options,
                                           absl::FunctionRef<absl::Status(Conversion&)> add) {
  PTERON_ASSIGN_OR_RETURN(Output output, Output::Create(path, options.external_weights,
                                                        {options.threads, options.alignment}));
  for (const Source& sample : options.calibrate)
    PTERON_RETURN_IF_ERROR(output.CheckSpares(sample, "a sample"));
  for (const Source& data : options.data)
    PTERON_RETURN_IF_ERROR(output.CheckSpares(data, "the model's weights"));
  PTERON_RETURN_IF_ERROR(output.Attach(options.attachments));
  Conversion conversion(options, output);
  PTERON_RETURN_IF_ERROR(add(conversion));
  return conversion.Write();
}

absl::StatusOr<ConvertReport> ConvertModels(std::span<const Model> models,
                                            const std::string& output,
                                            const ConvertOptions& options) {
  const auto is_program = [](const Model& model) { return IsProgram(model.file.bytes); };
  PTERON_REQUIRE(options.data.empty() || std::ranges::any_of(models, is_program),
                 Printable(models[0].path), ": --data applies only to a program");
  return WriteProgram(output, options,
                      [&](Conversion& conversion) { return conversion.AddModels(models); });
}

absl::StatusOr<ConvertReport> ConvertProgram(const Model& program, const std::string& output,
                                             const ConvertOptions& options) {
  PTERON_ASSIGN_OR_RETURN(const ProgramFile file,
                          LoadProgramFile(program.file, Printable(program.path)));
  PTERON_ASSIGN_OR_RETURN(const ExternalData data, ExternalData::Load(options.data, file));
  return WriteProgram(output, options,
                      [&](Conversion& conversion) { return conversion.AddProgram(file, data); });
}

}  // namespace
}  // namespace converter

absl::StatusOr<ConvertReport> Convert(const std::string& input, const std::string& output,
                                      const ConvertOptions& options) try {
  PTERON_RETURN_IF_ERROR(converter::CheckOptions(options));
  PTERON_ASSIGN_OR_RETURN(const std::string path, converter::WeightsInFolder(input));
  PTERON_ASSIGN_OR_RETURN(const converter::Model model,
                          converter::MapModel({"forward", path}, output, options));
  if (converter::HoldsOnlyWeights(schema::DetectFormat(model.file.bytes)))
    return converter::ConvertWeights(model.file, path, output, options);
  if (converter::IsProgram(model.file.bytes))
    return converter::ConvertProgram(model, output, options);
  return converter::ConvertModels({&model, 1}, output, options);
} catch (const std::bad_alloc&) {
  return OutOfMemory(Printable(input));
}

absl::StatusOr<ConvertReport> ConvertMethods(const std::vector<MethodSource>& methods,
                                             const std::string& output,
                                             const ConvertOptions& options) try {
  PTERON_RETURN_IF_ERROR(converter::CheckOptions(options));
  PTERON_REQUIRE(!methods.empty(), Printable(output), ": a program needs a method");
  std::vector<converter::Model> models;
  for (const MethodSource& source : methods) {
    const std::string path = Printable(source.model.path);
    PTERON_REQUIRE(!source.name.empty() && source.name.find('\0') == std::string::npos, path,
                   ": a method cannot be named ", Quoted(source.name));
    PTERON_REQUIRE(std::ranges::count(models, source.name, &converter::Model::method) == 0, path,
                   ": two methods are named ", Quoted(source.name));
    PTERON_ASSIGN_OR_RETURN(models.emplace_back(), converter::MapModel(source, output, options));
    PTERON_REQUIRE(!converter::HoldsOnlyWeights(schema::DetectFormat(models.back().file.bytes)),
                   path, ": it holds only weights, so it cannot be a method");
  }
  return converter::ConvertModels(models, output, options);
} catch (const std::bad_alloc&) {
  return OutOfMemory(Printable(output));
}

}  // namespace pteron
