#include "bindings/python/strings.h"

namespace pteron::python {
namespace {

constexpr const char* kKeepBytes = "surrogateescape";

std::string TextOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace

nb::str StrOf(std::string_view text) {
  return Checked<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), kKeepBytes));
}

std::string NameOf(nb::handle text) {
  if (!nb::isinstance<nb::str>(text))
    nb::raise_type_error("expected a str, not %s", nb::inst_name(text).c_str());
  return TextOf(Checked<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", kKeepBytes)));
}

nb::list ListOf(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(StrOf(text));
  return list;
}

std::string PathOf(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), &encoded) == 0) throw nb::python_error();
  return TextOf(nb::steal<nb::bytes>(encoded));
}

SharedBytes CopyOfBuffer(nb::handle buffer) {
  // A list of numbers would make `bytes` too, so it has to be a buffer first.
  const auto view = Checked(PyMemoryView_FromObject(buffer.ptr()));
  const auto bytes = Checked<nb::bytes>(
      PyBytes_FromObject(nb::isinstance<nb::bytes>(buffer) ? buffer.ptr() : view.ptr()));
  return Check(AlignedCopy(AsBytes({bytes.c_str(), bytes.size()})));
}

Source SourceOf(nb::handle file) {
  if (nb::isinstance<nb::str>(file) || nb::hasattr(file, "__fspath__")) return PathOf(file);
  const SharedBytes copy = CopyOfBuffer(file);
  Source source = Source::Memory(copy.bytes, copy.owner);
  source.path = "<bytes>";
  return source;
}

std::vector<Source> SourcesOf(nb::handle files) {
  std::vector<Source> sources;
  for (const nb::handle file : files) sources.push_back(SourceOf(file));
  return sources;
}

}  // namespace pteron::python
