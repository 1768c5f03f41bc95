// What a file holds, without running it. The reports are the program's own JSON.
#include "bindings/python/gil.h"
#include "bindings/python/strings.h"
#include "converter/import/onnx/interface.h"
#include "schema/file_format.h"
#include "tools/cli/inspect_reports.h"
#include "tools/inspect/dump.h"

namespace pteron::python {
namespace {

namespace onnx = converter::onnx;

nb::str Report(absl::FunctionRef<std::string(const Progress&)> write) {
  std::string json;
  Interruptibly([&](const std::atomic<bool>& interrupted) { json = write(StopIf(interrupted)); });
  return StrOf(json);
}

nb::str Dump(nb::handle file, bool instructions) {
  const std::string path = PathOf(file);
  return Report([&](const Progress&) {
    return DumpJson(*Check(tools::OpenSubject(path)), {.instructions = instructions});
  });
}

nb::str Verify(nb::handle file, nb::handle data, nb::handle target) {
  const std::string path = PathOf(file);
  tools::VerifyOptions options{SourcesOf(data)};
  if (const std::string name = NameOf(target); !name.empty())
    options.target = Check(tools::NamedTarget(name));
  return Report([&](const Progress& progress) {
    options.progress = progress;
    return cli::AsJson(tools::Verify(path, options));
  });
}

nb::str Diff(nb::handle first, nb::handle second) {
  const std::string paths[] = {PathOf(first), PathOf(second)};
  return Report([&](const Progress& progress) {
    const auto one = Check(tools::OpenSubject(paths[0]));
    const auto other = Check(tools::OpenSubject(paths[1]));
    return cli::AsJson(Check(tools::Diff(*one, *other, progress)));
  });
}

bool IsProgram(nb::handle file) {
  const schema::FileFormat format = schema::DetectFormat(Check(MapFile(PathOf(file))).bytes);
  return format == schema::FileFormat::kProgram || format == schema::FileFormat::kBundledProgram;
}

// Each is (name, type, shape). A size is a number, a name or None, and an unknown shape is None.
nb::list DeclarationsOf(const std::vector<onnx::Declaration>& declarations) {
  nb::list list;
  for (const onnx::Declaration& each : declarations) {
    nb::list shape;
    for (const auto& [size, name] : each.shape) {
      if (size >= 0) {
        shape.append(size);
      } else {
        shape.append(name.empty() ? nb::object(nb::none()) : StrOf(name));
      }
    }
    list.append(nb::make_tuple(StrOf(each.name), StrOf(each.dtype ? DTypeName(*each.dtype) : ""),
                               each.has_shape ? nb::object(shape) : nb::none()));
  }
  return list;
}

// None if it is no ONNX model. A conversion then says what it is.
nb::object OnnxInterface(nb::handle file) {
  const SharedBytes mapped = Check(MapFile(PathOf(file)));
  const std::optional<onnx::Interface> model = onnx::InterfaceOf(mapped.bytes);
  if (!model) return nb::none();
  nb::dict metadata;
  for (const auto& [key, value] : model->metadata) metadata[StrOf(key)] = StrOf(value);
  nb::dict about;
  about["producer_name"] = StrOf(model->producer);
  about["graph_name"] = StrOf(model->graph_name);
  about["domain"] = StrOf(model->domain);
  about["description"] = StrOf(model->description);
  about["graph_description"] = StrOf(model->graph_description);
  about["custom_metadata_map"] = metadata;
  if (model->version) about["version"] = *model->version;
  return nb::make_tuple(DeclarationsOf(model->inputs), DeclarationsOf(model->outputs),
                        DeclarationsOf(model->defaults), about);
}

}  // namespace

void BindInspection(nb::module_& module) {
  module.def("dump", Dump);
  module.def("verify", Verify);
  module.def("diff", Diff);
  module.def("is_program", IsProgram);
  module.def("onnx_interface", OnnxInterface);
}

}  // namespace pteron::python
