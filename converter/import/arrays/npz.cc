#include "converter/import/arrays/npz.h"

#include <algorithm>

#include "base/cast.h"
#include "base/status.h"
#include "converter/core/zip_archive.h"

namespace pteron::converter {
namespace {

std::string List(const std::vector<TensorSpec>& specs, const char* none) {
  std::vector<std::string> items;
  items.reserve(specs.size());
  for (const TensorSpec& spec : specs)
    items.push_back(Text(Quoted(spec.name), " ", Printable(spec.TypeText())));
  return items.empty() ? none : Join(items);
}

}  // namespace

absl::StatusOr<std::map<std::string, Array>> ParseNpz(const SharedBytes& file) {
  PTERON_REQUIRE(HasTag(file.bytes, 0, "PK"),
                 "not a .npz file; numpy.savez(path, NAME=array) writes one");
  PTERON_ASSIGN_OR_RETURN(ZipArchive archive, ZipArchive::Open(file));
  constexpr std::string_view kSuffix = ".npy";
  std::map<std::string, Array> arrays;
  for (size_t i = 0; i < archive.names().size(); ++i) {
    std::string name = archive.names()[i];
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    const std::string place = Text("array ", Quoted(name));
    PTERON_REQUIRE(!arrays.contains(name), place, " is there twice");
    const absl::StatusOr<std::vector<std::byte>> bytes = archive.Read(i);
    absl::StatusOr<Array> array = bytes.ok() ? ParseNpy(*bytes) : bytes.status();
    if (!array.ok()) return At(place, array.status());
    arrays.emplace(name, *std::move(array));
  }
  return arrays;
}

std::string ListInputs(const Signature& signature) {
  return Text("method ", Quoted(signature.method), " takes ", List(signature.inputs, "no inputs"));
}

std::string ListOutputs(const Signature& signature) {
  return Text("method ", Quoted(signature.method), " gives ", List(signature.outputs, "nothing"));
}

absl::StatusOr<std::vector<Array>> InputsFromNpz(const SharedBytes& file,
                                                 const Signature& signature) {
  PTERON_ASSIGN_OR_RETURN(auto arrays, ParseNpz(file));
  for (const auto& [name, array] : arrays) {
    PTERON_REQUIRE(std::ranges::count(signature.inputs, name, &TensorSpec::name) > 0, "array ",
                   Quoted(name), " is not an input: ", ListInputs(signature));
  }
  std::vector<Array> inputs;
  for (const TensorSpec& spec : signature.inputs) {
    const auto array = arrays.find(spec.name);
    PTERON_REQUIRE(array != arrays.end(), "it has no array ", Quoted(spec.name), ": ",
                   ListInputs(signature));
    absl::StatusOr<std::vector<std::byte>> bytes = CopyAs(array->second.view(), spec.dtype);
    if (!bytes.ok()) return At(Text("array ", Quoted(spec.name)), bytes.status());
    inputs.push_back({spec.dtype, array->second.shape, *std::move(bytes)});
  }
  return inputs;
}

}  // namespace pteron::converter
