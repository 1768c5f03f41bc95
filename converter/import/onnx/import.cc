#include "converter/import/onnx/import.h"

#include "converter/import/onnx/inputs.h"
#include "converter/import/onnx/namesakes.h"
#include "converter/import/onnx/state_sizes.h"
#include "schema/file_format.h"

namespace pteron::converter::onnx {
namespace {

ModelProto ParseIfOnnx(Bytes file) {
  const schema::FileFormat format = schema::DetectFormat(file);
  ModelProto model;
  if (format == schema::FileFormat::kOnnx) {
    model = ParseModel(AsText(file));
    PTERON_EXPECT(model.graph, "the ONNX model is cut off or incomplete: it has no graph");
    return model;
  }
  // A writer may put the fields in any order, so an unknown start is not yet a reason to refuse.
  const bool parses = format == schema::FileFormat::kUnknown &&
                      Catch([&] { model = ParseModel(AsText(file)); }).ok();
  PTERON_EXPECT(parses && model.graph, "not an ONNX model: ", schema::DescribeFormat(format));
  return model;
}

// Empty if all namesakes are to be one. So they are for a model that cannot be lowered otherwise.
SizeGroups GroupSizes(const ModelProto& model, const Frame& frame, TensorReader& tensors,
                      const ConvertOptions& options, std::span<const StatePair> states,
                      bool swappable_weights) {
  Graph trial;
  trial.swappable_weights = swappable_weights;
  Scope scope{&frame};
  DeclareInputs(*model.graph, options, states, trial, scope, std::identity());
  if (!HasNamesakes(trial)) return {};
  const absl::Status status =
      Catch([&] { Importer(model, tensors, trial).ImportGraph(*model.graph, scope); });
  if (absl::IsResourceExhausted(status)) Check(status);
  return status.ok() ? GroupByBroadcasting(trial) : SizeGroups();
}

// Takes out of `free` what the options say of a state's sizes.
void FreeSizesOf(const GraphProto& proto, const StatePair& state, const ConvertOptions& options,
                 ConvertOptions& free) {
  for (size_t axis = 0; state.input->shape && axis < state.input->shape->size(); ++axis)
    free.dims.erase(DimName(*state.input, axis, options));
  const ValueInfoProto& output = proto.outputs[state.output];
  for (size_t axis = 0; output.shape && axis < output.shape->size(); ++axis)
    free.dims.erase(std::string((*output.shape)[axis].name));
}

// A trial shows what becomes of the states' sizes. It leaves those free, since a fixed one could
// not be seen to grow, unless the model cannot be lowered that way.
std::vector<StatePair> FindStates(const ModelProto& model, const Frame& frame,
                                  TensorReader& tensors, ConvertOptions& options, Graph& graph) {
  const GraphProto& proto = *model.graph;
  std::vector<StatePair> states = FindStatePairs(proto, options, graph.warnings);
  if (states.empty()) return {};
  ConvertOptions free = options;
  for (const StatePair& state : states) FreeSizesOf(proto, state, options, free);
  std::optional<Graph> trial;
  const auto lower = [&](const ConvertOptions& with) {
    trial.emplace().swappable_weights = graph.swappable_weights;
    Scope scope{&frame};
    DeclareInputs(proto, with, states, *trial, scope, std::identity());
    trial->main.outputs = Importer(model, tensors, *trial).ImportGraph(proto, scope);
  };
  if (!Catch([&] { lower(free); }).ok()) lower(options);
  InferStateSizes(proto, *trial, states, options, graph.warnings);
  return states;
}

void Lower(const ModelProto& model, const Frame& frame, TensorReader& tensors,
           const ConvertOptions& given, Importer& importer) {
  Graph& graph = importer.graph();
  ConvertOptions options = given;
  const std::vector<StatePair> states = FindStates(model, frame, tensors, options, graph);
  const SizeGroups groups =
      GroupSizes(model, frame, tensors, options, states, graph.swappable_weights);
  Scope scope{&frame};
  DeclareInputs(*model.graph, options, states, graph, scope,
                [&](size_t size) { return groups.empty() ? 0 : groups[size]; });
  graph.main.outputs = importer.ImportGraph(*model.graph, scope);
  for (const ValueInfoProto& output : model.graph->outputs) {
    if (HasFourBits(output.data_type) ||
        graph.main.outputs[graph.output_names.size()]->has_four_bits) {
      Refuse("output ", Quoted(output.name), ": 4-bit integers are supported only inside a model");
    }
    graph.output_names.emplace_back(output.name);
  }
  JoinStates(states, graph);
}

// The `first` error, or a list if there are more. The graph is left with just the inputs that can
// be declared and are no state.
absl::Status AllObstacles(const ModelProto& model, const Frame& frame, TensorReader& tensors,
                          const ConvertOptions& given, const absl::Status& first, Graph& graph) {
  Obstacles obstacles;
  Importer importer(model, tensors, graph);
  obstacles.Add("", importer.CheckSupported(*model.graph, frame.opset));
  std::vector<StatePair> states;
  obstacles.Try("", [&] { states = FindStatePairs(*model.graph, given, graph.warnings); });
  ConvertOptions options = given;
  for (const StatePair& state : states) FreeSizesOf(*model.graph, state, given, options);
  graph.main = {};
  graph.states.clear();
  Scope scope{&frame};
  obstacles.Try("", [&] {
    DeclareInputs(
        *model.graph, options, states, graph, scope, [](size_t) { return 0; }, &obstacles);
    importer.Survey(*model.graph, scope, obstacles);
  });
  std::erase_if(graph.main.inputs,
                [&](Value input) { return std::ranges::count(scope.states, input) > 0; });
  return obstacles.size() > 1 ? obstacles.status() : first;
}

}  // namespace

std::vector<std::string> Import(const SharedBytes& file, const std::string& path,
                                const ConvertOptions& given, Graph& graph) {
  const ModelProto model = ParseIfOnnx(file.bytes);
  PTERON_EXPECT(!model.graph->outputs.empty(), "the ONNX model has no outputs");
  const bool needs_opset = std::ranges::any_of(
      model.graph->nodes, [](const NodeProto& node) { return node.domain.empty(); });
  PTERON_EXPECT(model.opset || !needs_opset,
                "the ONNX model is cut off or incomplete: it names no opset");
  const Frame frame{model.opset.value_or(kNewestOpset)};
  TensorReader tensors(file, path);
  Importer importer(model, tensors, graph);
  const absl::Status supported = importer.CheckSupported(*model.graph, frame.opset);
  const absl::Status status =
      supported.ok() ? Catch([&] { Lower(model, frame, tensors, given, importer); }) : supported;
  if (absl::IsResourceExhausted(status)) Check(status);
  if (!status.ok()) Check(AllObstacles(model, frame, tensors, given, status, graph));
  return tensors.external_paths();
}

ModelNames NamesOf(Bytes file, const ConvertOptions& options) {
  const ModelProto model = ParseIfOnnx(file);
  const GraphProto& proto = *model.graph;
  ModelNames names;
  for (const ValueInfoProto& output : proto.outputs) names.outputs.emplace(output.name);
  for (const ValueInfoProto& input : proto.inputs) {
    names.inputs.emplace(input.name);
    names.dims.merge(FreeDimNames(input));
  }
  for (const auto& patterns : options.states) {
    for (const size_t output : OutputsJoinedBy(proto, patterns)) {
      names.states.insert(patterns);
      // The bound of a state that grows may go by the name of its new size.
      for (const ValueInfoProto::Dim& dim :
           proto.outputs[output].shape.value_or(std::vector<ValueInfoProto::Dim>()))
        names.dims.emplace(dim.name);
    }
  }
  return names;
}

std::map<std::string_view, std::string_view> MetadataOf(Bytes file) {
  return ParseMetadata(AsText(file));
}

}  // namespace pteron::converter::onnx
