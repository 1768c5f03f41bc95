#include "tools/inspect/verify.h"

#include <algorithm>

#include "executor/program_state.h"
#include "executor/stock/stock_method.h"
#include "loader/unknown_fields.h"
#include "plan/check_constants.h"
#include "schema/native_header.h"
#include "tools/inspect/stock_rules.h"
#include "tools/inspect/stored_tensors.h"

namespace pteron::tools {
namespace {

class Verifier {
 public:
  Verifier(const VerifyOptions& options, Verdict& verdict) : options_(options), verdict_(verdict) {}

  bool Passes(std::string_view place, const absl::Status& status) {
    if (!status.ok())
      verdict_.problems.emplace_back(MessageOf(place.empty() ? status : At(place, status)));
    return status.ok();
  }

  void CheckWeights(const Subject& subject, const TensorFile& file) {
    CheckSum(file.name, file.file.bytes, file.runtime);
    Passes(file.name, file.completeness);
    for (const std::string& fault : file.faults) Passes(file.name, Invalid(fault));
    verdict_.notes.insert(verdict_.notes.end(), file.remarks.begin(), file.remarks.end());
    for (const StoredTensor& tensor : StoredTensorsOf(subject)) {
      if (tensor.format->is_packed() && tensor.bytes)
        Passes(Text(file.name, ": tensor ", Quoted(tensor.name)),
               tensor.format->Check(tensor.Packed()));
      if (!tensor.has_unknown_packing) continue;
      Passes(file.name,
             Unsupported("tensor ", Quoted(tensor.name), " is ", Printable(tensor.type_text),
                         ", which is no packed form that this release of Pteron knows"));
    }
    if (options_.target || !options_.data.empty()) {
      Passes(file.name,
             Invalid("it holds only weights; --data, --target and --operators are for programs"));
    }
  }

  void CheckProgram(const Subject& subject, const ProgramFile& file) {
    CheckSum(file.name, file.file.bytes, file.header.runtime);
    // Whatever else is wrong then follows from the damage.
    if (!verdict_.problems.empty()) return;
    const absl::StatusOr<ExternalData> data = ExternalData::Load(options_.data, file);
    if (!Passes("", data.status())) return;
    for (const TensorFile& each : data->files()) CheckSum(each.name, each.file.bytes, each.runtime);
    if (!verdict_.problems.empty()) return;
    for (const InspectedMethod& method : subject.methods) CheckMethod(file, method, *data);
    if (!external_keys_.empty()) {
      verdict_.notes.push_back(Text(
          Counted(std::ssize(external_keys_), "external tensor"),
          options_.data.empty() ? " not checked: give the .ptd file with --data" : " checked"));
    }
    if (const std::string unknown = FindUnknownField(file); !unknown.empty())
      verdict_.notes.push_back(Text("it has ", unknown, ", which is not checked"));
    if (!options_.target || options_.target->is_pteron) return;
    for (std::string& obstacle : StockObstacles(subject, file, data->files()))
      verdict_.obstacles.push_back(std::move(obstacle));
    if (verdict_.missing_backends.contains(std::string(schema::kNativeBackend))) {
      verdict_.notes.push_back(
          Text("an app gets ", schema::kNativeBackend, " by linking pteron::executorch"));
    }
  }

 private:
  void CheckSum(const std::string& name, Bytes file,
                const std::optional<schema::RuntimeBlock>& block) {
    if (!block || !block->checksum) {
      verdict_.notes.push_back(name + " has no checksum, so its weights are not checked");
    } else if (Passes(name, VerifyChecksum(file, block, options_.progress))) {
      verdict_.notes.push_back(Text("the checksum of ", name, " matches"));
    }
  }

  void CheckMethod(const ProgramFile& file, const InspectedMethod& inspected,
                   const ExternalData& data) {
    const schema::Method& method = *inspected.method;
    const std::string name = "method " + Quoted(method.name);
    const std::string place = Text(file.name, ": ", name);
    const size_t known_problems = verdict_.problems.size();
    for (const schema::Value& value : method.values) {
      const auto* tensor = std::get_if<schema::Tensor>(&value);
      if (tensor == nullptr || !tensor->external) continue;
      const bool is_new = external_keys_.insert(tensor->name).second;
      if (is_new && !options_.data.empty()) Passes(file.name, data.Resolve(*tensor).status());
    }
    for (const InspectedDelegate& delegate : inspected.delegates) {
      const std::string where = Text(place, ": delegate ", delegate.index);
      // A target tells what it lacks in its own terms.
      if (absl::IsUnimplemented(delegate.status) && options_.target) {
        verdict_.notes.push_back(
            Text("delegate ", delegate.index, " not checked: ", MessageOf(delegate.status)));
      } else if (Passes(where, delegate.status) && delegate.graph) {
        CheckNamedConstants(where, *delegate.graph, file, data);
      }
    }
    // These are checked even if the data file is not at hand.
    if (inspected.plan() != nullptr) Passes(place, CheckConstants(*inspected.plan()));
    if (verdict_.problems.size() > known_problems) return;

    const Extensions none;
    const absl::Status prepared = PrepareMethod(file, method, data, none).status();
    if (!absl::IsUnimplemented(prepared) && !absl::IsNotFound(prepared)) Passes(place, prepared);
    if (!options_.target) return;
    if (!options_.target->is_pteron) return CheckStockMethod(method, *options_.target);
    if (!absl::IsUnimplemented(prepared)) return;
    const std::vector<std::string> operators = stock::MissingOperators(method, none);
    const std::vector<std::string> backends = stock::MissingBackends(method, none);
    verdict_.missing_operators.insert(operators.begin(), operators.end());
    verdict_.missing_backends.insert(backends.begin(), backends.end());
    if (operators.empty() && backends.empty())
      verdict_.obstacles.emplace_back(MessageOf(At(name, prepared)));
  }

  void CheckNamedConstants(const std::string& place, const xnnpack::Graph& graph,
                           const ProgramFile& file, const ExternalData& data) {
    if (!Passes(place, data.CheckConstants(graph))) return;
    for (const xnnpack::Value& value : graph.values) {
      for (const auto& constant : {value.constant, value.quantization.stored_scales}) {
        if (!constant || !constant->key) continue;
        const std::string& key = *constant->key;
        if (!file.FindNamed(key)) external_keys_.insert(key);
        const std::optional<Bytes> bytes = data.FindNamed(key, file);
        if (!bytes && !options_.data.empty())
          Passes(place, Invalid("no data file has ", Quoted(key)));
        if (bytes && bytes->size() != constant->size) {
          Passes(place,
                 Invalid(Quoted(key), " has ", bytes->size(), " bytes, not ", constant->size));
        }
      }
    }
  }

  void CheckStockMethod(const schema::Method& method, const Target& target) {
    for (const schema::Operator& op : method.operators) {
      if (!target.operators.contains(op.FullName()))
        verdict_.missing_operators.insert(op.FullName());
    }
    for (const schema::Delegate& delegate : method.delegates) {
      if (!target.backends.contains(delegate.backend))
        verdict_.missing_backends.insert(delegate.backend);
    }
  }

  const VerifyOptions& options_;
  Verdict& verdict_;
  std::set<std::string> external_keys_;
};

}  // namespace

Verdict Verify(const std::string& path, const VerifyOptions& options) {
  Verdict verdict;
  Verifier verifier(options, verdict);
  const auto opened = OpenSubject(path);
  if (!verifier.Passes("", opened.status())) return verdict;
  const Subject& subject = **opened;
  if (subject.weights) verifier.CheckWeights(subject, *subject.weights);
  if (subject.program) verifier.CheckProgram(subject, *subject.program);
  return verdict;
}

}  // namespace pteron::tools
