#include "converter/import_model.h"

#include "converter/core/state_names.h"
#include "converter/import/onnx/import.h"
#include "converter/import/pt2/import.h"
#include "converter/import/pte/lift.h"
#include "loader/metadata.h"
#include "plan/native_method.h"
#include "plan/stock_method.h"
#include "schema/file_format.h"
#include "shape/pool.h"

namespace pteron::converter {
namespace {

// A buffer without a name has one that was made up for its own program, and that another program's
// may have too.
void RenameUnnamedStates(const std::string& old_method, const std::string& method, Graph& graph) {
  for (size_t i = 1; i <= graph.states.size(); ++i) {
    std::string& name = graph.main.inputs[graph.main.inputs.size() - i]->name;
    if (name.starts_with(old_method + "/")) {
      name.replace(0, old_method.size(), method);
    } else if (name.starts_with("shared_") &&
               name.find_first_not_of("0123456789", name.find('_') + 1) == std::string::npos) {
      name = Text(method, "/", name);
    }
    graph.output_names[graph.output_names.size() - i] = name;
  }
}

Belongings ImportProgram(const Model& model, const ConvertOptions& options, Graph& graph) {
  Check(CheckOptionsForProgram(options));
  const auto files = std::make_shared<std::pair<ProgramFile, ExternalData>>();
  const ProgramFile& file = files->first = Check(LoadProgramFile(model.file, "the program"));
  const ExternalData& data = files->second = Check(ExternalData::Load(options.data, file));
  Check(data.VerifyChecksums(file, options.progress));
  const int64_t count = std::ranges::count(file.methods, false, IsMetadata);
  PTERON_EXPECT(count == 1, "it has ", Counted(count, "method"),
                " to run, and only a program with one can become a method of another");
  const schema::Method& method = *std::ranges::find(file.methods, false, IsMetadata);
  if (IsNativeMethod(method)) Refuse("it is already native; give the model that it was made from");
  Check(stock::CheckRunnable(file, method, data));
  LiftMethod(file, method, data, graph);
  RenameUnnamedStates(method.name, model.method, graph);
  const schema::Notes notes = Check(file.ReadNotes());
  return {.text_metadata = schema::TextMetadataOf(notes),
          .metadata = MetadataOf(file),
          .attachments = AttachmentsOf(file, notes),
          .owner = files};
}

Belongings ImportArchive(const Model& model, const ConvertOptions& options, Graph& graph) {
  const auto contents =
      std::make_shared<pt2::Contents>(pt2::Import(model.file, options, graph, model.shared_states));
  Belongings belongings{.possible_states = contents->constants, .owner = contents};
  for (const auto& [name, file] : contents->extra_files) belongings.attachments[name] = file.bytes;
  return belongings;
}

}  // namespace

bool IsProgram(Bytes file) {
  const schema::FileFormat format = schema::DetectFormat(file);
  return format == schema::FileFormat::kProgram || format == schema::FileFormat::kBundledProgram;
}

absl::Status CheckOptionsForProgram(const ConvertOptions& options) {
  PTERON_REQUIRE(options.dims.empty() && options.shapes.empty() && options.constants.empty(),
                 "--dim, --shape and --const apply only to ONNX models and PyTorch archives");
  PTERON_REQUIRE(
      options.states.empty(),
      "--state applies only to ONNX models and PyTorch archives; a program has its state already");
  return absl::OkStatus();
}

// Each format has its branch here. ONNX comes last, since nothing marks its files for certain.
Belongings ImportModel(const Model& model, const ConvertOptions& options, Graph& graph) {
  if (IsProgram(model.file.bytes)) return ImportProgram(model, options, graph);
  if (pt2::IsFromPyTorch(model.file.bytes)) return ImportArchive(model, options, graph);
  Belongings belongings{.weight_paths = onnx::Import(model.file, model.path, options, graph)};
  for (const auto& [key, value] : onnx::MetadataOf(model.file.bytes))
    belongings.text_metadata.emplace(key, value);
  return belongings;
}

ModelNames NamesOf(const Model& model, const ConvertOptions& options) {
  // Only an ONNX model may need the options to be imported at all.
  const schema::FileFormat format = schema::DetectFormat(model.file.bytes);
  if (format == schema::FileFormat::kOnnx || format == schema::FileFormat::kUnknown)
    return onnx::NamesOf(model.file.bytes, options);
  Graph trial;
  ImportModel(model, {.data = options.data}, trial);
  ModelNames names{.outputs = {trial.output_names.begin(), trial.output_names.end()}};
  for (const Value& input : trial.main.inputs) {
    names.inputs.insert(input->name);
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (!input.dim(axis).is_constant()) names.dims.insert(Text(input->name, "_dim", axis));
    }
    for (const int axis : input->binding_dims)
      names.dims.insert(shape::SoleAtom(input.dim(axis))->name);
  }
  for (const StatePattern& pattern : options.states) {
    for (const std::string& output : names.outputs) {
      if (names.inputs.contains(InputFor(output, pattern).value_or("")))
        names.states.insert(pattern);
    }
  }
  return names;
}

}  // namespace pteron::converter
