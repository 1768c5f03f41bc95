#include "plan/xnnpack/constants.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "base/dtype.h"
#include "kernels/core/weight_format.h"

namespace pteron::xnnpack {
namespace {

using Ints = std::vector<int64_t>;
using Operand = PlanBuilder::Tensor;

bool HasFourBits(const Value& value) {
  return value.datatype == Datatype::kInt4PerChannel || value.datatype == Datatype::kInt4PerGroup;
}

absl::Status CheckScales(DType dtype, const void* scales, int64_t count) {
  constexpr int64_t kPiece = 1024;
  float piece[kPiece];
  for (int64_t first = 0; first < count; first += kPiece) {
    const int64_t size = std::min(kPiece, count - first);
    CastElements(dtype, static_cast<const std::byte*>(scales) + first * ElementSize(dtype),
                 DType::kFloat32, piece, size);
    for (int64_t i = 0; i < size; ++i) {
      PTERON_REQUIRE(piece[i] > 0 && std::isfinite(piece[i]), "scale ", first + i, " is ", piece[i],
                     ", and scales must be positive and finite");
    }
  }
  return absl::OkStatus();
}

// Groups that no format has are cut into smaller ones.
std::optional<kernels::IntegerFormat> FormatFor(const Value& value) {
  const int64_t group = value.quantization.group_size;
  const bool is_signed_byte =
      value.datatype == Datatype::kInt8 || value.datatype == Datatype::kInt8PerChannel;
  if (!(is_signed_byte || HasFourBits(value)) || value.quantization.zero_point != 0)
    return std::nullopt;
  kernels::IntegerFormat format{.bits = is_signed_byte ? 8 : 4};
  if (group == 0) return format;
  constexpr int64_t kLargestGroup = 256;
  format.group = std::min(group & -group, kLargestGroup);
  format.scale_type = DType::kBFloat16;
  return kernels::FindFormat(format) != nullptr ? std::optional(format) : std::nullopt;
}

}  // namespace

bool HasOneScale(const Value& value) {
  return value.quantization.scales.size() == 1 && !value.quantization.axis;
}

bool HasGrid(const Value& value) {
  return (value.datatype == Datatype::kInt8 || value.datatype == Datatype::kUInt8) &&
         HasOneScale(value);
}

Operand AsFloats(Operand stored, const Value& value, PlanBuilder& builder) {
  if (!HasOneScale(value)) return builder.Cast(stored, DType::kFloat32);
  return builder.Step(quantized::kDequantizePerTensor,
                      {.input = stored,
                       .scale = double{value.quantization.scales[0]},
                       .zero_point = value.quantization.zero_point,
                       .quant_min = 0,
                       .quant_max = 0,
                       .dtype = 0},
                      DType::kFloat32, stored.rank);
}

absl::StatusOr<Operand> Constants::Stored(const Constant& constant, DType dtype,
                                          const Ints& sizes) {
  const std::optional<Bytes> bytes =
      constant.key ? data_.FindNamed(*constant.key, file_) : constant.bytes;
  if (!bytes)
    return MakeError(absl::StatusCode::kNotFound,
                     {"the constant ", Quoted(constant.key.value_or("")),
                      " needs the program's .ptd file (--data)"});
  const uint64_t size = TensorView{dtype, sizes}.byte_size();
  PTERON_REQUIRE(bytes->size() >= size && (!constant.key || bytes->size() == constant.size) &&
                     IsAligned(bytes->data(), ElementSize(dtype)),
                 "the constant ", constant.key ? Quoted(*constant.key) + " " : "", "has ",
                 bytes->size(), " bytes, which are not aligned or not right for ", dtype, sizes);
  const Operand tensor = builder_.Constant(dtype, sizes, bytes->data());
  builder_.plan.tensors.back().name = constant.key.value_or("");
  return tensor;
}

absl::StatusOr<Operand> Constants::Elements(const Value& value) {
  if (!value.constant)
    return Unsupported("value ", value.id, " is not one that Pteron has computed");
  if (const std::optional<DType> dtype = StorageOf(value.datatype))
    return Stored(*value.constant, *dtype, value.dims);
  if (!HasFourBits(value) || value.dims.size() != 2) {
    return Unsupported("Pteron cannot read a constant of ", DatatypeName(value.datatype),
                       value.dims);
  }
  return Stored(*value.constant, DType::kUInt8, {value.dims[0], CeilDiv(value.dims[1], 2)});
}

absl::StatusOr<Operand> Constants::Scales(const Value& value) {
  const Quantization& quantization = value.quantization;
  const int axis = quantization.axis.value_or(0);
  const int64_t group = quantization.group_size;
  int64_t count = 1;
  if (quantization.axis) {
    PTERON_REQUIRE(axis >= 0 && axis < std::ssize(value.dims), "its scales go along axis ", axis,
                   " of the shape ", value.dims);
    count = value.dims[axis];
  }
  if (group != 0) {
    PTERON_REQUIRE(group > 0 && value.dims.size() == 2 && axis == 0 && value.dims[1] % group == 0,
                   "groups of ", group, " do not divide the rows of the shape ", value.dims);
    count *= value.dims[1] / group;
  }
  if (quantization.stored_scales)
    return Stored(*quantization.stored_scales, group == 0 ? DType::kFloat32 : DType::kBFloat16,
                  {count});
  PTERON_REQUIRE(std::ssize(quantization.scales) == count, "it has ",
                 Counted(quantization.scales.size(), "scale"), ", and the shape ", value.dims,
                 " needs ", count);
  return builder_.Constant(quantization.scales);
}

absl::Status Constants::CheckQuantization(const Value& value) {
  if (!value.quantization.axis && !HasOneScale(value)) return absl::OkStatus();
  if (HasGrid(value)) {
    const IntegerLimits limits = LimitsOf(*StorageOf(value.datatype));
    const int64_t zero_point = value.quantization.zero_point;
    PTERON_REQUIRE(zero_point >= limits.min && zero_point <= limits.max, "its zero point of ",
                   zero_point, " is outside the range of ", DatatypeName(value.datatype));
  }
  PTERON_ASSIGN_OR_RETURN(scales_[value.id], Scales(value));
  const Plan::Tensor& scales = builder_.plan.tensors[scales_[value.id].index];
  return CheckScales(scales.dtype, scales.data, scales.sizes[0]);
}

absl::StatusOr<Operand> Constants::Widened(const Value& value) {
  PTERON_ASSIGN_OR_RETURN(Operand x, Elements(value));
  if (HasFourBits(value)) {
    x = builder_.Step(native::kUnpackBits, {.bytes = x, .bits = 4, .low_bits_first = true},
                      DType::kInt8, 2);
    if (value.dims[1] % 2 != 0) {
      x = builder_.Step(aten::kNarrowCopy,
                        {.self = x, .dim = 1, .start = 0, .length = value.dims[1]}, x.dtype, 2);
    }
  }
  if (!value.quantization.axis) return AsFloats(x, value, builder_);
  const Operand scales = scales_.at(value.id);
  if (const int64_t group = value.quantization.group_size; group != 0)
    x = builder_.View(x, {builder_.plan.tensors[scales.index].sizes[0], group});
  x = builder_.Step(quantized::kDequantizePerChannel,
                    {.input = x,
                     .scales = scales,
                     .axis = *value.quantization.axis,
                     .quant_min = HasFourBits(value) ? -8 : -128,
                     .quant_max = HasFourBits(value) ? 7 : 127,
                     .dtype = 0},
                    DType::kFloat32, x.rank);
  return builder_.View(x, value.dims);
}

absl::StatusOr<std::optional<Operand>> Constants::Packed(const Value& value, int axis,
                                                         const Ints& shape) {
  const std::optional<kernels::IntegerFormat> format = FormatFor(value);
  if (!format || !value.constant || !scales_.contains(value.id) ||
      value.quantization.axis.value_or(axis) != axis || (axis != 0 && format->bits != 8) ||
      (format->group != 0 && !value.quantization.stored_scales) || std::ranges::count(shape, 0) > 0)
    return std::nullopt;
  if (const auto known = packed_.find({value.id, shape}); known != packed_.end())
    return known->second;
  PTERON_ASSIGN_OR_RETURN(const Operand elements, Elements(value));
  const Operand weights = builder_.Constant(DType::kFloat32, shape, nullptr);
  to_pack.push_back(
      {weights.index, *format, elements.index, scales_.at(value.id).index, axis != 0});
  return packed_[{value.id, shape}] = weights;
}

}  // namespace pteron::xnnpack
