#include "plan/native_decoder.h"

#include "kernels/core/weight_format.h"
#include "plan/check_plan.h"
#include "schema/flatbuffer_reading.h"
#include "schema/native_header.h"
#include "schema/native_plan_generated.h"

namespace pteron {
namespace {

using schema::NumbersOf;
using schema::SizeOf;
using schema::TextOf;
using Constants = std::span<const std::optional<StoredArgument>>;
using Strings = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>;

std::vector<std::string> StringsOf(const Strings* strings) {
  std::vector<std::string> result;
  for (uint32_t i = 0; i < SizeOf(strings); ++i) result.emplace_back(TextOf(strings->Get(i)));
  return result;
}

absl::StatusOr<Plan::Argument> DecodeArgument(const native::Argument& in) {
  using Argument = Plan::Argument;
  switch (in.kind()) {
    case native::ArgumentKind::None:
      return Argument{};
    case native::ArgumentKind::Tensor:
      return Argument{kernels::Argument::Kind::kTensor, false, {in.integer()}};
    case native::ArgumentKind::TensorList:
      return Argument{kernels::Argument::Kind::kTensorList, false, NumbersOf(in.integers())};
    case native::ArgumentKind::Int:
    case native::ArgumentKind::Formula:
      return Argument{kernels::Argument::Kind::kInt,
                      in.kind() == native::ArgumentKind::Formula,
                      {in.integer()}};
    case native::ArgumentKind::IntList:
    case native::ArgumentKind::FormulaList:
      return Argument{kernels::Argument::Kind::kIntList,
                      in.kind() == native::ArgumentKind::FormulaList, NumbersOf(in.integers())};
    case native::ArgumentKind::Double:
      return Argument{kernels::Argument::Kind::kDouble, false, {}, {in.real()}};
    case native::ArgumentKind::DoubleList:
      return Argument{kernels::Argument::Kind::kDoubleList, false, {}, NumbersOf(in.reals())};
    case native::ArgumentKind::Bool:
      return Argument{kernels::Argument::Kind::kBool, false, {in.integer()}};
    case native::ArgumentKind::String:
      return Argument{
          kernels::Argument::Kind::kString, false, {}, {}, std::string(TextOf(in.text()))};
  }
  return Unsupported("an argument has the unknown kind ", static_cast<int>(in.kind()));
}

class Decoder {
 public:
  Decoder(Bytes weights, std::optional<Constants> constants)
      : weights_(weights), constants_(constants) {}

  absl::StatusOr<Plan> Run(const native::Plan& in) {
    PTERON_RETURN_IF_ERROR(FindKernels(in));
    Plan plan;
    for (uint32_t i = 0; i < SizeOf(in.symbols()); ++i) {
      const native::Symbol& symbol = *in.symbols()->Get(i);
      plan.symbols.push_back({std::string(TextOf(symbol.name())), symbol.min(), symbol.max(),
                              symbol.tensor(), symbol.position(), symbol.is_element()});
    }
    static_assert(sizeof(native::Formula) == sizeof(shape::Formula));
    plan.formulas.resize(SizeOf(in.formulas()));
    if (!plan.formulas.empty()) {
      std::memcpy(static_cast<void*>(plan.formulas.data()), in.formulas()->Data(),
                  plan.formulas.size() * sizeof(shape::Formula));
    }
    plan.tensors.resize(SizeOf(in.tensors()));
    for (uint32_t i = 0; i < plan.tensors.size(); ++i) {
      const absl::Status status = DecodeTensor(*in.tensors()->Get(i), plan.tensors[i]);
      if (!status.ok()) return At(PlaceOfTensor(i, plan.tensors[i].name), status);
    }
    plan.blocks.resize(SizeOf(in.blocks()));
    for (uint32_t i = 0; i < plan.blocks.size(); ++i) {
      PTERON_RETURN_IF_ERROR(DecodeBlock(*in.blocks()->Get(i), plan.blocks[i]));
    }
    plan.input_names = StringsOf(in.input_names());
    plan.output_names = StringsOf(in.output_names());
    if (in.arena_size() >= 0) plan.arena_size = in.arena_size();
    plan.states = schema::NumbersOf(in.states());
    plan.shares_states = in.shares_states();
    PTERON_RETURN_IF_ERROR(CheckPlan(plan));
    return plan;
  }

 private:
  absl::Status FindKernels(const native::Plan& in) {
    std::vector<std::string> missing;
    for (const std::string& name : StringsOf(in.operators())) {
      if (kernels_.emplace_back(kernels::FindKernel(name)) == nullptr)
        missing.push_back(Quoted(name));
    }
    if (missing.empty()) return absl::OkStatus();
    return Unsupported("it needs operators that ", kernels::WhoLacksKernels(),
                       " lacks: ", Join(missing));
  }

  absl::Status DecodeTensor(const native::Tensor& in, Plan::Tensor& out) const {
    PTERON_REQUIRE(SizeOf(in.sizes()) <= kMaxRank, "its rank is above the limit of ", kMaxRank);
    out.dtype = static_cast<DType>(in.dtype());
    out.layout = static_cast<Layout>(in.layout());
    out.sizes = NumbersOf(in.sizes());
    out.name = TextOf(in.name());
    if (in.storage() == native::Storage::Computed) {
      out.arena_offset = static_cast<int64_t>(in.position());
      return absl::OkStatus();
    }
    if (kernels::FindFormat(out.layout) == nullptr || in.storage() > native::Storage::MAX) {
      return Unsupported("its layout ", in.layout(),
                         " or its kind of storage is unknown to this release of Pteron");
    }
    const std::optional<int64_t> size = kernels::StoredByteSize(BlankTensor(out));
    std::optional<StoredArgument> bytes;
    if (in.storage() == native::Storage::Blob && in.position() <= weights_.size()) {
      bytes = {weights_.data() + in.position(), weights_.size() - in.position()};
    } else if (in.storage() == native::Storage::Argument && !constants_) {
      bytes = {nullptr, static_cast<uint64_t>(size.value_or(0))};
    } else if (in.storage() == native::Storage::Argument && in.position() < constants_->size()) {
      bytes = (*constants_)[in.position()];
    }
    PTERON_REQUIRE(size && bytes && static_cast<uint64_t>(*size) <= bytes->size, out.dtype,
                   out.sizes, " does not fit in the data at position ", in.position());
    const kernels::WeightFormat& format = kernels::FormatOf(out.layout);
    PTERON_REQUIRE(!format.is_packed() || in.storage() == native::Storage::Blob ||
                       static_cast<uint64_t>(*size) == bytes->size,
                   out.dtype, out.sizes, " ", format.label, " takes ", *size,
                   " bytes, but its data has ", bytes->size);
    PTERON_REQUIRE(*size == 0 || IsAligned(bytes->data, ElementSize(out.dtype)),
                   "its data is not aligned");
    out.is_constant = true;
    out.data = bytes->data;
    return absl::OkStatus();
  }

  absl::Status DecodeStep(const native::Step& in, Plan::Step& out) const {
    if (in.kind() > native::StepKind::MAX)
      return Unsupported("a step has the unknown kind ", static_cast<int>(in.kind()));
    out.kind = static_cast<Plan::StepKind>(in.kind());
    if (out.kind == Plan::StepKind::kKernel) {
      PTERON_REQUIRE(in.operator_index() < kernels_.size(), "there is no operator ",
                     in.operator_index());
      out.kernel = kernels_[in.operator_index()];
    }
    out.arguments.reserve(SizeOf(in.arguments()));
    for (uint32_t i = 0; i < SizeOf(in.arguments()); ++i) {
      PTERON_ASSIGN_OR_RETURN(out.arguments.emplace_back(),
                              DecodeArgument(*in.arguments()->Get(i)));
    }
    out.outputs = NumbersOf(in.outputs());
    out.blocks = NumbersOf(in.blocks());
    out.origin = TextOf(in.origin());
    return absl::OkStatus();
  }

  absl::Status DecodeBlock(const native::Block& in, Plan::Block& out) const {
    out.inputs = NumbersOf(in.inputs());
    out.outputs = NumbersOf(in.outputs());
    out.steps.resize(SizeOf(in.steps()));
    for (uint32_t i = 0; i < out.steps.size(); ++i) {
      const absl::Status status = DecodeStep(*in.steps()->Get(i), out.steps[i]);
      if (!status.ok()) return At(Text("step ", i), status);
    }
    return absl::OkStatus();
  }

  Bytes weights_;
  std::optional<Constants> constants_;
  std::vector<const kernels::Kernel*> kernels_;
};

absl::StatusOr<Plan> Decode(Bytes blob, std::optional<Constants> constants) {
  PTERON_ASSIGN_OR_RETURN(const schema::NativeBlob parts, schema::ParseNativeBlob(blob));
  PTERON_RETURN_IF_ERROR(
      schema::VerifyFlatbuffer<native::Plan>(parts.plan, native::PlanIdentifier()));
  return Decoder(parts.weights, constants).Run(*native::GetPlan(parts.plan.data()));
}

}  // namespace

absl::StatusOr<Plan> DecodeNativeBlob(Bytes blob, Constants constants) {
  return Decode(blob, constants);
}

absl::StatusOr<Plan> DecodeNativeBlob(Bytes blob) { return Decode(blob, std::nullopt); }

}  // namespace pteron
