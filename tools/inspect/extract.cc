#include "tools/inspect/extract.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/cast.h"
#include "converter/import/arrays/npy.h"
#include "converter/import/weights/weight_file.h"
#include "cord/atomic_file.h"
#include "cord/os/paths.h"
#include "cord/write_folder.h"
#include "tools/inspect/stored_tensors.h"

namespace pteron::tools {
namespace {

using Files = std::vector<ExtractedFile>;

absl::StatusOr<std::vector<StoredTensor>> Choose(const Subject& subject,
                                                 const std::vector<std::string>& names) {
  const absl::Status complete = subject.weights ? subject.weights->completeness : absl::OkStatus();
  if (names.empty()) {
    PTERON_RETURN_IF_ERROR(complete);
    std::vector<StoredTensor> all = DistinctTensorsOf(subject);
    std::erase_if(all, [](const StoredTensor& tensor) { return !tensor.bytes; });
    PTERON_REQUIRE(!all.empty(), "it holds no tensors; --delegate extracts a delegate's blob");
    return all;
  }
  const std::vector<StoredTensor> all = StoredTensorsOf(subject);
  std::vector<StoredTensor> chosen;
  for (const std::string& name : std::set(names.begin(), names.end())) {
    const auto found = std::ranges::find(all, name, &StoredTensor::label);
    if (found == all.end() || !found->bytes) PTERON_RETURN_IF_ERROR(complete);
    PTERON_REQUIRE(found != all.end(), "there is no tensor ", Quoted(name),
                   "; 'pteron dump --json' lists them");
    PTERON_REQUIRE(found->bytes, "tensor ", Quoted(name),
                   " is external; extract it from the .ptd file");
    chosen.push_back(*found);
  }
  return chosen;
}

// NumPy has no bfloat16, and float32 holds it exactly.
Rope Widened(const Rope& halves) {
  return Rope::OfElements(static_cast<int64_t>(halves.size() / 2), sizeof(float),
                          [halves](int64_t first, int64_t count, std::byte* out) {
                            std::vector<std::byte> source(2 * count);
                            PTERON_RETURN_IF_ERROR(halves.Read(2 * first, source));
                            CastElements(DType::kBFloat16, source.data(), DType::kFloat32, out,
                                         count);
                            return absl::OkStatus();
                          });
}

std::optional<Rope> AsNpy(const StoredTensor& tensor) {
  if (!tensor.type) return std::nullopt;
  if (tensor.type->dtype == DType::kBFloat16)
    return converter::EncodeNpy(DType::kFloat32, tensor.type->sizes, Widened(tensor.Elements()));
  if (!converter::HasNumpyType(tensor.type->dtype)) return std::nullopt;
  return converter::EncodeNpy(tensor.type->dtype, tensor.type->sizes, tensor.Elements());
}

// How often each name was taken, in lower case.
using FileNames = std::map<std::string, int64_t>;

// Distinct even where the file system ignores case.
std::string SafeName(const std::string& name, std::string_view suffix, FileNames& taken) {
  constexpr size_t kLongest = 200;
  std::string safe = name.empty() ? "_" : name.substr(0, kLongest);
  for (char& c : safe) {
    const bool plain =
        c > 0 && (std::isalnum(c) != 0 || (&c != safe.data() && (c == '.' || c == '-')));
    if (!plain) c = '_';
  }
  if (os::IsReservedName(Text(safe, suffix))) safe = Text("_", safe, "_");
  std::string folded = Text(safe, suffix);
  for (char& c : folded) c = static_cast<char>(std::tolower(c));
  const int64_t uses = ++taken[folded];
  return uses == 1 ? Text(safe, suffix) : Text(safe, "~", uses, suffix);
}

absl::StatusOr<Files> WriteApart(const Subject& subject, const std::vector<StoredTensor>& tensors,
                                 const std::string& folder, const Progress& progress) {
  std::vector<FolderEntry> entries;
  Files files;
  FileNames names;
  for (const StoredTensor& tensor : tensors) {
    const std::optional<Rope> npy = AsNpy(tensor);
    const char* const suffix = npy ? ".npy" : (tensor.place == kAttachment ? "" : ".bin");
    const std::string name = SafeName(tensor.label(), suffix, names);
    const std::string path = os::InFolder(folder, name);
    PTERON_REQUIRE(!os::IsLink(path), Printable(path),
                   ": it is a link, which could lead out of the folder");
    if (os::Exists(path)) PTERON_RETURN_IF_ERROR(subject.CheckSparedBy(path));
    entries.push_back({name, npy ? *npy : tensor.Elements()});
    files.push_back({path, tensor.type_text});
  }
  PTERON_RETURN_IF_ERROR(WriteFolder(folder, entries, progress));
  return files;
}

absl::StatusOr<Files> WriteTogether(const Subject& subject,
                                    const std::vector<StoredTensor>& tensors,
                                    converter::WeightFileFormat format, const std::string& path,
                                    const Progress& progress) {
  TensorFile file{.name = subject.name};
  converter::ProducedTensors unpacked;
  for (const StoredTensor& tensor : tensors) {
    NamedTensor& named = file.tensors.emplace_back(NamedTensor{
        tensor.label(), tensor.type, {tensor.bytes.value_or(Bytes())}, tensor.foreign_type});
    if (!tensor.type && !tensor.foreign_type && tensor.type_text != "bytes")
      named.foreign_type = {Text(tensor.type_text, " as bytes"),
                            {static_cast<int64_t>(tensor.size)}};
    if (tensor.format->is_packed()) unpacked[named.name] = tensor.Elements();
    // Without it, a program could take the tensor for the weight that it is named after.
    const auto recipe = subject.notes.find(Text(schema::kRecipeNote, named.name));
    if (recipe != subject.notes.end()) file.notes.insert(*recipe);
  }
  PTERON_RETURN_IF_ERROR(At(subject.name, CheckNamesAreDistinct(file)));
  PTERON_RETURN_IF_ERROR(WriteWeightFile(file, format, path, 128, progress, unpacked).status());
  return Files{{path, Counted(std::ssize(tensors), "tensor")}};
}

}  // namespace

absl::StatusOr<Files> ExtractTensors(const Subject& subject, const std::vector<std::string>& names,
                                     const std::string& output, const Progress& progress) {
  const absl::StatusOr<std::vector<StoredTensor>> tensors = Choose(subject, names);
  if (!tensors.ok()) return At(subject.name, tensors.status());
  if (names.size() == 1 && tensors->front().place == kAttachment && !output.ends_with('/') &&
      !os::IsFolder(output)) {
    PTERON_RETURN_IF_ERROR(WriteFile(output, tensors->front().Elements(), progress));
    return Files{{output, HumanBytes(tensors->front().size)}};
  }
  if (output.ends_with(".safetensors"))
    return WriteTogether(subject, *tensors, converter::WeightFileFormat::kSafetensors, output,
                         progress);
  if (output.ends_with(".ptd"))
    return WriteTogether(subject, *tensors, converter::WeightFileFormat::kData, output, progress);
  if (!output.ends_with(".npy")) return WriteApart(subject, *tensors, output, progress);

  PTERON_REQUIRE(tensors->size() == 1, Printable(output), ": a .npy file holds one tensor, not ",
                 tensors->size(), "; choose one with --name, or give a folder");
  const StoredTensor& tensor = tensors->front();
  const std::optional<Rope> npy = AsNpy(tensor);
  if (!npy)
    return Unsupported(subject.name, ": tensor ", Quoted(tensor.label()), " is ",
                       Printable(tensor.type_text), ", which a .npy file cannot hold");
  PTERON_RETURN_IF_ERROR(WriteFile(output, *npy, progress));
  return Files{{output, tensor.type_text}};
}

absl::StatusOr<Files> ExtractDelegate(const Subject& subject, size_t index,
                                      const std::string& output, const Progress& progress) {
  int64_t count = 0;
  for (const InspectedMethod& method : subject.methods) {
    for (const InspectedDelegate& each : method.delegates) {
      ++count;
      if (each.index != index) continue;
      const std::string path =
          os::IsFolder(output) ? Text(output, "/delegate_", index, ".bin") : output;
      PTERON_RETURN_IF_ERROR(subject.CheckSparedBy(path));
      PTERON_RETURN_IF_ERROR(WriteFile(path, Rope::Borrow({each.blob}), progress));
      return Files{{path, Text(each.delegate->backend, ", ", HumanBytes(each.blob.size()))}};
    }
  }
  return Invalid(subject.name, ": there is no delegate ", index, "; the file has ",
                 Counted(count, "delegate"));
}

}  // namespace pteron::tools
