#include "converter/import/onnx/interface.h"

#include <protozero/pbf_reader.hpp>

#include "converter/core/error.h"
#include "converter/core/hash_tables.h"
#include "converter/import/onnx/model.h"
#include "converter/import/onnx/tensors.h"

namespace pteron::converter::onnx {
namespace {

Declaration DeclarationOf(const ValueInfoProto& info) {
  Declaration declared{.name = info.name, .has_shape = info.shape.has_value()};
  Catch([&] { declared.dtype = ToDType(info.data_type); }).IgnoreError();
  if (!info.shape) return declared;
  for (const ValueInfoProto::Dim& dim : *info.shape)
    declared.shape.emplace_back(dim.value, dim.name);
  return declared;
}

// The fields that a conversion passes over. The file has been parsed, so this cannot throw.
void AddDescriptions(std::string_view file, Interface& result) {
  constexpr auto kText = protozero::pbf_wire_type::length_delimited;
  const auto text_of = [](std::string_view message, uint32_t number) {
    protozero::data_view last;
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next(number, kText);)
      last = reader.get_view();
    return std::string_view(last.data(), last.size());
  };
  result.producer = text_of(file, 2);
  result.domain = text_of(file, 4);
  result.description = text_of(file, 6);
  result.graph_name = text_of(text_of(file, 7), 2);
  result.graph_description = text_of(text_of(file, 7), 10);
  protozero::pbf_reader reader(file.data(), file.size());
  while (reader.next(5, protozero::pbf_wire_type::varint)) result.version = reader.get_int64();
}

}  // namespace

std::optional<Interface> InterfaceOf(Bytes file) {
  ModelProto model;
  Interface result;
  const absl::Status parsed = Catch([&] {
    model = ParseModel(AsText(file));
    result.metadata = ParseMetadata(AsText(file));
  });
  if (!parsed.ok() || !model.graph) return std::nullopt;
  HashSet<Name> weights;
  for (const TensorProto& tensor : model.graph->initializers) weights.insert(tensor.name);
  for (const ValueInfoProto& input : model.graph->inputs)
    (weights.contains(input.name) ? result.defaults : result.inputs)
        .push_back(DeclarationOf(input));
  for (const ValueInfoProto& output : model.graph->outputs)
    result.outputs.push_back(DeclarationOf(output));
  AddDescriptions(AsText(file), result);
  return result;
}

}  // namespace pteron::converter::onnx
