#include "loader/xnnpack_blob.h"

#include <set>

#include "base/status.h"
#include "schema/flatbuffer_reading.h"
#include "schema/xnnpack_generated.h"

namespace pteron {
namespace {

using schema::SizeOf;
using xnnpack::Node;
using xnnpack::Op;

std::vector<int64_t> SizesOf(const flatbuffers::Vector<uint32_t>* list) {
  const std::vector<uint32_t> numbers = schema::NumbersOf(list);
  return {numbers.begin(), numbers.end()};
}

// Reads the fields that the tables of operations have in common, by their names.
template <typename Table>
const Table& ReadCommon(const xnn::Node& encoded, Node& node) {
  const Table& in = *static_cast<const Table*>(encoded.operation());
  if constexpr (requires { in.input(); }) node.inputs = {in.input()};
  if constexpr (requires { in.second(); }) node.inputs = {in.first(), in.second()};
  if constexpr (requires { in.filter(); }) node.inputs = {in.input(), in.filter(), in.bias()};
  if constexpr (requires { in.sizes(); }) node.sizes = SizesOf(in.sizes());
  if constexpr (requires { in.height(); }) node.kernel = {in.height(), in.width()};
  if constexpr (requires { in.pad_top(); }) {
    node.before = {in.pad_top(), in.pad_left()};
    node.after = {in.pad_bottom(), in.pad_right()};
  }
  if constexpr (requires { in.stride_y(); }) {
    node.strides = {in.stride_y(), in.stride_x()};
    node.dilations = {in.dilation_y(), in.dilation_x()};
  }
  node.outputs = {in.output()};
  node.flags = in.flags();
  return in;
}

void ReadConvolution(const xnn::Node& encoded, Node& node) {
  const auto& in = ReadCommon<xnn::Convolution>(encoded, node);
  node.output_padding = {in.extra_y(), in.extra_x()};
  node.groups = in.groups();
  node.group_inputs = in.group_inputs();
  node.group_outputs = in.group_outputs();
}

void ReadJoin(const xnn::Node& encoded, size_t count, Node& node) {
  const auto& in = ReadCommon<xnn::Join>(encoded, node);
  node.inputs.insert(node.inputs.end(), {in.third(), in.fourth(), in.fifth()});
  node.inputs.resize(count);
  node.sizes = {static_cast<int32_t>(in.axis())};
}

void ReadOperation(const xnn::Node& encoded, Node& node) {
  switch (node.op) {
    case Op::kAdd:
    case Op::kSubtract:
    case Op::kMultiply:
    case Op::kDiv:
    case Op::kMinimum:
    case Op::kMaximum:
    case Op::kPRelu:
    case Op::kBatchMatmul:
      ReadCommon<xnn::Binary>(encoded, node);
      break;
    case Op::kConv:
    case Op::kDepthwiseConv:
    case Op::kConvTranspose:
      return ReadConvolution(encoded, node);
    case Op::kConcatenate2:
    case Op::kConcatenate3:
    case Op::kConcatenate4:
      return ReadJoin(
          encoded, 2 + static_cast<size_t>(node.op) - static_cast<size_t>(Op::kConcatenate2), node);
    case Op::kConcatenate5:
      return ReadJoin(encoded, 5, node);
    case Op::kAveragePool:
    case Op::kMaxPool:
      ReadCommon<xnn::Pooling>(encoded, node);
      break;
    case Op::kArgMaxPool:
      ReadCommon<xnn::ArgMaxPooling2d>(encoded, node);
      node.outputs.push_back(encoded.operation_as_ArgMaxPooling2d()->indices());
      break;
    case Op::kLeakyRelu:
    case Op::kElu:
      node.scalar = ReadCommon<xnn::Sloped>(encoded, node).slope();
      break;
    case Op::kFullyConnected:
      ReadCommon<xnn::FullyConnected>(encoded, node);
      break;
    case Op::kTranspose:
      node.sizes = SizesOf(ReadCommon<xnn::StaticTranspose>(encoded, node).dims());
      break;
    case Op::kReshape:
      ReadCommon<xnn::StaticReshape>(encoded, node);
      break;
    case Op::kResizeBilinear:
      ReadCommon<xnn::StaticResizeBilinear2D>(encoded, node);
      break;
    case Op::kSlice:
      node.before = SizesOf(ReadCommon<xnn::StaticSlice>(encoded, node).offsets());
      break;
    case Op::kPad: {
      const auto& in = ReadCommon<xnn::StaticConstantPad>(encoded, node);
      node.before = SizesOf(in.before());
      node.after = SizesOf(in.after());
      node.scalar = in.fill();
      break;
    }
    case Op::kAttention: {
      const auto& in = ReadCommon<xnn::ScaledDotProductAttention>(encoded, node);
      node.inputs = {in.queries(), in.keys(), in.values(), in.scale(), in.mask()};
      break;
    }
    default:
      if (node.op <= Op::kCos) ReadCommon<xnn::Unary>(encoded, node);
  }
}

class Decoder {
 public:
  Decoder(const xnn::Graph& encoded, Bytes constants) : encoded_(encoded), constants_(constants) {}

  absl::Status Run(xnnpack::Graph& graph) {
    for (uint32_t i = 0; i < SizeOf(encoded_.values()); ++i) {
      const absl::Status status =
          ReadValue(*encoded_.values()->Get(i), graph.values.emplace_back());
      if (!status.ok()) return At(Text("value ", i), status);
    }
    for (uint32_t i = 0; i < SizeOf(encoded_.nodes()); ++i) {
      const absl::Status status = ReadNode(*encoded_.nodes()->Get(i), graph.nodes.emplace_back());
      if (!status.ok()) return At(Text("node ", i), status);
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::optional<xnnpack::Constant>> ConstantAt(uint32_t index) const {
    if (index == 0) return std::nullopt;
    if (index < SizeOf(encoded_.inline_constants())) {
      const auto* bytes = encoded_.inline_constants()->Get(index)->bytes();
      if (bytes == nullptr) return xnnpack::Constant();
      return xnnpack::Constant{
          std::as_bytes(std::span(bytes->data(), bytes->size())), {}, bytes->size()};
    }
    PTERON_REQUIRE(index < SizeOf(encoded_.constants()), "there is no constant ", index);
    const xnn::Constant& in = *encoded_.constants()->Get(index);
    if (in.key() != nullptr) return xnnpack::Constant{{}, in.key()->str(), in.size()};
    PTERON_REQUIRE(RangeFits(in.offset(), in.size(), constants_.size()), "constant ", index,
                   " lies outside the blob");
    return xnnpack::Constant{constants_.subspan(in.offset(), in.size()), {}, in.size()};
  }

  template <typename Table>
  absl::Status ReadScales(const Table& in, xnnpack::Quantization& out) const {
    out.scales = schema::NumbersOf(in.scales());
    out.axis = in.axis();
    PTERON_ASSIGN_OR_RETURN(out.stored_scales, ConstantAt(in.scale_constant()));
    return absl::OkStatus();
  }

  absl::Status ReadQuantization(const xnn::QuantizedTensor& in, xnnpack::Quantization& out) const {
    if (const auto* channels = in.quantization_as_PerChannel()) return ReadScales(*channels, out);
    if (const auto* groups = in.quantization_as_PerGroup()) {
      out.group_size = groups->group_size();
      return ReadScales(*groups, out);
    }
    if (const auto* tensor = in.quantization_as_PerTensor()) {
      out.scales = {tensor->scale()};
      out.zero_point = tensor->zero_point();
    }
    if (const auto* tokens = in.quantization_as_PerToken()) out.inner_rank = tokens->inner_rank();
    return absl::OkStatus();
  }

  absl::Status ReadValue(const xnn::Value& encoded, xnnpack::Value& value) {
    const xnn::QuantizedTensor* quantized = encoded.content_as_QuantizedTensor();
    const xnn::Tensor* in =
        quantized != nullptr ? quantized->tensor() : encoded.content_as_Tensor();
    PTERON_REQUIRE(in != nullptr, "it has no tensor");
    PTERON_REQUIRE(ids_.insert(in->id()).second, "its id ", in->id(), " is taken");
    value.id = in->id();
    value.datatype = static_cast<xnnpack::Datatype>(in->datatype());
    value.dims = SizesOf(in->dims());
    value.argument = in->external_id();
    value.is_input = (in->flags() & 1) != 0;
    value.is_output = (in->flags() & 2) != 0;
    PTERON_ASSIGN_OR_RETURN(value.constant, ConstantAt(in->constant()));
    return quantized == nullptr ? absl::OkStatus()
                                : ReadQuantization(*quantized, value.quantization);
  }

  absl::Status ReadNode(const xnn::Node& encoded, Node& node) const {
    node.op = static_cast<Op>(encoded.operation_type());
    PTERON_REQUIRE(node.op >= Op::kAdd && encoded.operation() != nullptr, "it has no content");
    ReadOperation(encoded, node);
    if (const xnn::Bounds* clamp = encoded.clamp()) {
      node.min = clamp->min();
      node.max = clamp->max();
    }
    for (const auto* list : {&node.inputs, &node.outputs}) {
      for (const uint32_t id : *list) {
        PTERON_REQUIRE(id == xnnpack::kNoValue || ids_.contains(id), "there is no value ", id);
      }
    }
    return absl::OkStatus();
  }

  const xnn::Graph& encoded_;
  Bytes constants_;
  std::set<uint32_t> ids_;
};

}  // namespace

absl::StatusOr<xnnpack::Graph> DecodeXnnpackBlob(Bytes blob) {
  constexpr size_t kHeaderSize = 30;
  Bytes flatbuffer = blob;
  Bytes constants;
  if (HasTag(blob, 4, "XH00")) {
    PTERON_REQUIRE(blob.size() >= kHeaderSize, "the blob is cut off inside its header");
    const auto graph_offset = ReadNumber<uint32_t>(blob, 10);
    const auto graph_size = ReadNumber<uint32_t>(blob, 14);
    const auto constants_offset = ReadNumber<uint32_t>(blob, 18);
    const auto constants_size = ReadNumber<uint64_t>(blob, 22);
    PTERON_REQUIRE(
        RangeFits(graph_offset, graph_size, blob.size()) &&
            (constants_size == 0 || RangeFits(constants_offset, constants_size, blob.size())),
        "its header puts the graph or the constants outside the blob of ", blob.size(), " bytes");
    flatbuffer = blob.subspan(graph_offset, graph_size);
    if (constants_size > 0) constants = blob.subspan(constants_offset, constants_size);
  }
  PTERON_REQUIRE(HasTag(flatbuffer, 4, "XN") || HasTag(flatbuffer, 4, "XH"),
                 "the blob holds no XNNPACK graph");
  PTERON_REQUIRE(flatbuffer.size() >= 8, "the blob is cut off");
  xnnpack::Graph graph{std::string(AsText(flatbuffer.subspan(4, 4)))};
  if (graph.version != "XN00" && graph.version != "XN01") {
    return Unsupported("the graph has version ", Quoted(graph.version),
                       ", and the supported versions are 'XN00' and 'XN01'");
  }
  PTERON_RETURN_IF_ERROR(schema::VerifyFlatbuffer<xnn::Graph>(flatbuffer, nullptr));
  PTERON_RETURN_IF_ERROR(Decoder(*xnn::GetGraph(flatbuffer.data()), constants).Run(graph));
  return graph;
}

}  // namespace pteron
