#include <nanobind/stl/string_view.h>

#include "base/status.h"
#include "bindings/python/bindings.h"
#include "bindings/python/strings.h"
#include "pteron/version.h"
#include "tools/cli/program.h"

namespace pteron::python {
namespace {

const char* ExceptionFor(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kDataLoss:
      return "InvalidError";
    case absl::StatusCode::kUnimplemented:
      return "UnsupportedError";
    case absl::StatusCode::kNotFound:
      return "NotFoundError";
    case absl::StatusCode::kResourceExhausted:
      return "ExhaustedError";
    default:
      return "Error";
  }
}

void Translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const converter::Error& error) {
    // A KeyboardInterrupt, if that is what cancelled the work.
    if (PyErr_CheckSignals() != 0) return;
    const nb::object type =
        nb::module_::import_("pteron._errors").attr(ExceptionFor(error.status().code()));
    PyErr_SetObject(type.ptr(), StrOf(MessageOf(error.status())).ptr());
  }
}

int RunProgram(nb::handle arguments) {
  std::vector<std::string> words = {"pteron"};
  for (const nb::handle word : arguments) words.push_back(PathOf(word));
  std::vector<const char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(word.c_str());
  pointers.push_back(nullptr);
  return cli::Main(static_cast<int>(words.size()), pointers.data());
}

}  // namespace
}  // namespace pteron::python

NB_MODULE(_native, module) {
  using namespace pteron::python;
  // A daemon thread rightly keeps its session past the end of the interpreter.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(Translate);
  module.def("version", pteron::Version);
  module.def("main", RunProgram);
  BindConversion(module);
  BindInspection(module);
  BindProgram(module);
  BindState(module);
  BindSession(module);
}
