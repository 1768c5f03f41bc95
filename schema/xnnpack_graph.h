// The graph of an XNNPACK delegate as plain data.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "pteron/tensor.h"

namespace pteron::xnnpack {

inline constexpr std::string_view kBackend = "XnnpackBackend";
inline constexpr uint32_t kNoValue = 0xFFFFFFFF;

// The numbers are stored in files.
enum class Datatype : int16_t {
  kFloat32 = 1,
  kFloat16,
  kInt8,
  kUInt8,
  kInt32Quantized,
  kInt8PerChannel,
  kInt32PerChannel,
  kInt4PerChannel,
  kInt8Dynamic,
  kInt4PerGroup,
  kInt8DynamicPacked,
  kInt32,
  kFloat32Packed,
  kBFloat16,
};

std::string_view DatatypeName(Datatype datatype);
// The dtype of the stored elements. None for the packed and the 4-bit types.
std::optional<DType> StorageOf(Datatype datatype);

// In the order of the file's union, which counts from 1.
// clang-format off
enum class Op : uint8_t {
  kAdd = 1, kFullyConnected, kSoftmax, kSigmoid, kTranspose, kClamp, kConv, kDiv, kResizeBilinear,
  kPad, kAveragePool, kMinimum, kDepthwiseConv, kMaxPool, kMultiply, kSubtract, kFloor, kConvert,
  kGlobalAveragePool, kReshape, kArgMaxPool, kSquareRoot, kCeiling, kHardSwish, kLeakyRelu,
  kMaximum, kNegate, kSquare, kElu, kAbs, kPRelu, kConcatenate2, kConcatenate3, kConcatenate4,
  kSlice, kAttention, kBatchMatmul, kConcatenate5, kConvTranspose, kReciprocalSquareRoot, kLog,
  kGelu, kTanh, kExp, kSin, kCopy, kCos,
};
// clang-format on

// As ExecuTorch spells it: "XNNConv2d".
std::string OpName(Op op);

// Either bytes within the blob, or the key of named data.
struct Constant {
  Bytes bytes;
  std::optional<std::string> key;
  uint64_t size = 0;
};

struct Quantization {
  std::vector<float> scales;
  std::optional<Constant> stored_scales;  // float32, or bfloat16 with groups
  int32_t zero_point = 0;
  std::optional<int32_t> axis;  // without one, a single scale
  int32_t group_size = 0;
  int32_t inner_rank = 0;  // of a dynamically quantized value: the dimensions that share a scale
};

struct Value {
  uint32_t id = 0;
  Datatype datatype = Datatype::kFloat32;
  std::vector<int64_t> dims;  // in memory order
  std::optional<Constant> constant;
  uint32_t argument = kNoValue;  // its place among the delegate call's arguments
  bool is_input = false;
  bool is_output = false;
  Quantization quantization;
};

struct Node {
  using Pair = std::array<int64_t, 2>;  // height, width

  Op op = Op::kCopy;
  std::vector<uint32_t> inputs;  // ids; an absent bias is kNoValue
  std::vector<uint32_t> outputs;
  uint32_t flags = 0;
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  // A permutation, a shape, the axis of a concatenation, or the sizes of a slice.
  std::vector<int64_t> sizes;
  // The pads of each axis, or of a window's two; or the offsets of a slice.
  std::vector<int64_t> before;
  std::vector<int64_t> after;
  float scalar = 0;  // a slope, or what to pad with

  Pair kernel{};
  Pair strides{};
  Pair dilations{};
  Pair output_padding{};
  int64_t groups = 0;
  int64_t group_inputs = 0;
  int64_t group_outputs = 0;
};

struct Graph {
  std::string version;  // "XN00" or "XN01"
  std::vector<Value> values;
  std::vector<Node> nodes;
};

}  // namespace pteron::xnnpack
