#include "pteron/session.h"

#include <chrono>
#include <cstring>
#include <utility>

#include "base/bytes.h"
#include "base/status.h"
#include "executor/program_state.h"
#include "threadpool/team_tuner.h"
#include "threadpool/thread_count.h"

namespace pteron {
namespace {

ThreadCount CountFor(const SessionOptions& options, uint32_t recorded) {
  if (options.executor == nullptr) return ChooseThreadCount(options.threads, recorded);
  const ThreadCount all{std::clamp(options.executor->thread_count(), 1, ThreadPool::kMaxThreads),
                        ThreadCount::Reason::kExecutor};
  if (options.threads == 0 && recorded == 0) return all;
  const ThreadCount own = ChooseThreadCount(options.threads, recorded);
  return own.count <= all.count ? own : all;
}

}  // namespace

struct Session::Parts {
  absl::StatusOr<std::span<const TensorView>> Run(std::span<const TensorView> inputs,
                                                  const RunOptions& options) {
    PTERON_REQUIRE(options.outputs.empty() || options.outputs.size() == delivered.size(), "it has ",
                   Counted(delivered.size(), "output"), ", not ", options.outputs.size());
    const std::scoped_lock turn(StoreOf(*context->state).turn);
    if (exhausted) ReleaseMemory(inputs);
    context->BeginRun(options.cancel);
    if (context->cancelled()) return RunContext::Cancellation();
    PTERON_ASSIGN_OR_RETURN(const std::span<const TensorView> results,
                            tunes_team ? RunTuned(inputs) : runner->Run(inputs));
    return options.outputs.empty() ? results : Deliver(results, options.outputs);
  }

  absl::StatusOr<std::span<const TensorView>> RunTuned(std::span<const TensorView> inputs) {
    // Unsigned, since the shapes have not been checked yet.
    uint64_t sizes = 1;
    for (const TensorView& input : inputs) {
      for (const int64_t size : input.shape) sizes = sizes * 8191 + static_cast<uint64_t>(size);
    }
    if (std::exchange(tuned_sizes, sizes) != sizes) tuner = TeamTuner(threads.count);
    context->at_work = Team(*executor, tuner.threads());
    const auto start = std::chrono::steady_clock::now();
    absl::StatusOr<std::span<const TensorView>> results = runner->Run(inputs);
    if (results.ok()) tuner.Record(std::chrono::steady_clock::now() - start);
    return results;
  }

  // What a refused run had reserved would otherwise count against the next one. This waits for that
  // run, since its inputs may be earlier results.
  void ReleaseMemory(std::span<const TensorView> inputs) {
    ByteRanges needed;
    for (const TensorView& input : inputs)
      needed.Add({static_cast<const std::byte*>(input.data), 1});
    needed.Sort();
    runner->ReleaseMemory(needed);
    for (Pages* pages : {&context->scratch, &context->delegate_arena, &spare})
      context->Release(*pages, needed);
    exhausted = false;
  }

  absl::StatusOr<std::span<const TensorView>> Deliver(
      std::span<const TensorView> results, std::span<const std::span<std::byte>> buffers) {
    targets.Clear();
    for (const Bytes buffer : buffers) targets.Add(buffer);
    targets.Sort();
    int64_t spared = 0;
    for (size_t i = 0; i < results.size(); ++i) {
      const auto size = static_cast<int64_t>(results[i].byte_size());
      PTERON_REQUIRE(size <= std::ssize(buffers[i]), "output ", Quoted(signature.outputs[i].name),
                     " is ", results[i].dtype, results[i].shape, " and needs ", size,
                     " bytes, but its buffer has ", buffers[i].size());
      if (targets.Overlaps(BytesOf(results[i]))) spared += size;
    }
    // A result that repeats an input may lie in a buffer that another result is about to replace.
    if (spared > 0) PTERON_RETURN_IF_ERROR(context->Reserve(spare, spared));
    std::byte* next = spare.data();
    for (size_t i = 0; i < results.size(); ++i) {
      delivered[i] = results[i];
      if (!targets.Overlaps(BytesOf(results[i]))) continue;
      delivered[i].data = std::memcpy(next, results[i].data, results[i].byte_size());
      next += results[i].byte_size();
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const size_t size = delivered[i].byte_size();
      if (size > 0) std::memcpy(buffers[i].data(), delivered[i].data, size);
      delivered[i].data = buffers[i].data();
    }
    return std::span<const TensorView>(delivered);
  }

  std::shared_ptr<const Program::State> program;
  std::string place;
  Signature signature;
  ThreadCount threads;
  std::shared_ptr<Executor> executor;
  bool tunes_team = false;
  TeamTuner tuner;
  uint64_t tuned_sizes = 0;  // a hash of the inputs' shapes
  std::optional<RunContext> context;
  std::unique_ptr<Runner> runner;
  std::vector<TensorView> delivered;
  ByteRanges targets;  // the caller's buffers
  Pages spare;
  bool exhausted = false;  // whether the last run ran out of memory
};

Session::Session(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Session> Session::Create(const Program& program, const SessionOptions& options) try {
  PTERON_REQUIRE(options.threads >= 0 && options.threads <= ThreadPool::kMaxThreads,
                 "the thread count must be from 0 to ", ThreadPool::kMaxThreads, ", not ",
                 options.threads);
  auto parts = std::make_unique<Parts>();
  parts->program = program.state_;
  PTERON_ASSIGN_OR_RETURN(const size_t index, parts->program->FindRunnable(options.method));
  const RunnableMethod& method = **parts->program->methods[index];
  parts->place = parts->program->PlaceOf(index);
  parts->signature = method.MakeSignature(parts->program->file.methods[index].name);
  parts->delivered.resize(parts->signature.outputs.size());
  parts->targets.Reserve(parts->delivered.size());
  parts->threads = CountFor(options, program.recorded_threads().value_or(0));
  parts->executor = options.executor;
  if (parts->executor == nullptr) {
    PTERON_ASSIGN_OR_RETURN(parts->executor, ThreadPool::Create({.threads = parts->threads.count}));
    parts->tunes_team = parts->threads.count > 1;
    parts->tuner = TeamTuner(parts->threads.count);
  }
  parts->context.emplace(Team(*parts->executor, parts->threads.count), options);
  parts->context->program = parts->program;
  const std::scoped_lock turn(StoreOf(*parts->context->state).turn);
  parts->runner = method.NewRunner(*parts->context);
  PTERON_RETURN_IF_ERROR(At(parts->place, parts->runner->PlanAhead()));
  return Session(std::move(parts));
} catch (const std::bad_alloc&) {
  return OutOfMemory(program.state_->file.name);
}

absl::StatusOr<std::span<const TensorView>> Session::Run(std::span<const TensorView> inputs,
                                                         const RunOptions& options) try {
  absl::StatusOr<std::span<const TensorView>> results = parts_->Run(inputs, options);
  if (results.ok()) return results;
  parts_->exhausted |= absl::IsResourceExhausted(results.status());
  return At(parts_->place, results.status());
} catch (const std::bad_alloc&) {
  parts_->exhausted = true;
  return OutOfMemory(parts_->place);
}

const Signature& Session::signature() const { return parts_->signature; }

const std::shared_ptr<State>& Session::state() const { return parts_->context->state; }

ThreadCount Session::threads() const { return parts_->threads; }

int64_t Session::reserved_bytes() const {
  const std::scoped_lock turn(StoreOf(*parts_->context->state).turn);
  return parts_->context->reserved_bytes();
}

std::vector<OperatorProfile> Session::profile() const {
  std::vector<OperatorProfile> profile;
  parts_->runner->AppendProfile(profile);
  return profile;
}

}  // namespace pteron
