#include "loader/metadata.h"
#include "tools/inspect/dump.h"
#include "tools/inspect/listing.h"
#include "tools/inspect/overview.h"
#include "tools/inspect/stored_tensors.h"
#include "tools/json_writer.h"

namespace pteron::tools {
namespace {

constexpr int64_t kMostElements = 64;

// A state has no value of the method.
void WriteSpecs(const InspectedMethod& method, const std::vector<TensorSpec>& specs,
                const std::vector<int32_t>& values, JsonWriter& json) {
  json.Objects(specs, [&](const TensorSpec& spec) {
    json.Key("name").Value(spec.name);
    json.Key("kind").Value(
        values.empty() ? "tensor" : KindOf(method.method->values[values[&spec - specs.data()]]));
    json.Key("dtype").Value(DTypeName(spec.dtype));
    json.Key("shape").Array([&] {
      for (const Dimension& dim : spec.shape)
        dim.is_fixed() ? json.Value(dim.max) : json.Value(dim.text);
    });
    json.Key("type").Value(spec.TypeText());
  });
}

void WriteOperators(const OperatorCounts& counts, JsonWriter& json) {
  json.Key("operators").Objects(counts, [&](const auto& entry) {
    json.Key("name").Value(entry.first);
    json.Key("count").Value(entry.second);
  });
}

void WriteDelegate(const InspectedDelegate& delegate, JsonWriter& json) {
  json.Key("id").Value(delegate.delegate->backend);
  json.Key("index").Value(delegate.index);
  json.Key("size").Value(delegate.blob.size());
  json.Key("options").Objects(delegate.delegate->options, [&](const auto& option) {
    json.Key("key").Value(option.first);
    json.Key("size").Value(option.second.size());
  });
  if (delegate.plan || delegate.graph) WriteOperators(OperatorsInside(delegate), json);
  if (!delegate.status.ok()) json.Key("error").Value(MessageOf(delegate.status));
}

void WriteNode(const Dataflow::Node& node, JsonWriter& json) {
  constexpr std::string_view kKinds[] = {"input", "output", "state", "operator", "group"};
  json.Key("kind").Value(kKinds[static_cast<size_t>(node.kind)]);
  json.Key("op").Value(node.op);
  json.Key("name").Value(node.name);
  json.Key("remark").Value(node.remark);
  json.Key("parent").Value(node.parent);
  json.Key("inputs").Objects(node.inputs, [&](const auto& input) {
    json.Key("parameter").Value(input.first);
    json.Key("value").Value(input.second);
  });
  json.Key("results").Value(node.results);
  json.Key("attributes").Objects(node.attributes, [&](const auto& attribute) {
    json.Key("name").Value(attribute.first);
    json.Key("text").Value(attribute.second);
  });
  if (node.ms) json.Key("ms").Value(*node.ms);
}

void WriteGraph(const Dataflow& graph, JsonWriter& json) {
  json.Key("nodes").Objects(graph.nodes,
                            [&](const Dataflow::Node& node) { WriteNode(node, json); });
  json.Key("values").Objects(graph.values, [&](const Dataflow::Value& value) {
    json.Key("label").Value(value.label);
    json.Key("type").Value(value.type);
    json.Key("maker").Value(value.maker);
    if (!value.size) return;
    json.Key("size").Value(*value.size);
    json.Key("name").Value(value.name);
    json.Key("format").Value(value.format);
  });
}

void WriteMethod(const Subject& subject, const InspectedMethod& method, JsonExtras extras,
                 JsonWriter& json) {
  const Signature signature = method.signature();
  json.Key("name").Value(method.method->name);
  json.Key("is_metadata").Value(IsMetadata(*method.method));
  WriteSpecs(method, signature.inputs, method.method->inputs, json.Key("inputs"));
  WriteSpecs(method, signature.outputs, method.method->outputs, json.Key("outputs"));
  WriteSpecs(method, method.states(), {}, json.Key("states"));
  json.Key("arenas").Value(ArenasOf(method));
  WriteOperators(OperatorsOf(*method.method), json);
  json.Key("delegates").Objects(method.delegates, [&](const InspectedDelegate& each) {
    WriteDelegate(each, json);
  });
  if (extras.instructions)
    json.Key("instructions").Value(ListMethod(method, subject.notes, Detail::kForReading));
  if (!extras.graphs.empty()) {
    json.Key("graph").Object(
        [&] { WriteGraph(extras.graphs[&method - subject.methods.data()], json); });
  }
  if (!extras.memory_plans) return;
  json.Key("memory_plan").Objects(LifetimesOf(method), [&](const Lifetime& lifetime) {
    json.Key("name").Value(lifetime.name);
    json.Key("arena").Value(lifetime.arena);
    json.Key("offset").Value(lifetime.offset);
    json.Key("size").Value(lifetime.size);
    json.Key("first").Value(lifetime.first);
    json.Key("last").Value(lifetime.last);
  });
}

void WriteMetadataValue(const MetadataValue& value, JsonWriter& json) {
  const auto write = [&]<typename T>(const T& held) {
    if constexpr (std::is_same_v<T, std::monostate>) {
      json.Null();
    } else if constexpr (std::is_same_v<T, TensorView>) {
      json.Value(MetadataText({value}, kMostElements));
    } else {
      json.Value(held);
    }
  };
  std::visit(write, value);
}

void WriteMetadata(const Subject& subject, JsonWriter& json) {
  for (const auto& [key, text] : schema::TextMetadataOf(subject.notes)) json.Key(key).Value(text);
  if (!subject.program) return;
  for (const auto& entry : MetadataOf(*subject.program)) {
    const auto write_all = [&] {
      for (const MetadataValue& value : entry.second) WriteMetadataValue(value, json);
    };
    json.Key(entry.first);
    entry.second.size() == 1 ? write_all() : json.Array(write_all);
  }
}

void WriteTensor(const StoredTensor& tensor, JsonWriter& json) {
  json.Key("name").Value(tensor.label());
  json.Key("type").Value(tensor.type_text);
  if (tensor.type) {
    json.Key("dtype").Value(DTypeName(tensor.type->dtype));
    json.Key("shape").Value(tensor.type->sizes);
  }
  json.Key("size").Value(tensor.size);
  json.Key("place").Value(tensor.place);
  json.Key("packed").Value(tensor.format->is_packed());
  json.Key("weight_format").Value(tensor.format->name);
}

}  // namespace

std::string DumpJson(const Subject& subject, JsonExtras extras) {
  JsonWriter json;
  json.Object([&] {
    json.Key("file").Value(subject.name);
    json.Key("format").Value(subject.format);
    json.Key("file_size").Value(subject.size);
    const bool has_threads = subject.program && subject.runtime;
    json.Key("threads").Value(has_threads ? std::optional(subject.runtime->threads) : std::nullopt);
    json.Key("has_checksum").Value(subject.runtime && subject.runtime->checksum);
    if (subject.program) {
      const Bytes file = subject.program->file.bytes;
      json.Key("header_length").Value(subject.program->header.extended_length);
      json.Key("segments").Objects(subject.program->segments, [&](Bytes segment) {
        json.Key("offset").Value(segment.empty() ? std::nullopt
                                                 : std::optional(segment.data() - file.data()));
        json.Key("size").Value(segment.size());
      });
    }
    json.Key("bytes").Object([&] {
      for (const FilePart& part : PartsOf(subject)) json.Key(part.name).Value(part.size);
    });
    json.Key("methods").Objects(subject.methods, [&](const InspectedMethod& method) {
      WriteMethod(subject, method, extras, json);
    });
    json.Key("metadata").Object([&] { WriteMetadata(subject, json); });
    if (subject.program) {
      json.Key("attachments")
          .Objects(AttachmentsOf(*subject.program, subject.notes), [&](const auto& file) {
            json.Key("name").Value(file.first);
            json.Key("size").Value(file.second.size());
          });
    }
    json.Key("tensors").Objects(DistinctTensorsOf(subject),
                                [&](const StoredTensor& tensor) { WriteTensor(tensor, json); });
  });
  return json.text();
}

}  // namespace pteron::tools
