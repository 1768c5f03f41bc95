// Writes a program that calls a delegate of the app's own, then loads and runs it.
// Usage: custom_delegate OUT.pte
#include <pteron/builder.h>
#include <pteron/session.h>

#include <cstring>
#include <iostream>

namespace {

using pteron::DType;

absl::Status Write(const char* path) {
  const float factor = 10;
  const absl::Cord blob(absl::string_view(reinterpret_cast<const char*>(&factor), sizeof(factor)));
  pteron::ProgramBuilder builder;
  const auto input = builder.AddInput(DType::kFloat32, {3});
  const auto output = builder.AddTensor(DType::kFloat32, {3});
  builder.CallDelegate("ScaleBackend", blob, {input}, {output});
  builder.AddOutput(output);
  return builder.Write(path);
}

// The blob and the arguments come from a file, so both are checked.
absl::StatusOr<pteron::CustomFunction> LoadScale(const pteron::DelegateData& data) {
  float factor = 0;
  if (data.blob.size() != sizeof(factor)) return absl::InvalidArgumentError("expected one float");
  std::memcpy(&factor, data.blob.data(), sizeof(factor));
  return [factor](pteron::CustomCall& call) {
    const auto input = call.Input(0);
    if (!input.ok()) return input.status();
    if (input->dtype != DType::kFloat32) return absl::InvalidArgumentError("expected floats");
    const auto output = call.Output(1, DType::kFloat32, input->shape);
    if (!output.ok()) return output.status();
    auto* next = static_cast<float*>(*output);
    for (const float value : input->elements<float>()) *next++ = value * factor;
    return absl::OkStatus();
  };
}

absl::Status Run(const char* path) {
  pteron::OpenOptions options;
  options.extensions.delegates["ScaleBackend"] = LoadScale;
  const auto program = pteron::Program::Open(path, options);
  if (!program.ok()) return program.status();
  auto session = pteron::Session::Create(*program);
  if (!session.ok()) return session.status();
  const int64_t shape[] = {3};
  const float input[] = {1, 2, 3};
  const auto outputs = session->Run({{DType::kFloat32, shape, input}});
  if (!outputs.ok()) return outputs.status();
  const auto result = outputs->front().elements<float>();
  std::cout << result[0] << " " << result[1] << " " << result[2] << "\n";
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const char* path = argc > 1 ? argv[1] : "scale.pte";
  absl::Status status = Write(path);
  if (status.ok()) status = Run(path);
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
