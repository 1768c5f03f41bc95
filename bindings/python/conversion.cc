#include <deque>

#include "base/status.h"
#include "bindings/python/arrays.h"
#include "bindings/python/gil.h"
#include "bindings/python/strings.h"
#include "pteron/convert.h"
#include "tools/cli/convert_report.h"
#include "tools/cli/flag_values.h"

namespace pteron::python {
namespace {

// The keywords of `pteron.convert`, which has given each its one form.
class Keywords {
 public:
  explicit Keywords(nb::dict given) : given_(std::move(given)) {}

  // The options point into this object.
  ConvertOptions Read() {
    ConvertOptions options;
    Parse("backend", cli::SetBackend, options);
    Parse("cache", cli::SetCacheType, options);
    if (!given_["quantize"].is_none()) Parse("quantize", cli::SetQuantization, options);
    options.threads = Number<uint32_t>("threads", given_["threads"]);
    options.alignment = Number<uint64_t>("align", given_["align"]);
    options.group_size = Number<int64_t>("group_size", given_["group_size"]);
    options.optimize = nb::cast<bool>(given_["optimize"]);
    options.external_weights = PathOf(given_["external_weights"]);
    options.data = SourcesOf(given_["data"]);
    options.calibrate = SourcesOf(given_["calibrate"]);
    for (const nb::handle name : given_["last"]) options.last_positions.push_back(NameOf(name));
    for (const nb::handle name : given_["keep"]) options.keep.push_back(NameOf(name));
    for (const auto [name, range] : Entries("dims")) {
      options.dims[NameOf(name)] = {Number<int64_t>("dims", range[0]),
                                    Number<int64_t>("dims", range[1])};
    }
    for (const auto [name, sizes] : Entries("shapes")) {
      std::vector<int64_t>& shape = options.shapes[NameOf(name)];
      for (const nb::handle size : sizes) shape.push_back(Number<int64_t>("shapes", size));
    }
    for (const auto [key, value] : Entries("constants")) {
      const std::string name = NameOf(key);
      options.constants[name] = constants_.emplace_back(value, "constant", name).view();
    }
    for (const auto [output, input] : Entries("states"))
      options.states.emplace_back(NameOf(output), NameOf(input));
    for (const auto [name, file] : Entries("attachments"))
      options.attachments.emplace(NameOf(name), SourceOf(file));
    return options;
  }

 private:
  nb::dict Entries(const char* key) const { return nb::cast<nb::dict>(given_[key]); }

  void Parse(const char* key, absl::Status (*set)(const std::string&, ConvertOptions&),
             ConvertOptions& options) const {
    Check(At(key, set(NameOf(given_[key]), options)));
  }

  template <typename T>
  static T Number(const char* key, nb::handle value) {
    const nb::object integer = Checked(PyNumber_Index(value.ptr()));
    T number = 0;
    PTERON_EXPECT(nb::try_cast(integer, number) && std::cmp_greater_equal(number, 0), key, ": ",
                  nb::str(integer).c_str(), " is out of range");
    return number;
  }

  nb::dict given_;
  std::deque<Argument> constants_;
};

// `model` is a path, or a dictionary of the methods' paths. Returns the report as JSON.
nb::str ConvertModel(nb::handle model, nb::handle output, const nb::dict& given) {
  Keywords keywords(given);
  ConvertOptions options = keywords.Read();
  const std::string target = PathOf(output);
  std::optional<std::string> input;
  std::vector<MethodSource> methods;
  if (nb::isinstance<nb::dict>(model)) {
    for (const auto [name, path] : nb::borrow<nb::dict>(model))
      methods.push_back({NameOf(name), PathOf(path)});
  } else {
    input = PathOf(model);
  }
  std::string report;
  Interruptibly([&](const std::atomic<bool>& interrupted) {
    options.progress = StopIf(interrupted);
    options.quantize_progress = [&](std::string_view, uint64_t done, uint64_t total) {
      options.progress(done, total);
    };
    report = cli::AsJson(
        Check(input ? Convert(*input, target, options) : ConvertMethods(methods, target, options)));
  });
  return StrOf(report);
}

nb::object ToArray(nb::handle value, nb::handle name) {
  return Result(Argument(value, "input", NameOf(name)).view()).ToArray();
}

}  // namespace

void BindConversion(nb::module_& module) {
  module.def("convert", ConvertModel);
  module.def("to_array", ToArray, nb::arg().none(), nb::arg());
}

}  // namespace pteron::python
