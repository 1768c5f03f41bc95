// The structure of an ONNX file. Names and tensors are views into its mapping.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace pteron::converter::onnx {

using Name = std::string_view;

// Only the extent of the data is noted; tensors.h decodes it when it is needed.
struct TensorProto {
  Name name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
  std::string_view message;  // all of it, for the typed data fields
};

struct ValueInfoProto {
  struct Dim {
    int64_t value = -1;  // negative if it is not fixed
    Name name;
  };

  Name name;
  bool is_tensor = false;
  int64_t data_type = 0;
  std::optional<std::vector<Dim>> shape;
};

struct GraphProto;

// A single number or string is held as a list of one.
struct AttributeProto {
  Name name;
  Name reference;  // in a function: the attribute of the call that this one stands for
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string_view> strings;
  std::optional<TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  Name name;
  Name op_type;
  Name domain;  // empty for the default one
  Name overload;
  std::vector<Name> inputs;  // an empty name is an absent input
  std::vector<Name> outputs;
  std::vector<AttributeProto> attributes;

  // Its name, or else that of its first output.
  Name label() const { return name.empty() && !outputs.empty() ? outputs[0] : name; }
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  bool has_sparse_initializers = false;
  std::string_view message;  // all of it, for the types of inner values
};

struct FunctionProto {
  Name name;
  Name domain;
  Name overload;
  GraphProto body;
  std::vector<AttributeProto> defaults;
  std::optional<int64_t> opset;
};

struct ModelProto {
  std::optional<GraphProto> graph;
  std::optional<int64_t> opset;  // of the default domain
  std::vector<FunctionProto> functions;
};

ModelProto ParseModel(std::string_view file);
// Only its metadata_props. Of two entries with one key the later counts.
std::map<std::string_view, std::string_view> ParseMetadata(std::string_view file);

// What a graph says of its inner values, as far as that can be read.
std::vector<ValueInfoProto> ParseValueInfos(const GraphProto& graph);
// A TensorProto that is a file of its own.
TensorProto ParseLoneTensor(std::string_view file);

// The numbers in repeated field `field` of a message, packed or not, as little-endian elements of
// `width` bytes. If they already lie so in the file, that is returned and `decoded` stays empty.
std::string_view ReadNumbers(std::string_view message, uint32_t field, bool varints, size_t width,
                             std::vector<std::byte>& decoded);

}  // namespace pteron::converter::onnx
