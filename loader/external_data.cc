#include "loader/external_data.h"

#include "base/status.h"

namespace pteron {
namespace {

std::string Describe(const std::string& type, std::string_view packing) {
  return Text(type, packing.empty() ? "" : Text(" (", Printable(packing), ")"));
}

}  // namespace

absl::StatusOr<ExternalData> ExternalData::Load(std::span<const Source> sources,
                                                const ProgramFile& program, LoadMode mode) {
  ExternalData data;
  if (sources.empty()) return data;
  PTERON_ASSIGN_OR_RETURN(data.program_notes_, program.ReadNotes());
  for (const Source& source : sources) {
    PTERON_ASSIGN_OR_RETURN(SharedBytes bytes, MapFile(source, mode));
    TensorFile& file = data.files_.emplace_back();
    PTERON_ASSIGN_OR_RETURN(file, LoadDataFile(std::move(bytes), Printable(source.path)));
    for (const NamedTensor& tensor : file.tensors) {
      const auto [entry, is_new] = data.entries_.try_emplace(tensor.name, Entry{&file, &tensor});
      PTERON_REQUIRE(is_new, file.name, ": tensor ", Quoted(tensor.name), " is also in ",
                     entry->second.file->name);
    }
  }
  return data;
}

absl::Status ExternalData::VerifyChecksums(const ProgramFile& program,
                                           const Progress& progress) const {
  absl::Status status =
      At(program.name, VerifyChecksum(program.file.bytes, program.header.runtime, progress));
  for (const TensorFile& data : files_) {
    if (status.ok())
      status = At(data.name, VerifyChecksum(data.file.bytes, data.runtime, progress));
  }
  return status;
}

absl::StatusOr<Bytes> ExternalData::Resolve(const schema::Tensor& tensor) const {
  const auto found = entries_.find(tensor.name);
  if (found == entries_.end()) {
    std::vector<std::string> names;
    for (const TensorFile& file : files_) names.push_back(file.name);
    return MakeError(absl::StatusCode::kNotFound,
                     {"external tensor ", Quoted(tensor.name),
                      names.empty() ? " needs the program's .ptd file, which was not given (--data)"
                                    : " is not in " + Join(names, " or ")});
  }
  const auto [file, stored] = found->second;
  const std::string_view wanted =
      schema::FindNote(program_notes_, schema::kPackingNote, tensor.name);
  const std::string_view packing = schema::FindNote(file->notes, schema::kPackingNote, tensor.name);
  PTERON_REQUIRE(stored->type == tensor.type() && packing == wanted, "external tensor ",
                 Quoted(tensor.name), " must be ", Describe(tensor.TypeText(), wanted), ", but in ",
                 file->name, " it is ", Describe(stored->TypeText(), packing));
  PTERON_REQUIRE(IsAligned(stored->data.bytes.data(), ElementSize(tensor.dtype)),
                 "external tensor ", Quoted(tensor.name), " is not aligned for ", tensor.dtype,
                 " in ", file->name);
  return stored->data.bytes;
}

absl::StatusOr<std::optional<Bytes>> ExternalData::StoredBytes(const schema::Tensor& tensor,
                                                               const ProgramFile& program) const {
  if (!tensor.external) {
    return tensor.data_index > 0 ? std::optional(program.DataOf(tensor)) : std::nullopt;
  }
  PTERON_ASSIGN_OR_RETURN(const Bytes bytes, Resolve(tensor));
  return bytes;
}

std::optional<Bytes> ExternalData::FindNamed(std::string_view key,
                                             const ProgramFile& program) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? program.FindNamed(key) : found->second.tensor->data.bytes;
}

}  // namespace pteron
