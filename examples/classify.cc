// From a file to a result. Usage: classify digits.pte
#include <pteron/session.h>

#include <algorithm>
#include <iostream>

namespace {

// clang-format off
constexpr float kSeven[] = {0, 0, 1, 1, 1, 1, 1, 0,
                            0, 0, 0, 0, 0, 1, 1, 0,
                            0, 0, 0, 0, 0, 1, 0, 0,
                            0, 0, 1, 1, 1, 1, 1, 0,
                            0, 0, 0, 0, 1, 0, 0, 0,
                            0, 0, 0, 1, 1, 0, 0, 0,
                            0, 0, 0, 1, 0, 0, 0, 0,
                            0, 0, 1, 1, 0, 0, 0, 0};
// clang-format on

absl::Status Classify(const char* path) {
  const auto program = pteron::Program::Open(path);
  if (!program.ok()) return program.status();
  auto session = pteron::Session::Create(*program);
  if (!session.ok()) return session.status();
  const int64_t shape[] = {1, 1, 8, 8};
  const auto outputs = session->Run({{pteron::DType::kFloat32, shape, kSeven}});
  if (!outputs.ok()) return outputs.status();
  const auto scores = outputs->front().elements<float>();
  std::cout << "digit " << std::max_element(scores.begin(), scores.end()) - scores.begin() << "\n";
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Classify(argc > 1 ? argv[1] : "digits.pte");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
