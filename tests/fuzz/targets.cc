#include "tests/fuzz/targets.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "converter/backends/native/lower.h"
#include "converter/backends/stock/backend.h"
#include "converter/core/error.h"
#include "converter/import/arrays/literal.h"
#include "converter/import/arrays/npz.h"
#include "converter/import/onnx/import.h"
#include "converter/import/onnx/lone_tensor.h"
#include "converter/import/pt2/formula.h"
#include "converter/import/pt2/import.h"
#include "converter/import/pte/lift.h"
#include "converter/passes/passes.h"
#include "converter/passes/store_caches.h"
#include "cord/os/paths.h"
#include "executor/program_state.h"
#include "executor/saved_state.h"
#include "plan/native_method.h"
#include "pteron/session.h"
#include "shape/expr_text.h"
#include "shape/pool.h"
#include "tools/inspect/dump.h"
#include "tools/inspect/stored_tensors.h"

namespace pteron::test {
namespace {

constexpr int64_t kMostBytes = 1 << 18;

bool Inspect(Bytes bytes) {
  const auto subject = tools::OpenSubject(Copy(bytes), "input");
  if (!subject.ok()) return false;
  DumpText(**subject, true);
  DumpHtml(**subject).IgnoreError();
  for (const tools::StoredTensor& tensor : StoredTensorsOf(**subject)) {
    if (tensor.bytes)
      tensor.Elements().ForEachBlock(4096, [](Bytes) { return absl::OkStatus(); }).IgnoreError();
  }
  return true;
}

bool MatchProfile(Bytes bytes) {
  const absl::StatusOr<tools::Profile> profile = tools::ParseProfile(Copy(bytes).bytes, "input");
  if (!profile.ok()) return false;
  using tools::Dataflow;
  Dataflow flow;
  flow.Add({.op = "pteron::linear", .name = "y", .step_sizes = std::vector<int64_t>{-1, 3}});
  flow.Add({.kind = Dataflow::Kind::kGroup, .op = "XnnpackBackend", .name = "instruction 0"});
  return AddTimes(*profile, flow).ok();
}

bool RunMethod(const Program& program, const std::string& name) {
  absl::StatusOr<Session> session = Session::Create(
      program,
      {.method = name, .threads = 1, .memory_limit = 4 * kMostBytes, .iteration_limit = 20});
  if (!session.ok()) return false;
  const std::vector<std::byte> zeros(kMostBytes);
  std::vector<std::vector<int64_t>> shapes;
  std::vector<TensorView> inputs;
  shapes.reserve(session->signature().inputs.size());
  for (const TensorSpec& spec : session->signature().inputs) {
    std::vector<int64_t>& shape = shapes.emplace_back();
    for (const Dimension& dim : spec.shape)
      shape.push_back(std::clamp<int64_t>(2, dim.min, dim.max));
    if (CheckedByteSize(spec.dtype, shape).value_or(kMostBytes) >= kMostBytes) return false;
    inputs.push_back({spec.dtype, shape, zeros.data()});
  }
  if (!session->Run(inputs).ok()) return false;
  State& state = *session->state();
  if (!state.Restore(*state.Save()).ok()) std::abort();
  state.Truncate(1).IgnoreError();
  return session->Run(inputs).ok();
}

bool LoadAndRun(Bytes bytes) {
  const SharedBytes file = Copy(bytes);
  const absl::StatusOr<Program> program = Program::Open(Source::Memory(file.bytes, file.owner));
  if (!program.ok()) return false;
  program->metadata();
  return std::ranges::count_if(program->method_names(), [&](const std::string& name) {
           return RunMethod(*program, name);
         }) > 0;
}

// Nothing is written: the output is never committed.
bool ConvertGraph(Bytes bytes, absl::FunctionRef<void(converter::Graph&)> import) {
  return converter::Catch([&] {
           converter::Graph graph;
           import(graph);
           StoreCaches(graph, bytes.size() % 5 == 0 ? DType::kFloat16 : DType::kFloat32);
           for (const converter::Pass& pass : converter::StandardPasses()) {
             // Only at times, since the stock backends refuse what these make.
             if (!pass.native_only || bytes.size() % 3 == 0) pass.run(graph);
           }
           converter::Output output = converter::Check(converter::Output::Create(
               os::TextOf(std::filesystem::temp_directory_path() / "pteron-fuzz"), "", {}));
           LowerGraph(graph, &output);
           ConvertReport report;
           const Backend stock = bytes.size() % 2 == 0 ? Backend::kXnnpack : Backend::kPortable;
           converter::Catch([&] {
             StockMethodOf(graph, stock, "forward", output, report);
           }).IgnoreError();
         })
      .ok();
}

bool ImportOnnx(Bytes bytes) {
  return ConvertGraph(bytes, [&](converter::Graph& graph) {
    ConvertOptions options;
    if (AsText(bytes).find("present") != std::string_view::npos)
      options.states = {{"present*", "past*"}};
    converter::onnx::Import(Copy(bytes), "absent/input", options, graph);
  });
}

bool ImportArchive(Bytes bytes) {
  return ConvertGraph(
      bytes, [&](converter::Graph& graph) { converter::pt2::Import(Copy(bytes), {}, graph); });
}

// A zip file of stored members, with no checksums.
std::string Zipped(std::initializer_list<std::pair<std::string_view, std::string_view>> members) {
  const auto number = [](uint64_t value, size_t size) {
    return std::string(reinterpret_cast<const char*>(&value), size);
  };
  std::string body;
  std::string directory;
  for (const auto& [name, data] : members) {
    const std::string header =
        Text(number(20, 2), number(0, 8), number(0, 4), number(data.size(), 4),
             number(data.size(), 4), number(name.size(), 4));
    directory += Text("PK\1\2", number(20, 2), header, number(0, 8), number(0, 2),
                      number(body.size(), 4), name);
    body += Text("PK\3\4", header, name, data);
  }
  return Text(body, directory, "PK\5\6", number(0, 4), number(members.size(), 2),
              number(members.size(), 2), number(directory.size(), 4), number(body.size(), 4),
              number(0, 2));
}

// The JSON alone, so that a change of its length leaves the archive sound.
bool ImportArchivedGraph(Bytes bytes) {
  return ImportArchive(AsBytes(Zipped({{"archive_format", "pt2"},
                                       {"archive_version", "0"},
                                       {"models/model.json", AsText(bytes)}})));
}

bool EvaluateFormula(Bytes bytes) {
  shape::Pool pool;
  const shape::Expr symbols[] = {pool.NewSymbol("a", {0, 1000}), pool.NewSymbol("b", {})};
  return converter::Catch([&] {
           converter::pt2::EvaluateGuard(
               AsText(bytes), [&](const std::string& name) { return symbols[name.size() % 2]; });
         })
      .ok();
}

bool Lift(Bytes bytes) {
  const absl::StatusOr<ProgramFile> file = LoadProgramFile(Copy(bytes), "input");
  const ExternalData data;
  if (!file.ok() || file->methods.empty() || IsNativeMethod(file->methods[0]) ||
      !PrepareMethod(*file, file->methods[0], data, {}).ok())
    return false;
  return ConvertGraph(
      bytes, [&](converter::Graph& graph) { LiftMethod(*file, file->methods[0], data, graph); });
}

bool LiftOneCall(Bytes bytes) {
  return ConvertGraph(bytes, [&](converter::Graph& graph) { LiftKernelCall(bytes, graph); });
}

bool ParseShape(Bytes bytes) {
  shape::Pool pool;
  const absl::StatusOr<shape::Expr> expr = ParseExpr(AsText(bytes), pool);
  return expr.ok() && !ToString(*expr).empty();
}

bool ParseLiteral(Bytes bytes) {
  constexpr DType kTypes[] = {DType::kFloat16, DType::kInt8, DType::kUInt64, DType::kBool};
  const TensorSpec spec{"", kTypes[bytes.size() % 4], std::vector<Dimension>(bytes.size() % 5)};
  const absl::StatusOr<converter::Array> array = converter::ParseLiteral(AsText(bytes), spec);
  if (array.ok() && array->view().byte_size() != array->bytes.size()) std::abort();
  return array.ok();
}

constexpr FuzzTarget kTargets[] = {
    {"inspect", Inspect},  // .pte with its native and XNNPACK blobs, .ptd, safetensors and GGUF
    {"profile", MatchProfile},
    {"run", LoadAndRun},
    {"lift", Lift},
    {"onnx", ImportOnnx},
    {"pt2", ImportArchive},
    {"pt2_graph", ImportArchivedGraph},
    {"formula", EvaluateFormula},
    {"npy", [](Bytes bytes) { return converter::ParseNpy(Copy(bytes).bytes).ok(); }},
    {"npz", [](Bytes bytes) { return converter::ParseNpz(Copy(bytes)).ok(); }},
    {"tensor", [](Bytes bytes) { return converter::onnx::ReadLoneTensor(Copy(bytes)).ok(); }},
    {"literal", ParseLiteral},
    {"state", [](Bytes bytes) { return DecodeState(Copy(bytes).bytes).ok(); }},
    {"shape", ParseShape},
    {"kernel", CallKernel},
    {"rule", LiftOneCall},
};

}  // namespace

SharedBytes Copy(Bytes bytes) {
  const auto owner = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {*owner, owner};
}

std::span<const FuzzTarget> FuzzTargets() { return kTargets; }

}  // namespace pteron::test
