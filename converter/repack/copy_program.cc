#include "converter/repack/copy_program.h"

#include <algorithm>

#include "base/status.h"
#include "converter/backends/native/backend.h"
#include "converter/backends/native/stock_interface.h"
#include "converter/core/error.h"
#include "loader/metadata.h"
#include "loader/xnnpack_blob.h"
#include "plan/native_method.h"

namespace pteron::converter {
namespace {

template <typename Visit>
void ForEachTensor(const schema::Method& method, Visit visit) {
  for (const schema::Value& value : method.values) {
    if (const auto* tensor = std::get_if<schema::Tensor>(&value)) visit(*tensor);
  }
}

class Copier {
 public:
  Copier(const ProgramFile& file, const ExternalData& data, Output& output)
      : file_(file),
        data_(data),
        output_(output),
        program_(output.program()),
        moves_weights_(output.has_data_file() || !data.files().empty()) {}

  absl::Status Run(const std::map<std::string, schema::Method>& replacements,
                   const TensorFile* replaced_data) {
    PTERON_ASSIGN_OR_RETURN(notes_, file_.ReadNotes());
    program_.version = file_.version;
    for (const auto& [key, note] : notes_) {
      const bool is_rebuilt = key.starts_with(schema::kConstantNameNote) ||
                              key.starts_with(schema::kStateNameNote) ||
                              key.starts_with(kAttachmentNote) ||
                              (moves_weights_ && key.starts_with(schema::kPackingNote));
      if (!is_rebuilt) program_.notes.emplace(key, note);
    }
    attachments_ = AttachmentsOf(file_, notes_);
    for (const auto& [name, bytes] : attachments_)
      output_.attachments().emplace(name, Borrow(bytes));
    ReserveKeys();
    if (replaced_data != nullptr) Keep(*replaced_data);
    bool has_opaque_delegates = false;
    for (const schema::Method& method : file_.methods) {
      if (replacements.contains(method.name)) {
        program_.methods.push_back(replacements.at(method.name));
        continue;
      }
      has_opaque_delegates |= !method.delegates.empty() && !IsNativeMethod(method);
      absl::StatusOr<schema::Method> copy =
          moves_weights_ && IsNativeMethod(method) ? Rebuild(method) : Copy(method);
      if (!copy.ok()) return At(Text(file_.name, ": method ", Quoted(method.name)), copy.status());
      program_.methods.push_back(*std::move(copy));
    }
    if (replacements.empty() || has_opaque_delegates) CopyNamedData(has_opaque_delegates);
    return absl::OkStatus();
  }

 private:
  // The rope keeps nothing alive: the files outlive the writing.
  static Rope Borrow(Bytes bytes) { return Rope::Borrow({bytes}); }

  void ReserveKeys() {
    for (const schema::Method& method : file_.methods) {
      ForEachTensor(method, [&](const schema::Tensor& tensor) {
        if (tensor.external && external_keys_.insert(tensor.name).second)
          output_.UniqueKey(tensor.name);
      });
    }
    for (const auto& [key, bytes] : file_.named_data) {
      if (!attachments_.contains(key)) output_.UniqueKey(key);
    }
  }

  void Keep(const TensorFile& data) {
    output_.KeepData(data);
    for (const NamedTensor& tensor : data.tensors) {
      if (external_keys_.contains(tensor.name)) continue;
      // Delegates look in the data file first, so the program's own entry is already out of use.
      if (!file_.FindNamed(tensor.name)) output_.UniqueKey(tensor.name);
      others_keys_.insert(tensor.name);
    }
  }

  // A misfit could no longer be told once the weights have moved.
  absl::Status CheckConstants(const schema::Delegate& delegate) const {
    if (delegate.backend != xnnpack::kBackend || data_.files().empty()) return absl::OkStatus();
    PTERON_ASSIGN_OR_RETURN(const xnnpack::Graph graph,
                            DecodeXnnpackBlob(file_.delegate_blobs[delegate.blob]));
    return data_.CheckConstants(graph);
  }

  // Packed weights live in the blob or in the data file, so moving them changes the blob.
  absl::StatusOr<schema::Method> Rebuild(const schema::Method& method) {
    PTERON_ASSIGN_OR_RETURN(Plan plan, DecodeNativeMethod(file_, method, &data_));
    std::vector<Rope> stored;
    for (Plan::Tensor& tensor : plan.tensors) {
      if (others_keys_.contains(tensor.name)) tensor.name = output_.UniqueKey(tensor.name);
      const size_t size = tensor.is_constant ? StoredTypeOf(tensor).byte_size() : 0;
      stored.push_back(Borrow({static_cast<const std::byte*>(tensor.data), size}));
    }
    schema::Method rebuilt;
    PTERON_RETURN_IF_ERROR(
        Catch([&] { rebuilt = NativeMethod(plan, stored, method.name, output_); }));
    return rebuilt;
  }

  absl::StatusOr<schema::Method> Copy(const schema::Method& source) {
    schema::Method method = source;
    for (schema::Value& value : method.values) {
      auto* tensor = std::get_if<schema::Tensor>(&value);
      if (tensor != nullptr) PTERON_RETURN_IF_ERROR(CopyData(*tensor, IsMetadata(source)));
    }
    for (schema::Delegate& delegate : method.delegates) {
      PTERON_RETURN_IF_ERROR(CheckConstants(delegate));
      delegate.blob = program_.AddBlob(Borrow(file_.delegate_blobs[delegate.blob]));
    }
    // Release 0.1 wrote no bounds that stock ExecuTorch loads, and planned no memory for it.
    if (IsNativeMethod(source) && source.arena_sizes.size() <= 1) {
      const absl::StatusOr<Plan> plan = DecodeNativeMethod(file_, source, nullptr);
      if (plan.ok()) DescribeForStock(*plan, method);
    }
    return method;
  }

  absl::Status CopyData(schema::Tensor& tensor, bool stays_inside) {
    if (tensor.external ? !moves_weights_ : tensor.data_index == 0) return absl::OkStatus();
    PTERON_ASSIGN_OR_RETURN(const std::optional<Bytes> stored, data_.StoredBytes(tensor, file_));
    const Bytes bytes = stored.value_or(Bytes());
    const std::string name(NameOf(tensor, notes_));
    const bool was_external = tensor.external;
    // Tensors that share a data index, and a type, also share their new one.
    const std::string identity = Text(was_external ? 0 : tensor.data_index,
                                      tensor.placement ? "s" : "c", tensor.TypeText(), name);
    if (output_.has_data_file() && !stays_inside && (was_external || !tensor.placement)) {
      std::string& key = keys_[identity];
      if (key.empty()) {
        key = was_external
                  ? name
                  : output_.UniqueKey(name.empty() ? Text("constant_", tensor.data_index) : name);
      }
      output_.Store(tensor, Borrow(bytes), key);
      return absl::OkStatus();
    }
    // Netron refuses a constant that has a name of its own, so the name becomes a note.
    if (std::exchange(tensor.external, false)) tensor.name.clear();
    const std::string noted = tensor.name.empty() ? name : "";
    uint32_t& index = indices_[identity];
    if (index == 0) {
      index = tensor.placement ? program_.AddInitialState(Borrow(bytes), noted)
                               : program_.AddConstant(Borrow(bytes), noted);
    }
    tensor.data_index = index;
    return absl::OkStatus();
  }

  // Which keys a delegate looks up is hidden in its blob, so all that no tensor took are kept.
  void CopyNamedData(bool may_be_used) {
    for (const TensorFile& data : data_.files()) {
      for (const NamedTensor& entry : data.tensors) {
        if (!may_be_used || external_keys_.contains(entry.name)) continue;
        output_.StoreNamed(entry.name, entry.type, Rope::Borrow(entry.data));
      }
    }
    for (const auto& [key, bytes] : file_.named_data) {
      if (key != schema::kNotesKey && !attachments_.contains(key))
        output_.StoreNamed(key, std::nullopt, Borrow(bytes));
    }
  }

  const ProgramFile& file_;
  const ExternalData& data_;
  Output& output_;
  ProgramContents& program_;
  bool moves_weights_;
  schema::Notes notes_;
  std::map<std::string, Bytes> attachments_;
  std::set<std::string> external_keys_;
  std::set<std::string> others_keys_;  // in the replaced data file, of tensors that are not ours
  std::map<std::string, std::string> keys_;
  std::map<std::string, uint32_t> indices_;
};

}  // namespace

absl::Status CopyProgram(const ProgramFile& file, const ExternalData& data, Output& output,
                         const std::map<std::string, schema::Method>& replacements,
                         const TensorFile* replaced_data) {
  return Copier(file, data, output).Run(replacements, replaced_data);
}

}  // namespace pteron::converter
