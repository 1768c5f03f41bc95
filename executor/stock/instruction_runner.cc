#include "executor/stock/instruction_runner.h"

#include <algorithm>
#include <cstring>

#include "base/cast.h"
#include "base/status.h"
#include "executor/stock/calls.h"

namespace pteron::stock {
namespace {

using schema::Instruction;
using Kind = Slot::Kind;

class InstructionRunner final : public Runner {
 public:
  InstructionRunner(const StockMethod& prepared, RunContext& context)
      : prepared_(prepared),
        method_(prepared.method),
        context_(context),
        values_(method_, context),
        caller_(values_, context),
        given_(method_.inputs.size()),
        outputs_(method_.outputs.size()),
        results_(method_.outputs.size()) {
    for (const schema::Chain& chain : method_.chains) {
      totals_.emplace_back(context.profile ? chain.instructions.size() : 1);
    }
  }

  absl::Status PlanAhead() override {
    PTERON_RETURN_IF_ERROR(
        values_.Initialize(prepared_.stored, prepared_.buffers, prepared_.first_values));
    for (size_t i = 0; i < prepared_.delegates.size(); ++i) {
      absl::StatusOr<LiveDelegate> delegate = prepared_.delegates[i](context_);
      if (!delegate.ok()) return At(Printable(method_.delegates[i].backend), delegate.status());
      delegates_.push_back(*std::move(delegate));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::span<const TensorView>> Run(std::span<const TensorView> inputs) override {
    PTERON_RETURN_IF_ERROR(SetInputs(inputs));
    for (size_t chain = 0; chain < method_.chains.size(); ++chain)
      PTERON_RETURN_IF_ERROR(RunChain(chain));
    for (size_t i = 0; i < results_.size(); ++i) {
      PTERON_ASSIGN_OR_RETURN(results_[i], ResultOf(method_.outputs[i], outputs_[i]));
    }
    return std::span<const TensorView>(results_);
  }

  // The arenas stay: their sizes are the file's.
  void ReleaseMemory(const ByteRanges& needed) override {
    context_.Release(staging_, needed);
    caller_.ReleaseMemory(needed);
  }

  void AppendProfile(std::vector<OperatorProfile>& profile) const override {
    for (size_t chain = 0; context_.profile && chain < totals_.size(); ++chain) {
      for (size_t i = 0; i < totals_[chain].size(); ++i) {
        const Instruction& instruction = method_.chains[chain].instructions[i];
        if (totals_[chain][i].calls == 0) continue;
        if (instruction.kind == Instruction::Kind::kDelegateCall &&
            delegates_[instruction.target].runner) {
          const size_t first = profile.size();
          delegates_[instruction.target].runner->AppendProfile(profile);
          for (OperatorProfile& step : std::span(profile).subspan(first))
            step.origin += Text(step.origin.empty() ? "" : " of ", "instruction ", i);
          continue;
        }
        Describe(instruction, i, profile.emplace_back(totals_[chain][i]));
      }
    }
  }

 private:
  // What a result that is not a tensor is shown from.
  struct OutputStorage {
    ListStorage list;
    int64_t length = 0;
  };

  std::string NameOf(const Instruction& instruction) const {
    if (instruction.kind == Instruction::Kind::kKernelCall) {
      return method_.operators[instruction.target].FullName();
    }
    return instruction.kind == Instruction::Kind::kDelegateCall
               ? method_.delegates[instruction.target].backend
               : "jump";
  }

  void Describe(const Instruction& instruction, size_t position, OperatorProfile& entry) const {
    entry.name = NameOf(instruction);
    entry.origin = Text("instruction ", position);
  }

  // An input may be a result of the last run, which copying another input in could overwrite.
  absl::Status StageInputs(std::span<const TensorView> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorView& input = inputs[i];
      PTERON_REQUIRE(input.shape.size() <= kMaxRank && CheckedByteSize(input.dtype, input.shape) &&
                         (input.data != nullptr || input.element_count() == 0),
                     "input ", i, " has no data or an impossible shape");
      given_[i] = {input.dtype, Layout::kRowMajor, Shape(input.shape),
                   const_cast<void*>(input.data)};
    }
    const ByteRanges& owned = values_.OwnedMemory();
    return context_.SetAside(
        given_, [&](const Tensor& input) { return owned.Overlaps(BytesOf(input.view())); },
        staging_);
  }

  absl::Status SetInput(int32_t index, const Tensor& input) {
    const Slot& slot = values_[index];
    if (slot.kind == Kind::kTensor) {
      PTERON_RETURN_IF_ERROR(values_.PrepareForWriting(*slot.tensor, input.dtype, input.shape));
      if (input.byte_size() > 0)
        std::memcpy(slot.tensor->tensor.data, input.data, input.byte_size());
    } else if (slot.is_scalar()) {
      PTERON_REQUIRE(input.element_count() == 1 && IsArithmetic(input.dtype) &&
                         LoadAs<double>(input.dtype, input.data, 0) == slot.AsReal(),
                     "it must be the scalar ", slot.AsReal(),
                     ", which the program was exported with");
    }
    return absl::OkStatus();
  }

  absl::Status SetInputs(std::span<const TensorView> inputs) {
    PTERON_REQUIRE(inputs.size() == given_.size(), "it takes ", Counted(given_.size(), "input"),
                   ", not ", inputs.size());
    PTERON_RETURN_IF_ERROR(StageInputs(inputs));
    for (size_t i = 0; i < given_.size(); ++i) {
      const absl::Status status = SetInput(method_.inputs[i], given_[i]);
      if (!status.ok()) return At(Text("input 'input_", i, "'"), status);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<TensorView> ResultOf(int32_t index, OutputStorage& storage) const {
    const Slot& slot = values_[index];
    if (slot.kind == Kind::kDouble) return TensorView{DType::kFloat64, {}, &slot.real};
    if (slot.is_scalar()) {
      return TensorView{slot.kind == Kind::kBool ? DType::kBool : DType::kInt64, {}, &slot.integer};
    }
    PTERON_REQUIRE(slot.kind != Kind::kTensorList, "an output is a list of tensors");
    PTERON_ASSIGN_OR_RETURN(const kernels::Argument value, values_.Bind(index, storage.list));
    if (value.tensor != nullptr) return value.tensor->view();
    storage.length = std::ssize(value.text) + std::ssize(value.reals) + std::ssize(value.integers);
    const std::span<const int64_t> shape(&storage.length, 1);
    if (slot.kind == Kind::kString) return TensorView{DType::kUInt8, shape, value.text.data()};
    if (slot.kind == Kind::kIntList) return TensorView{DType::kInt64, shape, value.integers.data()};
    return TensorView{slot.kind == Kind::kNone ? DType::kFloat32 : DType::kFloat64, shape,
                      value.reals.data()};
  }

  absl::StatusOr<bool> IsTrue(int32_t index) const {
    if (values_[index].kind == Kind::kBool) return values_[index].integer != 0;
    PTERON_ASSIGN_OR_RETURN(const LiveTensor* live, values_.Readable(index));
    PTERON_REQUIRE(live->tensor.dtype == DType::kBool, "its condition is ", live->tensor.dtype);
    return std::ranges::count(live->tensor.view().elements<uint8_t>(), 0) == 0;
  }

  absl::Status Call(const Instruction& call, OperatorProfile& totals) {
    if (call.kind == Instruction::Kind::kDelegateCall) {
      return CallCustom(delegates_[call.target].call, call.arguments, values_, context_);
    }
    const ResolvedOperator& op = prepared_.operators[call.target];
    if (op.custom != nullptr) return CallCustom(*op.custom, call.arguments, values_, context_);
    if (op.prim != nullptr) return op.prim->run(values_, call.arguments);
    return caller_.Call(*op.kernel, call.arguments, totals);
  }

  // Sets `next` if it jumps.
  absl::Status Execute(const Instruction& instruction, OperatorProfile& totals, size_t& next) {
    if (instruction.kind == Instruction::Kind::kMove) {
      values_[instruction.arguments[1]] = values_[instruction.arguments[0]];
    } else if (instruction.kind == Instruction::Kind::kJumpIfFalse) {
      PTERON_ASSIGN_OR_RETURN(const bool stays, IsTrue(instruction.arguments[0]));
      const auto target = static_cast<size_t>(instruction.target);
      if (!stays && std::exchange(next, target) > target) return context_.CountIteration();
    } else if (instruction.kind != Instruction::Kind::kFree) {
      // A free only forgets a pointer, which need not be done.
      if (!context_.profile) return Call(instruction, totals);
      return context_.Profile(
          totals, [&] { return Call(instruction, totals); },
          [&](OperatorProfile& entry) { Describe(instruction, next - 1, entry); });
    }
    return absl::OkStatus();
  }

  absl::Status RunChain(size_t chain) {
    const std::vector<Instruction>& instructions = method_.chains[chain].instructions;
    for (size_t next = 0; next < instructions.size();) {
      if (context_.cancelled()) return RunContext::Cancellation();
      const size_t at = next++;
      const absl::Status status =
          Execute(instructions[at], totals_[chain][context_.profile ? at : 0], next);
      if (!status.ok())
        return At(Text("instruction ", at, " (", Printable(NameOf(instructions[at])), ")"), status);
    }
    return absl::OkStatus();
  }

  const StockMethod& prepared_;
  const schema::Method& method_;
  RunContext& context_;
  ValueTable values_;
  KernelCaller caller_;
  std::vector<LiveDelegate> delegates_;
  std::vector<Tensor> given_;
  Pages staging_;
  std::vector<OutputStorage> outputs_;
  std::vector<TensorView> results_;
  std::vector<std::vector<OperatorProfile>> totals_;  // by chain and instruction
};

}  // namespace

std::unique_ptr<Runner> NewInstructionRunner(const StockMethod& prepared, RunContext& context) {
  return std::make_unique<InstructionRunner>(prepared, context);
}

}  // namespace pteron::stock
