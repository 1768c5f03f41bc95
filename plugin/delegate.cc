#include "plugin/delegate.h"

#include <algorithm>

#include "base/status.h"
#include "plan/check_constants.h"
#include "plan/native_decoder.h"

namespace pteron::plugin {

Delegate::Delegate(Bytes blob, Plan plan, const Options& options)
    : blob_(blob),
      plan_(std::move(plan)),
      most_threads_(options.threads > 0 ? options.threads : ThreadPool::kMaxThreads),
      share_(plan_.shares_states ? options.state_owner : nullptr, options.method),
      shapes_(plan_.input_count()),
      inputs_(plan_.input_count()),
      results_(plan_.output_count()) {}

absl::StatusOr<std::unique_ptr<Delegate>> Delegate::Load(Bytes blob, const Options& options) {
  PTERON_ASSIGN_OR_RETURN(Plan plan, DecodeNativeBlob(blob));
  return std::unique_ptr<Delegate>(new Delegate(blob, std::move(plan), options));
}

// Stock shows a delegate its arguments only when it calls it.
absl::Status Delegate::Bind(Arguments arguments) {
  PTERON_REQUIRE(arguments.size() >= inputs_.size() + results_.size(), "the call has ",
                 Counted(arguments.size(), "argument"), ", too few for ",
                 Counted(inputs_.size(), "input"), " and ", Counted(results_.size(), "output"));
  std::vector<std::optional<StoredArgument>> stored(arguments.size() - results_.size());
  constants_.Clear();
  constants_.Add(blob_);
  for (size_t i = 0; i < arguments.size(); ++i) {
    PTERON_REQUIRE(arguments[i]->isTensor(), "argument ", i, " of the call is not a tensor");
    if (i < inputs_.size() || i >= stored.size()) continue;
    const executorch::aten::Tensor& tensor = arguments[i]->toTensor();
    const auto* const data = static_cast<const std::byte*>(tensor.const_data_ptr());
    if (data == nullptr && tensor.nbytes() > 0) continue;
    stored[i] = {data, tensor.nbytes()};
    constants_.Add({data, tensor.nbytes()});
  }
  constants_.Sort();
  PTERON_ASSIGN_OR_RETURN(plan_, DecodeNativeBlob(blob_, stored));
  PTERON_RETURN_IF_ERROR(CheckConstants(plan_));
  outputs_.reserve(results_.size());
  for (executorch::runtime::EValue* output : arguments.last(results_.size()))
    outputs_.emplace_back(*output);
  is_bound_ = true;
  return absl::OkStatus();
}

absl::Status Delegate::Run(Arguments arguments) {
  if (!is_bound_) PTERON_RETURN_IF_ERROR(Bind(arguments));
  const int threads = std::min(pool_.thread_count(), most_threads_);
  const std::scoped_lock turn(StoreOf(*share_.state()).turn);
  if (engine_ == nullptr || engine_->context.team.size() != threads) {
    auto engine = std::make_unique<Engine>(plan_, Team(pool_, threads),
                                           SessionOptions{.state = share_.state()});
    PTERON_RETURN_IF_ERROR(engine->interpreter.PlanAhead());
    if (retired_ == nullptr) retired_ = std::move(engine_);
    engine_ = std::move(engine);
  }
  PTERON_RETURN_IF_ERROR(pool_.Lend(threads, [&] { return RunOn(*engine_, arguments); }));
  retired_.reset();
  return absl::OkStatus();
}

absl::Status Delegate::RunOn(Engine& engine, Arguments arguments) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const executorch::aten::Tensor& tensor = arguments[i]->toTensor();
    PTERON_REQUIRE(tensor.dim() <= kMaxRank, "input ", Quoted(plan_.input_names[i]),
                   " has a rank above the limit of ", kMaxRank);
    shapes_[i] = {};
    for (const int64_t size : tensor.sizes()) shapes_[i].push_back(size);
    inputs_[i] = {static_cast<DType>(tensor.scalar_type()), shapes_[i].span(),
                  tensor.const_data_ptr()};
  }
  engine.context.BeginRun(nullptr);
  PTERON_ASSIGN_OR_RETURN(const std::span<const TensorView> results,
                          engine.interpreter.Run(inputs_));
  return Deliver(engine, results);
}

// An app may write to an output, and expects it to outlast the inputs and other methods' runs. So
// a result that merely repeats a constant, an input or a state is copied first.
absl::Status Delegate::Deliver(Engine& engine, std::span<const TensorView> results) {
  changing_.Clear();
  for (const TensorView& input : inputs_) changing_.Add(BytesOf(input));
  for (const StateSlot& slot : StoreOf(*share_.state()).slots())
    changing_.Add(BytesOf(slot.pages()));
  changing_.Sort();
  for (size_t i = 0; i < results.size(); ++i) {
    results_[i] = {results[i].dtype, Layout::kRowMajor, Shape(results[i].shape),
                   const_cast<void*>(results[i].data)};
  }
  const auto is_borrowed = [&](const Tensor& result) {
    return changing_.Overlaps(BytesOf(result.view())) ||
           constants_.Overlaps(BytesOf(result.view()));
  };
  std::swap(copies_[0], copies_[1]);
  PTERON_RETURN_IF_ERROR(engine.context.SetAside(results_, is_borrowed, copies_[0]));
  for (size_t i = 0; i < results_.size(); ++i) {
    if (const absl::Status status = outputs_[i].Set(results_[i]); !status.ok())
      return At(Text("output ", Quoted(plan_.output_names[i])), status);
  }
  return absl::OkStatus();
}

}  // namespace pteron::plugin
