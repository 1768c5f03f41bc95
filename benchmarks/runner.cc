// Pteron's side of a race.
//
// Usage: pteron_runner INSTRUCTION_SET MODEL THREADS OUTPUT INPUT.npy...
// An empty instruction set means the best.
#include "benchmarks/racer.h"
#include "kernels/simd/simd.h"
#include "pteron/session.h"

namespace pteron {
namespace {

class SessionRacer final : public Racer {
 public:
  absl::Status Load(const std::string& model, int threads,
                    std::span<const TensorView> inputs) override {
    inputs_ = inputs;
    PTERON_ASSIGN_OR_RETURN(const Program program, Program::Open(model));
    PTERON_ASSIGN_OR_RETURN(session_, Session::Create(program, {.threads = threads}));
    return absl::OkStatus();
  }

  absl::StatusOr<TensorView> Run() override {
    PTERON_ASSIGN_OR_RETURN(const std::span<const TensorView> outputs, session_->Run(inputs_));
    return outputs[0];
  }

  int64_t arena_bytes() const override { return session_->reserved_bytes(); }

 private:
  std::span<const TensorView> inputs_;
  std::optional<Session> session_;
};

absl::Status RaceOnSession(std::span<const std::string> arguments) {
  PTERON_REQUIRE(!arguments.empty(), "expected an instruction set");
  PTERON_REQUIRE(kernels::simd::ForceTarget(arguments[0]), "there is no instruction set ",
                 Quoted(arguments[0]), " here");
  SessionRacer racer;
  return Race(racer, arguments.subspan(1));
}

}  // namespace
}  // namespace pteron

int main(int argc, char** argv) {
  const absl::Status status =
      pteron::RaceOnSession(std::vector<std::string>(argv + 1, argv + argc));
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
