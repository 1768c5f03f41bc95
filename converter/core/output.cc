#include "converter/core/output.h"

#include "base/status.h"
#include "cord/os/paths.h"
#include "loader/external_data.h"
#include "loader/metadata.h"

namespace pteron::converter {

bool IsSameFile(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (a.empty() || b.empty()) return false;
  const fs::path resolved = os::Resolved(os::PathOf(a));
  return fs::equivalent(os::PathOf(a), os::PathOf(b), error) ||
         (!resolved.empty() && resolved == os::Resolved(os::PathOf(b)));
}

absl::Status CheckSparesWeights(const std::string& output,
                                std::span<const std::string> weight_paths) {
  for (const std::string& path : weight_paths) {
    PTERON_REQUIRE(!IsSameFile(path, output), Printable(output),
                   ": the output would replace the model's weights");
  }
  return absl::OkStatus();
}

absl::StatusOr<Output> Output::Create(const std::string& program_path, const std::string& data_path,
                                      const ProgramLayout& layout, Caching caching) {
  PTERON_RETURN_IF_ERROR(CheckLayout(layout));
  PTERON_REQUIRE(!IsSameFile(program_path, data_path), Printable(data_path),
                 ": the program and its external weights must be two files");
  Output output;
  output.path_ = program_path;
  output.data_path_ = data_path;
  output.layout_ = layout;
  PTERON_ASSIGN_OR_RETURN(output.program_file_, AtomicFile::Create(program_path, caching));
  if (!data_path.empty()) {
    PTERON_ASSIGN_OR_RETURN(output.data_file_, AtomicFile::Create(data_path, caching));
  }
  return output;
}

void Output::Store(schema::Tensor& tensor, Rope bytes, const std::string& key,
                   const std::string& packing) {
  tensor.external = has_data_file() && !key.empty();
  if (!tensor.external) {
    tensor.data_index = program_.AddConstant(std::move(bytes), key);
    return;
  }
  tensor.name = key;
  tensor.data_index = 0;
  StoreNamed(key, tensor.type(), std::move(bytes));
  const std::string note = Text(schema::kPackingNote, key);
  if (!packing.empty()) program_.notes[note] = data_.notes[note] = packing;
}

void Output::StoreNamed(const std::string& key, const std::optional<schema::TensorType>& type,
                        Rope bytes) {
  if (!has_data_file()) {
    program_.named_data.emplace(key, std::move(bytes));
  } else if (stored_keys_.insert(key).second) {
    data_.entries.push_back({key, type, std::move(bytes)});
  }
}

absl::Status Output::CheckSpares(const Source& source, std::string_view role) const {
  for (const std::string& target : {path_, data_path_}) {
    PTERON_REQUIRE(source.kind != Source::Kind::kPath || !IsSameFile(source.path, target),
                   Printable(target), ": the output would replace ", role);
  }
  return absl::OkStatus();
}

absl::Status Output::Attach(const std::map<std::string, Source>& files) {
  for (const auto& [name, source] : files) {
    PTERON_REQUIRE(
        !name.empty() && name.find('\0') == std::string::npos && !name.starts_with("pteron."),
        "an attachment cannot be named ", Quoted(name),
        ": a name is not empty, has no NUL, and does not start with 'pteron.'");
    PTERON_RETURN_IF_ERROR(CheckSpares(source, Text("the attachment ", Quoted(name))));
    PTERON_ASSIGN_OR_RETURN(const SharedBytes bytes, MapFile(source));
    attachments_[name] = Rope::Borrow(bytes);
  }
  return absl::OkStatus();
}

// Stock ExecuTorch looks a key up in the program and its data files alike.
absl::Status Output::StoreAttachments() {
  for (const auto& [name, bytes] : attachments_) {
    PTERON_REQUIRE(!key_uses_.contains(name) && !stored_keys_.contains(name) &&
                       program_.named_data.emplace(name, bytes).second,
                   "the attachment ", Quoted(name),
                   " has the name of a weight, or of other named data; give it another");
    program_.notes[Text(kAttachmentNote, name)] = "";
  }
  return absl::OkStatus();
}

void Output::KeepData(const TensorFile& old) {
  for (const NamedTensor& tensor : old.tensors)
    StoreNamed(tensor.name, tensor.type, Rope::Borrow(tensor.data));
  data_.notes = old.notes;
  keeps_data_ = true;
}

void Output::DescribeData() {
  for (const std::string& key : stored_keys_) {
    const auto recipe = program_.notes.find(Text(schema::kRecipeNote, key));
    if (recipe != program_.notes.end()) data_.notes.insert(*recipe);
  }
  // Kept tensors may belong to programs of any backend.
  if (!keeps_data_) data_.notes.emplace(schema::kBackendNote, BackendOf(program_.methods));
}

std::string Output::UniqueKey(const std::string& wish) {
  const int uses = ++key_uses_[wish];
  return uses == 1 ? wish : UniqueKey(Text(wish, "#", uses));
}

std::string Output::UniqueKey(const std::string& wish, const std::string& recipe) {
  std::string key = UniqueKey(wish);
  if (has_data_file()) program_.notes[Text(schema::kRecipeNote, key)] = recipe;
  return key;
}

absl::Status Output::Write(const Progress& progress,
                           const std::function<absl::Status()>& approval) {
  PTERON_RETURN_IF_ERROR(At(Printable(path_), StoreAttachments()));
  if (has_data_file()) DescribeData();
  const absl::StatusOr<SerializedFile> program = SerializeProgram(program_, layout_);
  const absl::StatusOr<SerializedFile> data =
      has_data_file() ? SerializeData(data_, layout_.segment_alignment) : SerializedFile();
  PTERON_RETURN_IF_ERROR(At(Printable(path_), program.ok() ? data.status() : program.status()));
  program_size_ = program->bytes.size();
  data_size_ = data->bytes.size();
  const auto after = [&](uint64_t before) {
    return [&, before](uint64_t done, uint64_t) {
      if (progress) progress(before + done, program_size_ + data_size_);
    };
  };
  PTERON_RETURN_IF_ERROR(program->WriteTo(*program_file_, after(0)));
  if (has_data_file()) PTERON_RETURN_IF_ERROR(data->WriteTo(*data_file_, after(program_size_)));
  if (approval) PTERON_RETURN_IF_ERROR(approval());
  if (!has_data_file()) return program_file_->Commit();
  // The weights go first: the program may be about to replace their only other copy.
  AtomicFile* const pair[] = {data_file_.get(), program_file_.get()};
  return AtomicFile::CommitTogether(pair);
}

}  // namespace pteron::converter
