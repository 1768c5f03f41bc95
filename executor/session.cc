#include "pteron/session.h"

#include "base/process.h"
#include "executor/interpreter.h"
#include "executor/program_state.h"
#include "threadpool/thread_pool.h"

namespace pteron {
namespace {

// A file may come from anywhere, so its count is only a wish.
int ChooseThreadCount(int requested, uint32_t recorded) {
  if (requested != 0) return requested;
  if (recorded == 1) return 1;
  const int usable = std::min(UsableCpuCount(), ThreadPool::kMaxThreads);
  return recorded == 0 ? usable : static_cast<int>(std::min<int64_t>(recorded, usable));
}

}  // namespace

struct Session::State {
  std::shared_ptr<const Program::State> program;
  std::string place;
  Signature signature;
  std::unique_ptr<ThreadPool> pool;
  std::unique_ptr<Interpreter> interpreter;
};

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Session> Session::Create(const Program& program, const SessionOptions& options) {
  auto state = std::make_unique<State>();
  state->program = program.state_;
  PTERON_ASSIGN_OR_RETURN(const size_t method, state->program->FindRunnable(options.method));
  const Plan& plan = *state->program->plans[method];
  state->place = state->program->PlaceOf(method);
  state->signature = plan.MakeSignature(state->program->file.methods[method].name);
  PTERON_ASSIGN_OR_RETURN(
      state->pool, ThreadPool::Create(
                       ChooseThreadCount(options.threads, program.recorded_threads().value_or(0))));
  state->interpreter = std::make_unique<Interpreter>(plan, *state->pool, options.profile);
  PTERON_RETURN_IF_ERROR(At(state->place, state->interpreter->PlanAhead()));
  return Session(std::move(state));
}

absl::StatusOr<std::span<const TensorView>> Session::Run(std::span<const TensorView> inputs) {
  absl::StatusOr<std::span<const TensorView>> results = state_->interpreter->Run(inputs);
  if (!results.ok()) return At(state_->place, results.status());
  return results;
}

const Signature& Session::signature() const { return state_->signature; }
int Session::thread_count() const { return state_->pool->thread_count(); }
std::vector<OperatorProfile> Session::profile() const { return state_->interpreter->Profile(); }

}  // namespace pteron
