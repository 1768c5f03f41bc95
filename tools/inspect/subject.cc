#include "tools/inspect/subject.h"

#include <algorithm>

#include "converter/core/output.h"
#include "converter/import/weights/weight_file.h"
#include "loader/xnnpack_blob.h"
#include "plan/native_method.h"
#include "plan/state_flow.h"
#include "plan/stock_method.h"
#include "schema/file_format.h"

namespace pteron::tools {
namespace {

template <typename T>
absl::Status Keep(absl::StatusOr<T> result, std::optional<T>& kept) {
  if (!result.ok()) return result.status();
  kept = *std::move(result);
  return absl::OkStatus();
}

stock::DelegateInputs InputsOfDelegates(const InspectedMethod& method) {
  stock::DelegateInputs inputs(method.delegates.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!method.delegates[i].graph) continue;
    for (const xnnpack::Value& value : method.delegates[i].graph->values) {
      if (value.is_input) inputs[i].push_back(value.argument);
    }
  }
  return inputs;
}

void InspectMethods(const ProgramFile& file, Subject& subject) {
  size_t delegate_count = 0;
  for (const schema::Method& method : file.methods) {
    InspectedMethod& inspected = subject.methods.emplace_back(InspectedMethod{&method});
    for (const schema::Delegate& delegate : method.delegates) {
      InspectedDelegate& inside = inspected.delegates.emplace_back(
          InspectedDelegate{&delegate, delegate_count++, file.delegate_blobs[delegate.blob]});
      if (delegate.backend != xnnpack::kBackend) continue;
      inside.status = Keep(DecodeXnnpackBlob(inside.blob), inside.graph);
    }
    if (!IsNativeMethod(method)) {
      inspected.buffers = stock::FindMutableBuffers(file, method, InputsOfDelegates(inspected));
      continue;
    }
    InspectedDelegate& native = inspected.delegates[method.chains[0].instructions[0].target];
    native.status = Keep(DecodeNativeMethod(file, method, nullptr), native.plan);
  }
}

}  // namespace

const Plan* InspectedMethod::plan() const {
  for (const InspectedDelegate& delegate : delegates) {
    if (delegate.plan) return &*delegate.plan;
  }
  return nullptr;
}

std::vector<TensorSpec> InspectedMethod::states() const {
  if (plan() != nullptr) return StateSpecsOf(*plan());
  std::vector<TensorSpec> specs;
  for (const stock::MutableBuffer& buffer : buffers)
    specs.emplace_back(stock::SpecOf(*buffer.tensor, "")).name = buffer.name;
  return specs;
}

Signature InspectedMethod::signature() const {
  return plan() != nullptr ? plan()->MakeSignature(method->name)
                           : stock::SignatureOf(*method, method->name);
}

absl::Status Subject::CheckSparedBy(const std::string& output) const {
  for (const std::string& path : paths) {
    PTERON_REQUIRE(!converter::IsSameFile(path, output), Printable(output),
                   ": the output would replace the input");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<const Subject>> OpenSubject(const std::string& path) {
  PTERON_ASSIGN_OR_RETURN(const SharedBytes bytes, MapFile(path));
  return OpenSubject(bytes, path);
}

absl::StatusOr<std::unique_ptr<const Subject>> OpenSubject(const SharedBytes& bytes,
                                                           const std::string& path) {
  auto subject = std::make_unique<Subject>();
  subject->name = Printable(path);
  subject->paths = {path};
  if (converter::HoldsOnlyWeights(schema::DetectFormat(bytes.bytes))) {
    TensorFile& file = subject->weights.emplace();
    PTERON_ASSIGN_OR_RETURN(file, converter::LoadWeightFile(bytes, path));
    subject->format = file.format;
    subject->size = file.size;
    subject->runtime = file.runtime;
    subject->notes = file.notes;
    subject->paths.insert(subject->paths.end(), file.shard_paths.begin(), file.shard_paths.end());
    return subject;
  }
  ProgramFile& file = subject->program.emplace();
  PTERON_ASSIGN_OR_RETURN(file, LoadProgramFile(bytes, subject->name));
  PTERON_ASSIGN_OR_RETURN(subject->notes, file.ReadNotes());
  subject->format = file.bundle_size > 0 ? "bundled program (BP08, ET12)" : "program (ET12)";
  subject->size = bytes.bytes.size();
  subject->runtime = file.header.runtime;
  InspectMethods(file, *subject);
  return subject;
}

}  // namespace pteron::tools
