#include "converter/import/onnx/model.h"

#include <bit>
#include <protozero/pbf_reader.hpp>

#include "converter/core/error.h"

namespace pteron::converter::onnx {
namespace {

using protozero::pbf_wire_type;

constexpr int kDeepestGraph = 32;

// One field of a message. Asking for the wrong kind of content is an error in the file.
struct Field {
  uint32_t number = 0;
  pbf_wire_type type = pbf_wire_type::varint;
  uint64_t bits = 0;
  std::string_view bytes;

  std::string_view Text() const {
    if (type != pbf_wire_type::length_delimited) throw protozero::unknown_pbf_wire_type_exception();
    return bytes;
  }
  int64_t Integer() const {
    if (type != pbf_wire_type::varint) throw protozero::unknown_pbf_wire_type_exception();
    return static_cast<int64_t>(bits);
  }

  template <typename Visitor>
  void ForEachInteger(Visitor visit) const {
    if (type != pbf_wire_type::length_delimited) return visit(Integer());
    for (const char* at = bytes.data(); at != bytes.data() + bytes.size();) {
      visit(static_cast<int64_t>(protozero::decode_varint(&at, bytes.data() + bytes.size())));
    }
  }
  void AppendTo(std::vector<int64_t>& list) const {
    ForEachInteger([&](int64_t value) { list.push_back(value); });
  }
  void AppendTo(std::vector<float>& list) const {
    if (type == pbf_wire_type::fixed32)
      return list.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    for (size_t at = 0; at + sizeof(float) <= Text().size(); at += sizeof(float)) {
      std::memcpy(&list.emplace_back(), bytes.data() + at, sizeof(float));
    }
  }
};

void ForEachField(std::string_view message, absl::FunctionRef<void(const Field&)> visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next()) {
    Field field{reader.tag(), reader.wire_type()};
    if (field.type == pbf_wire_type::varint) {
      field.bits = reader.get_uint64();
    } else if (field.type == pbf_wire_type::fixed32) {
      field.bits = reader.get_fixed32();
    } else if (field.type == pbf_wire_type::fixed64) {
      field.bits = reader.get_fixed64();
    } else {
      const protozero::data_view view = reader.get_view();
      field.bytes = {view.data(), view.size()};
    }
    visit(field);
  }
}

// Visits the messages or strings in field `number`.
void ForEach(std::string_view message, uint32_t number,
             absl::FunctionRef<void(std::string_view)> visit) {
  ForEachField(message, [&](const Field& field) {
    if (field.number == number) visit(field.Text());
  });
}

Name DomainOf(const Field& field) { return field.Text() == "ai.onnx" ? Name() : field.Text(); }

void ParseOpset(std::string_view message, std::optional<int64_t>& default_opset) {
  Name domain;
  int64_t version = 0;
  ForEachField(message, [&](const Field& field) {
    if (field.number == 1) domain = DomainOf(field);
    if (field.number == 2) version = field.Integer();
  });
  if (domain.empty()) default_opset = version;
}

void ParseEntry(std::string_view message, std::map<std::string_view, std::string_view>& entries) {
  std::string_view key;
  std::string_view value;
  ForEach(message, 1, [&](std::string_view text) { key = text; });
  ForEach(message, 2, [&](std::string_view text) { value = text; });
  entries[key] = value;
}

TensorProto ParseTensor(std::string_view message) {
  TensorProto tensor;
  tensor.message = message;
  ForEachField(message, [&](const Field& field) {
    if (field.number == 1) field.AppendTo(tensor.dims);
    if (field.number == 2) tensor.data_type = field.Integer();
    if (field.number == 8) tensor.name = field.Text();
    if (field.number == 9) tensor.raw_data = field.Text();
    if (field.number == 14) tensor.is_external = field.Integer() == 1;
    if (field.number == 13) ParseEntry(field.Text(), tensor.external_data);
  });
  return tensor;
}

void ParseTensorType(std::string_view message, ValueInfoProto& info) {
  info.is_tensor = true;
  ForEachField(message, [&](const Field& field) {
    if (field.number == 1) info.data_type = field.Integer();
    if (field.number != 2) return;
    std::vector<ValueInfoProto::Dim>& shape = info.shape.emplace();
    ForEach(field.Text(), 1, [&](std::string_view encoded) {
      ValueInfoProto::Dim& dim = shape.emplace_back();
      ForEachField(encoded, [&](const Field& part) {
        if (part.number == 1) dim.value = part.Integer();
        if (part.number == 2) dim.name = part.Text();
      });
    });
  });
}

ValueInfoProto ParseValueInfo(std::string_view message) {
  ValueInfoProto info;
  ForEachField(message, [&](const Field& field) {
    if (field.number == 1) info.name = field.Text();
    if (field.number == 2)
      ForEach(field.Text(), 1, [&](std::string_view type) { ParseTensorType(type, info); });
  });
  return info;
}

GraphProto ParseGraph(std::string_view message, int depth);

AttributeProto ParseAttribute(std::string_view message, int depth) {
  AttributeProto attribute;
  int64_t type = 0;
  ForEachField(message, [&](const Field& field) {
    if (field.number == 1) attribute.name = field.Text();
    if (field.number == 2 || field.number == 7) field.AppendTo(attribute.floats);
    if (field.number == 3 || field.number == 8) field.AppendTo(attribute.ints);
    if (field.number == 4 || field.number == 9) attribute.strings.push_back(field.Text());
    if (field.number == 5) attribute.tensor = ParseTensor(field.Text());
    if (field.number == 6)
      attribute.graph = std::make_shared<GraphProto>(ParseGraph(field.Text(), depth + 1));
    if (field.number == 20) type = field.Integer();
    if (field.number == 21) attribute.reference = field.Text();
  });
  // A proto3 writer leaves out a value that is zero or empty.
  if (type == 1 && attribute.floats.empty()) attribute.floats = {0};
  if (type == 2 && attribute.ints.empty()) attribute.ints = {0};
  if (type == 3 && attribute.strings.empty()) attribute.strings = {""};
  return attribute;
}

NodeProto ParseNode(std::string_view message, int depth) {
  NodeProto node;
  ForEachField(message, [&](const Field& field) {
    if (field.number == 1) node.inputs.push_back(field.Text());
    if (field.number == 2) node.outputs.push_back(field.Text());
    if (field.number == 3) node.name = field.Text();
    if (field.number == 4) node.op_type = field.Text();
    if (field.number == 5) node.attributes.push_back(ParseAttribute(field.Text(), depth));
    if (field.number == 7) node.domain = DomainOf(field);
    if (field.number == 8) node.overload = field.Text();
  });
  return node;
}

GraphProto ParseGraph(std::string_view message, int depth) {
  if (depth > kDeepestGraph) Refuse("graphs are nested deeper than the limit of ", kDeepestGraph);
  GraphProto graph{.message = message};
  ForEachField(message, [&](const Field& field) {
    if (field.number == 1) graph.nodes.push_back(ParseNode(field.Text(), depth));
    if (field.number == 5) graph.initializers.push_back(ParseTensor(field.Text()));
    if (field.number == 11) graph.inputs.push_back(ParseValueInfo(field.Text()));
    if (field.number == 12) graph.outputs.push_back(ParseValueInfo(field.Text()));
    if (field.number == 15) graph.has_sparse_initializers = true;
  });
  return graph;
}

FunctionProto ParseFunction(std::string_view message) {
  FunctionProto function;
  ForEachField(message, [&](const Field& field) {
    if (field.number == 1) function.name = field.Text();
    if (field.number == 4) function.body.inputs.push_back({field.Text()});
    if (field.number == 5) function.body.outputs.push_back({field.Text()});
    if (field.number == 7) function.body.nodes.push_back(ParseNode(field.Text(), 0));
    if (field.number == 9) ParseOpset(field.Text(), function.opset);
    if (field.number == 10) function.domain = DomainOf(field);
    if (field.number == 11) function.defaults.push_back(ParseAttribute(field.Text(), 0));
    if (field.number == 13) function.overload = field.Text();
  });
  return function;
}

}  // namespace

ModelProto ParseModel(std::string_view file) {
  ModelProto model;
  size_t read = 0;
  try {
    ForEachField(file, [&](const Field& field) {
      if (field.number == 7) model.graph = ParseGraph(field.Text(), 0);
      if (field.number == 8) ParseOpset(field.Text(), model.opset);
      if (field.number == 25) model.functions.push_back(ParseFunction(field.Text()));
      if (!field.bytes.empty()) read = field.bytes.data() + field.bytes.size() - file.data();
    });
  } catch (const protozero::end_of_buffer_exception&) {
    Fail("the ONNX model is cut off or damaged: a field after byte ", read,
         " runs past its end; the file has ", file.size(), " bytes");
  } catch (const protozero::exception&) {
    Fail("the ONNX model is damaged: a field after byte ", read, " is not valid protobuf");
  }
  return model;
}

std::vector<ValueInfoProto> ParseValueInfos(const GraphProto& graph) {
  std::vector<ValueInfoProto> infos;
  try {
    ForEach(graph.message, 13,
            [&](std::string_view info) { infos.push_back(ParseValueInfo(info)); });
  } catch (const protozero::exception&) {
    return infos;
  }
  return infos;
}

TensorProto ParseLoneTensor(std::string_view file) {
  try {
    return ParseTensor(file);
  } catch (const protozero::exception&) {
    Fail("it is not an ONNX tensor, or is cut off");
  }
}

std::map<std::string_view, std::string_view> ParseMetadata(std::string_view file) {
  std::map<std::string_view, std::string_view> entries;
  try {
    ForEach(file, 14, [&](std::string_view entry) { ParseEntry(entry, entries); });
  } catch (const protozero::exception&) {
    Fail("the ONNX model is damaged: its metadata is not valid protobuf");
  }
  return entries;
}

std::string_view ReadNumbers(std::string_view message, uint32_t field, bool varints, size_t width,
                             std::vector<std::byte>& decoded) {
  const auto append = [&](const void* data, size_t size) {
    decoded.insert(decoded.end(), static_cast<const std::byte*>(data),
                   static_cast<const std::byte*>(data) + size);
  };
  std::string_view in_place;
  try {
    ForEachField(message, [&](const Field& part) {
      if (part.number != field) return;
      if (varints) return part.ForEachInteger([&](int64_t value) { append(&value, width); });
      const bool packed = part.type == pbf_wire_type::length_delimited;
      if (packed && in_place.empty() && decoded.empty()) {
        in_place = part.bytes;
        return;
      }
      append(in_place.data(), in_place.size());
      in_place = {};
      append(packed ? static_cast<const void*>(part.bytes.data()) : &part.bits,
             packed ? part.bytes.size() : width);
    });
  } catch (const protozero::exception&) {
    Fail("its data is not valid protobuf");
  }
  return in_place;
}

}  // namespace pteron::converter::onnx
