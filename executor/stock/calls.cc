#include "executor/stock/calls.h"

#include <algorithm>
#include <exception>
#include <new>

#include "base/bytes.h"
#include "base/status.h"
#include "kernels/core/invocation.h"
#include "ops/language.h"

namespace pteron::stock {
namespace {

using Kind = Slot::Kind;

class TableCall final : public CustomCall {
 public:
  TableCall(std::span<const int32_t> arguments, ValueTable& values, const Team& team)
      : arguments_(arguments), values_(values), team_(team) {}

  size_t argument_count() const override { return arguments_.size(); }

  absl::StatusOr<TensorView> Input(size_t i) const override {
    PTERON_RETURN_IF_ERROR(Expect(i, Kind::kTensor, Kind::kTensor, "a tensor"));
    PTERON_ASSIGN_OR_RETURN(const LiveTensor* live, values_.Readable(arguments_[i]));
    return live->tensor.view();
  }

  absl::StatusOr<int64_t> Integer(size_t i) const override {
    PTERON_RETURN_IF_ERROR(Expect(i, Kind::kInt, Kind::kBool, "an integer"));
    return values_[arguments_[i]].integer;
  }

  absl::StatusOr<double> Real(size_t i) const override {
    PTERON_RETURN_IF_ERROR(Expect(i, Kind::kDouble, Kind::kInt, "a number"));
    return values_[arguments_[i]].AsReal();
  }

  absl::StatusOr<std::vector<int64_t>> Integers(size_t i) const override {
    PTERON_RETURN_IF_ERROR(Expect(i, Kind::kIntList, Kind::kIntList, "a list of integers"));
    ListStorage storage;
    PTERON_RETURN_IF_ERROR(values_.Bind(arguments_[i], storage).status());
    return std::move(storage.integers);
  }

  absl::StatusOr<std::string_view> String(size_t i) const override {
    PTERON_RETURN_IF_ERROR(Expect(i, Kind::kString, Kind::kString, "a string"));
    return std::get<std::string>(*values_[arguments_[i]].literal);
  }

  absl::StatusOr<void*> Output(size_t i, DType dtype, std::span<const int64_t> shape) override {
    PTERON_RETURN_IF_ERROR(Expect(i, Kind::kTensor, Kind::kTensor, "a tensor"));
    PTERON_REQUIRE(shape.size() <= kMaxRank, "argument ", i, " cannot have rank ", shape.size());
    LiveTensor& live = *values_[arguments_[i]].tensor;
    const absl::Status status = values_.PrepareForWriting(live, dtype, Shape(shape));
    if (!status.ok()) return At(Text("argument ", i), status);
    return live.tensor.data;
  }

  void ParallelFor(int64_t tasks, absl::FunctionRef<void(int64_t)> body) const override {
    team_.ParallelFor(tasks, [&](int64_t task, int) { body(task); });
  }

 private:
  absl::Status Expect(size_t i, Kind kind, Kind other, std::string_view noun) const {
    PTERON_REQUIRE(i < arguments_.size() && (values_[arguments_[i]].kind == kind ||
                                             values_[arguments_[i]].kind == other),
                   "argument ", i, " is not ", noun);
    return absl::OkStatus();
  }

  std::span<const int32_t> arguments_;
  ValueTable& values_;
  const Team& team_;
};

}  // namespace

// The kernel gets copies, which stay as they were planned even if an output is the same value.
absl::Status KernelCaller::CollectInputs(std::span<const int32_t> arguments) {
  bound_.resize(arguments.size());
  lists_.resize(std::max(lists_.size(), arguments.size()));
  size_t most_tensors = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    PTERON_ASSIGN_OR_RETURN(bound_[i], values_.Bind(arguments[i], lists_[i]));
    most_tensors += 1 + bound_[i].tensors.size();
  }
  inputs_.clear();
  inputs_.reserve(most_tensors);
  const auto detach = [&](Tensor*& tensor) {
    if (tensor != nullptr) tensor = &inputs_.emplace_back(*tensor);
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    detach(bound_[i].tensor);
    if (!bound_[i].tensors.empty()) std::ranges::for_each(lists_[i].tensors, detach);
  }
  return absl::OkStatus();
}

// What a kernel changes where it lies cannot be set aside.
absl::Status KernelCaller::CheckChangeable(const kernels::Kernel& kernel,
                                           std::span<const int32_t> arguments) {
  for (const int64_t position : llama::ChangedArguments(kernel)) {
    const LiveTensor& live = *values_[arguments[position]].tensor;
    const Tensor& changed = *bound_[position].tensor;
    PTERON_REQUIRE(changed.byte_size() <= live.capacity, "it would overwrite a constant");
    for (const Tensor& result : results_) {
      PTERON_REQUIRE(!Overlap(BytesOf(changed.view()), BytesOf(result.view())),
                     "its result lies in argument ", position, ", which it updates");
    }
  }
  return absl::OkStatus();
}

// A file may place an output over an input. A kernel would then read what it has just written, and
// could use indices other than those that it checked.
absl::Status KernelCaller::SetAsideOverwrittenInputs(const kernels::Kernel& kernel) {
  const bool works_in_place =
      kernel.trait == kernels::Trait::kElementwise || kernel.trait == kernels::Trait::kInPlace;
  const std::span<const int64_t> changed = llama::ChangedArguments(kernel);
  const auto at_risk = [&](const Tensor& input) {
    bool is_overwritten = false;
    for (const int64_t position : changed) {
      const Tensor& target = *bound_[position].tensor;
      if (&target == &input) return false;
      is_overwritten |= Overlap(BytesOf(input.view()), BytesOf(target.view()));
    }
    return is_overwritten || std::ranges::any_of(results_, [&](const Tensor& result) {
             return Overlap(BytesOf(input.view()), BytesOf(result.view())) &&
                    !(works_in_place && input.data == result.data && input.dtype == result.dtype &&
                      input.shape == result.shape);
           });
  };
  return context_.SetAside(inputs_, at_risk, set_aside_);
}

absl::Status KernelCaller::CollectOutputs(std::span<const int32_t> arguments) {
  targets_.clear();
  for (const int32_t& index : arguments) {
    const auto* list = std::get_if<schema::TensorList>(values_[index].literal);
    for (const int32_t item : list != nullptr ? std::span(list->items) : std::span(&index, 1)) {
      PTERON_REQUIRE(item >= 0, "an output is absent");
      PTERON_ASSIGN_OR_RETURN(targets_.emplace_back(), values_.TensorAt(item));
    }
  }
  // The kernel plans on copies, so that a shape that does not fit never reaches the table.
  results_.clear();
  for (const LiveTensor* target : targets_) results_.push_back(target->tensor);
  result_pointers_.clear();
  for (Tensor& result : results_) result_pointers_.push_back(&result);
  return absl::OkStatus();
}

absl::Status KernelCaller::Call(const kernels::Kernel& kernel, std::span<const int32_t> arguments,
                                OperatorProfile& totals) {
  const size_t inputs = kernel.parameters.size();
  PTERON_RETURN_IF_ERROR(CollectInputs(arguments.first(inputs)));
  PTERON_RETURN_IF_ERROR(
      CollectOutputs(kernel.trait == kernels::Trait::kInPlace
                         ? arguments.first(1)
                         : arguments.subspan(inputs, arguments.size() - inputs - 1)));
  PTERON_ASSIGN_OR_RETURN(const kernels::Kernel* form,
                          kernels::CheckedFormOf(kernel, bound_, result_pointers_));
  PTERON_ASSIGN_OR_RETURN(const kernels::Invocation planned,
                          kernels::Invocation::Plan(*form, bound_, result_pointers_));

  for (size_t i = 0; i < targets_.size(); ++i) {
    const absl::Status status =
        values_.PrepareForWriting(*targets_[i], results_[i].dtype, results_[i].shape);
    if (!status.ok()) return At(Text("output ", i), status);
    results_[i].data = targets_[i]->tensor.data;
  }
  if (!planned.has_work()) return absl::OkStatus();
  PTERON_RETURN_IF_ERROR(CheckChangeable(kernel, arguments));
  PTERON_RETURN_IF_ERROR(SetAsideOverwrittenInputs(kernel));
  if (context_.profile && !results_.empty()) {
    totals.flops += planned.Flops();
    totals.bytes += planned.BytesMoved();
    totals.result = Text(results_[0].dtype, results_[0].shape);
  }
  PTERON_RETURN_IF_ERROR(
      context_.Reserve(context_.scratch, planned.ScratchBytes(context_.team.size())));
  return planned.Run(context_.at_work, context_.scratch.span(), &context_.random);
}

absl::Status CallCustom(const CustomFunction& function, std::span<const int32_t> arguments,
                        ValueTable& values, const RunContext& context) {
  TableCall call(arguments, values, context.at_work);
  try {
    return function(call);
  } catch (const std::bad_alloc&) {
    throw;  // for the session to report
  } catch (const std::exception& error) {
    return MakeError(absl::StatusCode::kUnknown, {"it threw an exception: ", error.what()});
  }
}

}  // namespace pteron::stock
