#include "converter/conversion.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "converter/backends/native/backend.h"
#include "converter/backends/native/lower.h"
#include "converter/backends/stock/arena_plan.h"
#include "converter/backends/stock/backend.h"
#include "converter/backends/stock/limits.h"
#include "converter/expression_report.h"
#include "converter/graph/settle_order.h"
#include "converter/graph/verify.h"
#include "converter/import/pte/lift.h"
#include "converter/method_options.h"
#include "converter/passes/last_positions.h"
#include "converter/passes/passes.h"
#include "converter/passes/store_caches.h"
#include "converter/repack/copy_program.h"
#include "loader/metadata.h"
#include "plan/native_method.h"
#include "plan/state_flow.h"
#include "plan/stock_method.h"

namespace pteron::converter {
namespace {

// Of a graph that a stock backend has written, so that all its sizes are fixed.
std::vector<TensorSpec> FixedStatesOf(const Graph& graph) {
  std::vector<TensorSpec> specs;
  for (const Value& state : std::span(graph.main.inputs).last(graph.states.size())) {
    specs.push_back(stock::SpecOf(schema::Tensor{schema::TensorType::RowMajor(
                                      state.dtype(), AsInts(state.dims()).value_or(Ints()))},
                                  state->name));
  }
  return specs;
}

// For a graph whose import has failed, and that may have its inputs.
absl::Status WithBackendsObstacles(const absl::Status& failure, Graph& graph, Backend backend) {
  Obstacles obstacles;
  obstacles.Add("", failure);
  graph.states.clear();
  if (backend != Backend::kNative) FindStockObstaclesInInputs(graph, obstacles);
  return obstacles.status();
}

}  // namespace

absl::Status Conversion::AddModels(std::span<const Model> models) {
  std::vector<ConvertOptions> options;
  PTERON_RETURN_IF_ERROR(Catch([&] { options = OptionsOfEach(models, options_); }));
  output_.shares_weights = models.size() > 1;
  const auto place_of = [&](size_t i) {
    return models.size() > 1
               ? Text(Printable(models[i].path), ": method ", Quoted(models[i].method))
               : "";
  };

  std::vector<std::unique_ptr<Graph>> graphs(models.size());
  std::vector<const Graph*> imported(models.size());
  std::vector<Belongings> belongings(models.size());
  std::vector<absl::Status> outcomes(models.size());
  std::set<std::string> states;
  const auto import_one = [&](size_t i, const Model& model) {
    Graph& graph = *(graphs[i] = std::make_unique<Graph>());
    graph.swappable_weights = output_.has_data_file();
    imported[i] = &graph;
    outcomes[i] = Catch([&] {
      Time("import", &graph, [&] { belongings[i] = ImportModel(model, options[i], graph); });
      for (const Value& state : std::span(graph.main.inputs).last(graph.states.size()))
        states.insert(state->name);
    });
  };
  for (size_t i = 0; i < models.size(); ++i) import_one(i, models[i]);
  // A method that only reads a buffer has taken it for a constant.
  for (size_t i = 0; i < models.size(); ++i) {
    Model reader = models[i];
    std::ranges::set_intersection(states, belongings[i].possible_states,
                                  std::inserter(reader.shared_states, reader.shared_states.end()));
    if (!reader.shared_states.empty()) import_one(i, reader);
  }
  if (std::ranges::all_of(outcomes, &absl::Status::ok)) {
    PTERON_RETURN_IF_ERROR(Catch([&] { DealSamples(imported, options); }));
  } else {
    for (ConvertOptions& own : options) own.calibrate.clear();
  }

  // The sound models go on after another has failed, so that their obstacles show too.
  std::vector<schema::Method>& methods = output_.program().methods;
  Obstacles obstacles;
  for (size_t i = 0; i < models.size(); ++i) {
    options_ = options[i];
    if (outcomes[i].ok()) {
      obstacles.Try(place_of(i),
                    [&] { methods.push_back(MethodOf(*graphs[i], models[i].method, true)); });
    } else {
      obstacles.Add(place_of(i), WithBackendsObstacles(outcomes[i], *graphs[i], options_.backend));
    }
    graphs[i].reset();
  }
  PTERON_RETURN_IF_ERROR(models.size() > 1 ? obstacles.status()
                                           : At(Printable(models[0].path), obstacles.status()));
  std::vector<schema::Method*> sharing;
  for (schema::Method& method : methods) sharing.push_back(&method);
  ShareBuffers(sharing);
  for (size_t i = 0; i < models.size(); ++i)
    PTERON_RETURN_IF_ERROR(Keep(models[i].method, belongings[i]));
  return absl::OkStatus();
}

// What an earlier model has under the same key is not replaced: this one's becomes METHOD/KEY.
absl::Status Conversion::Keep(const std::string& method, const Belongings& belongings) {
  for (const std::string& path : belongings.weight_paths)
    PTERON_RETURN_IF_ERROR(output_.CheckSpares(path, "the model's weights"));
  owners_.push_back(belongings.owner);
  ProgramContents& program = output_.program();
  for (const auto& [key, text] : belongings.text_metadata) {
    if (program.notes.emplace(Text(schema::kMetadataNote, key), text).first->second != text)
      program.notes.emplace(Text(schema::kMetadataNote, method, "/", key), text);
  }
  for (const auto& [key, values] : belongings.metadata) {
    std::string name = key;
    while (std::ranges::count(program.methods, name, &schema::Method::name) > 0)
      name = Text(method, "/", name);
    program.methods.push_back(program.MetadataMethod(name, values));
  }
  for (const auto& [key, bytes] : belongings.attachments) {
    std::string name = key;
    while (!output_.attachments().emplace(name, Rope::Borrow({bytes})).second)
      name = Text(method, "/", name);
  }
  return absl::OkStatus();
}

absl::Status Conversion::AddProgram(const ProgramFile& file, const ExternalData& data) {
  PTERON_RETURN_IF_ERROR(At(file.name, CheckOptionsForProgram(options_)));
  PTERON_RETURN_IF_ERROR(data.VerifyChecksums(file, options_.progress));
  output_.shares_weights = std::ranges::count(file.methods, false, IsMetadata) > 1;
  PTERON_REQUIRE(options_.cache_dtype == DType::kFloat32 || !output_.shares_weights, file.name,
                 ": --cache needs a program with one method, since others may share its state");
  const bool has_forward = std::ranges::count(file.methods, "forward", &schema::Method::name) > 0;
  PTERON_REQUIRE(options_.calibrate.empty() || has_forward || !output_.shares_weights, file.name,
                 ": --calibrate needs a method 'forward', or only one method");
  PTERON_REQUIRE(options_.last_positions.empty() || has_forward || !output_.shares_weights,
                 file.name, ": --last needs a method 'forward', or only one method");
  std::map<std::string, schema::Method> converted;
  Obstacles obstacles;
  for (const schema::Method& method : file.methods) {
    if (IsMetadata(method)) continue;
    const std::string place = Text(file.name, ": method ", Quoted(method.name));
    if (const absl::Status runnable = stock::CheckRunnable(file, method, data); !runnable.ok()) {
      obstacles.Add(place, runnable);
      continue;
    }
    const absl::Status status = Catch([&] {
      if (IsNativeMethod(method)) Refuse("it is already native");
      Graph graph;
      graph.swappable_weights = output_.has_data_file();
      Time("import", &graph, [&] { LiftMethod(file, method, data, graph); });
      const bool is_main = method.name == "forward" || !output_.shares_weights;
      converted[method.name] = MethodOf(graph, method.name, is_main);
    });
    if (status.ok()) continue;
    if (options_.backend != Backend::kNative || quantizes() || !options_.last_positions.empty()) {
      obstacles.Add(place, status);
    } else {
      report_.warnings.push_back(Text(place, " is kept as it is: ", MessageOf(status)));
    }
  }
  PTERON_RETURN_IF_ERROR(obstacles.status());
  std::vector<schema::Method*> methods;
  for (auto& [name, method] : converted) methods.push_back(&method);
  ShareBuffers(methods);
  return CopyProgram(file, data, output_, converted);
}

absl::StatusOr<ConvertReport> Conversion::Write() {
  if (!has_caches_ && !report_.methods.empty() && options_.cache_dtype != DType::kFloat32)
    report_.warnings.emplace_back("--cache has no effect: no state is a cache");
  if (quantizes()) quantizer_.AddWarnings();
  absl::Status written;
  Time("write", nullptr, [&] { written = output_.Write(options_.progress); });
  PTERON_RETURN_IF_ERROR(written);
  report_.file_size = output_.program_size();
  report_.data_size = output_.data_size();
  return report_;
}

schema::Method Conversion::MethodOf(Graph& graph, const std::string& name, bool is_main) {
  SettleOrder(graph);
  if (is_main) KeepLastPositions(graph, options_.last_positions);
  ReportExpressions(graph, report_);
  if (!graph.states.empty()) Time("store caches", &graph, [&] { StoreStates(graph, name); });
  RunPasses(graph, name, is_main && !options_.calibrate.empty());
  schema::Method method;
  ConvertReport::Method described;
  Time("plan and encode", &graph, [&] {
    SettleOrder(graph);
    if (options_.backend != Backend::kNative) {
      method = StockMethodOf(graph, options_.backend, name, output_, report_);
      described = {stock::SignatureOf(method, name), FixedStatesOf(graph)};
      return;
    }
    const LoweredGraph lowered = LowerGraph(graph, &output_);
    described = {lowered.plan.MakeSignature(name), StateSpecsOf(lowered.plan)};
    method = NativeMethod(lowered.plan, lowered.stored, name, output_);
  });
  for (const std::string& warning : graph.warnings) {
    report_.warnings.push_back(output_.shares_weights ? Text("method ", Quoted(name), ": ", warning)
                                                      : warning);
  }
  if (report_.signature.method != "forward") {
    report_.signature = described.signature;
    report_.states = described.states;
  }
  report_.methods.push_back(std::move(described));
  return method;
}

void Conversion::StoreStates(Graph& graph, const std::string& name) {
  std::vector<Type> as_given;
  for (const Value& state : std::span(graph.main.inputs).last(graph.states.size()))
    as_given.push_back(state->type);
  has_caches_ |= StoreCaches(graph, options_.cache_dtype) > 0;
  states_.Add(name, graph, as_given);
}

void Conversion::RunPasses(Graph& graph, const std::string& name, bool takes_samples) {
  for (const Pass& pass : StandardPasses()) {
    // The quantiser knows weights by the linear layers that read them.
    const bool is_needed =
        pass.run == RemoveDeadNodes || (pass.run == ChooseProducts && quantizes());
    if ((options_.optimize || is_needed) &&
        (!pass.native_only || options_.backend == Backend::kNative))
      Time(pass.name, &graph, [&] {
        // A chain takes its nodes in their order.
        if (pass.run == FuseChains) SettleOrder(graph);
        pass.run(graph);
      });
    if (pass.run == FuseEpilogues && quantizes())
      Time("quantise", &graph, [&] { quantizer_.Quantize(graph, name, takes_samples); });
  }
  if (takes_samples) {
    Time("compare", &graph, [&] { quantizer_.ReportOutputErrors(graph); });
  } else if (has_samples_) {
    report_.warnings.push_back(Text("method ", Quoted(name), " is quantised without the samples"));
  }
}

void Conversion::Time(std::string_view name, const Graph* graph, absl::FunctionRef<void()> phase) {
  const auto start = std::chrono::steady_clock::now();
  phase();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (graph != nullptr && std::getenv("PTERON_VERIFY_GRAPHS") != nullptr) {
    const absl::Status sound = Catch([&] { VerifyGraph(*graph); });
    if (!sound.ok()) Throw(absl::StatusCode::kInternal, {"after ", name, ": ", MessageOf(sound)});
  }
  int64_t nodes = graph == nullptr && !report_.phases.empty() ? report_.phases.back().nodes : 0;
  if (graph != nullptr && graph->is_swept) {
    nodes = graph->swept_node_count;
  } else if (graph != nullptr) {
    ForEachNode(graph->main, [&](const Node&) { ++nodes; });
  }
  report_.phases.push_back({std::string(name), taken.count(), nodes});
}

}  // namespace pteron::converter
