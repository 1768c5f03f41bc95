#include "tools/cli/array_files.h"

#include <algorithm>
#include <set>

#include "base/cast.h"
#include "base/status.h"
#include "converter/core/zip_writer.h"
#include "converter/import/arrays/npz.h"
#include "converter/import/onnx/lone_tensor.h"
#include "cord/atomic_file.h"
#include "cord/os/paths.h"
#include "cord/write_folder.h"
#include "schema/file_format.h"
#include "tools/cli/terminal.h"

namespace pteron::cli {
namespace {

using converter::Array;
using Specs = std::vector<TensorSpec>;

const Specs& SpecsOf(const Signature& signature, Role role) {
  return role == Role::kInput ? signature.inputs : signature.outputs;
}

const char* NounOf(Role role) { return role == Role::kInput ? "input" : "output"; }

// The size if there is none.
size_t PositionOf(const Specs& specs, const std::string& name) {
  return std::ranges::find(specs, name, &TensorSpec::name) - specs.begin();
}

struct NamedArray {
  std::string name;  // may be empty
  GivenArray given;
};

// Nothing marks an ONNX tensor, so its file's name has to.
absl::StatusOr<NamedArray> ReadLone(const SharedBytes& file, const std::string& path) {
  const std::string place = Printable(path);
  if (!path.ends_with(".pb") || schema::DetectFormat(file.bytes) == schema::FileFormat::kNumpy) {
    absl::StatusOr<Array> array = converter::ParseNpy(file.bytes);
    if (!array.ok()) return At(place, array.status());
    return NamedArray{"", {place, *std::move(array)}};
  }
  absl::StatusOr<converter::onnx::LoneTensor> tensor = converter::onnx::ReadLoneTensor(file);
  if (!tensor.ok()) return At(place, tensor.status());
  return NamedArray{tensor->name,
                    {place, {tensor->dtype, tensor->shape, std::move(tensor->bytes)}}};
}

// The tensors go by their own names if all have one of the method's, and otherwise by their
// numbers.
absl::StatusOr<ArraySet> ReadFolder(const std::string& folder, const Signature& signature,
                                    Role role) {
  const Specs& specs = SpecsOf(signature, role);
  std::vector<NamedArray> arrays;
  std::set<size_t> named;
  for (std::error_code absent;;) {
    const std::string stem = os::InFolder(folder, Text(NounOf(role), "_", arrays.size()));
    const std::string path = stem + (os::Exists(stem + ".pb") ? ".pb" : ".npy");
    if (!os::Exists(path)) break;
    PTERON_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(path));
    PTERON_ASSIGN_OR_RETURN(arrays.emplace_back(), ReadLone(file, path));
    named.insert(PositionOf(specs, arrays.back().name));
  }
  PTERON_REQUIRE(!arrays.empty() || specs.empty(), Printable(folder), ": the folder has no ",
                 NounOf(role), "_0.pb or ", NounOf(role), "_0.npy");
  const bool by_name = named.size() == arrays.size() && !named.contains(specs.size());
  PTERON_REQUIRE(by_name || arrays.size() == specs.size(), Printable(folder), ": the folder has ",
                 Counted(arrays.size(), NounOf(role)), ", but ", ListTensors(signature, role));
  ArraySet set;
  set.by_position.resize(specs.size());
  for (size_t i = 0; i < arrays.size(); ++i)
    set.by_position[by_name ? PositionOf(specs, arrays[i].name) : i] = std::move(arrays[i].given);
  return set;
}

// One archive may hold both a run's inputs and its outputs. `numpy.savez` numbers the arrays that
// it is given without names.
absl::StatusOr<ArraySet> ReadArchive(const SharedBytes& file, const std::string& path,
                                     const Signature& signature, Role role) {
  auto arrays = converter::ParseNpz(file);
  if (!arrays.ok()) return At(Printable(path), arrays.status());
  const Specs& specs = SpecsOf(signature, role);
  const Specs& others = SpecsOf(signature, role == Role::kInput ? Role::kOutput : Role::kInput);
  ArraySet set;
  std::set<std::string> used;
  for (const TensorSpec& spec : specs) {
    auto found = arrays->find(spec.name);
    if (found == arrays->end()) found = arrays->find(Text("arr_", set.by_position.size()));
    std::optional<GivenArray>& entry = set.by_position.emplace_back();
    if (found == arrays->end()) continue;
    entry = {Printable(path), found->second};
    used.insert(found->first);
  }
  for (const auto& [name, array] : *arrays) {
    PTERON_REQUIRE(used.contains(name) || PositionOf(others, name) < others.size(), Printable(path),
                   ": array ", Quoted(name), " is not an ", NounOf(role), ": ",
                   ListTensors(signature, role));
  }
  return set;
}

absl::StatusOr<Rope> EncodeOutput(const TensorView& output, size_t index) {
  Rope elements;
  if (output.dtype == DType::kBFloat16) {
    Note(Text("output ", index, " is written as float32, since NumPy has no bfloat16"));
    std::vector<float> widened(output.element_count());
    CastElements(output.dtype, output.data, DType::kFloat32, widened.data(), std::ssize(widened));
    elements.AppendCopy(std::as_bytes(std::span(widened)));
    return converter::EncodeNpy(DType::kFloat32, output.shape, elements);
  }
  PTERON_REQUIRE(converter::HasNumpyType(output.dtype), "output ", index, " is ", output.dtype,
                 ", which a .npy file cannot hold");
  elements.AppendBorrowed({{static_cast<const std::byte*>(output.data), output.byte_size()}});
  return converter::EncodeNpy(output.dtype, output.shape, elements);
}

}  // namespace

absl::StatusOr<ArraySet> ReadArrays(const std::string& path, const Signature& signature,
                                    Role role) {
  if (os::IsFolder(path)) return ReadFolder(path, signature, role);
  PTERON_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(path));
  if (HasTag(file.bytes, 0, "PK")) return ReadArchive(file, path, signature, role);
  PTERON_ASSIGN_OR_RETURN(NamedArray lone, ReadLone(file, path));
  return ArraySet{.lone = std::move(lone.given)};
}

absl::Status WriteOutputFolder(std::span<const TensorView> outputs, const std::string& folder) {
  std::vector<FolderEntry> entries;
  for (size_t i = 0; i < outputs.size(); ++i) {
    PTERON_ASSIGN_OR_RETURN(Rope bytes, EncodeOutput(outputs[i], i));
    entries.push_back({Text("output_", i, ".npy"), std::move(bytes)});
  }
  return WriteFolder(folder, entries);
}

absl::Status WriteOutputArchive(std::span<const TensorView> outputs, const Signature& signature,
                                const std::string& path) {
  PTERON_REQUIRE(!outputs.empty(), Printable(path), ": there is no output to save");
  std::vector<FolderEntry> entries;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // Outputs of one name are one tensor.
    if (PositionOf(signature.outputs, signature.outputs[i].name) < i) continue;
    PTERON_ASSIGN_OR_RETURN(Rope bytes, EncodeOutput(outputs[i], i));
    entries.push_back({signature.outputs[i].name + ".npy", std::move(bytes)});
  }
  const absl::StatusOr<Rope> archive = converter::EncodeZip(entries);
  return archive.ok() ? WriteFile(path, *archive) : At(Printable(path), archive.status());
}

std::string ListTensors(const Signature& signature, Role role) {
  return role == Role::kInput ? converter::ListInputs(signature)
                              : converter::ListOutputs(signature);
}

}  // namespace pteron::cli
