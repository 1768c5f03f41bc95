#include "pteron/program.h"

#include "bindings/python/arrays.h"
#include "bindings/python/gil.h"
#include "bindings/python/strings.h"

namespace pteron::python {
namespace {

LoadMode LoadModeOf(std::string_view name) {
  if (name == "map") return LoadMode::kMap;
  if (name == "prefetch") return LoadMode::kPrefetch;
  if (name == "lock") return LoadMode::kLock;
  if (name == "read") return LoadMode::kRead;
  Fail("mode: expected map, prefetch, lock or read, not ", Quoted(name));
}

Program Open(const Source& source, const OpenOptions& options) {
  std::optional<Program> program;
  WithoutGil([&] { program = Check(Program::Open(source, options)); });
  return *program;
}

Program OpenFile(nb::handle file, nb::handle data, nb::handle mode, bool verify_checksums) {
  return Open(SourceOf(file), {LoadModeOf(NameOf(mode)), SourcesOf(data), verify_checksums});
}

Program OpenDescriptor(int descriptor, nb::handle name) {
  Source source = Source::Descriptor(descriptor);
  source.path = PathOf(name);
  return Open(source, {});
}

// Each is (name, type, shape), where a free size is its text.
nb::list SpecsOf(const std::vector<TensorSpec>& specs) {
  nb::list list;
  for (const TensorSpec& spec : specs) {
    nb::list shape;
    for (const Dimension& dim : spec.shape)
      shape.append(dim.is_fixed() ? nb::object(nb::int_(dim.max)) : StrOf(dim.text));
    list.append(nb::make_tuple(StrOf(spec.name), StrOf(DTypeName(spec.dtype)), nb::tuple(shape)));
  }
  return list;
}

nb::tuple SignatureOf(const Program& program, nb::handle method) {
  const Signature signature = Check(program.signature(NameOf(method)));
  return nb::make_tuple(StrOf(signature.method), SpecsOf(signature.inputs),
                        SpecsOf(signature.outputs));
}

struct ObjectOf {
  nb::object operator()(std::monostate) const { return nb::none(); }
  nb::object operator()(const std::string& text) const { return StrOf(text); }
  nb::object operator()(const TensorView& tensor) const { return Result(tensor).ToArray(); }
  nb::object operator()(auto number) const { return nb::cast(number); }
};

nb::dict MetadataOf(const Program& program) {
  nb::dict entries;
  for (const auto& [key, values] : program.metadata()) {
    nb::list list;
    for (const MetadataValue& value : values) list.append(std::visit(ObjectOf(), value));
    entries[StrOf(key)] = list;
  }
  return entries;
}

nb::list AttachmentNames(const Program& program) {
  nb::list names;
  for (const auto& [name, bytes] : program.attachments()) names.append(StrOf(name));
  return names;
}

nb::object Attachment(const Program& program, nb::handle name) {
  const auto attachments = program.attachments();
  const auto found = attachments.find(NameOf(name));
  if (found == attachments.end()) return nb::none();
  return nb::bytes(found->second.data(), found->second.size());
}

}  // namespace

void BindProgram(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def("methods", [](const Program& program) { return ListOf(program.method_names()); })
      .def("signature", SignatureOf)
      .def("metadata", MetadataOf)
      .def("attachment_names", AttachmentNames)
      .def("attachment", Attachment);
  module.def("open_file", OpenFile);
  module.def("open_descriptor", OpenDescriptor);
}

}  // namespace pteron::python
