#include "loader/metadata.h"

#include <algorithm>

namespace pteron {
namespace {

void AppendValue(const ProgramFile& program, const schema::Method& method, int64_t index,
                 std::vector<MetadataValue>& out) {
  const auto append = [&]<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, schema::Tensor>) {
      out.emplace_back(TensorView{value.dtype, value.sizes, program.DataOf(value).data()});
    } else if constexpr (std::is_same_v<T, schema::IntList>) {
      for (const int64_t item : value.items) AppendValue(program, method, item, out);
    } else if constexpr (std::is_same_v<T, std::vector<double>> ||
                         std::is_same_v<T, std::vector<bool>>) {
      for (const typename T::value_type item : value) out.emplace_back(item);
    } else if constexpr (!std::is_same_v<T, schema::TensorList>) {
      out.emplace_back(value);
    }
  };
  std::visit(append, method.values[index]);
}

}  // namespace

bool IsMetadata(const schema::Method& method) {
  const auto is_literal = [&](int32_t index) {
    const auto* tensor = std::get_if<schema::Tensor>(&method.values[index]);
    return tensor != nullptr ? tensor->is_constant() && tensor->is_row_major()
                             : !std::holds_alternative<schema::TensorList>(method.values[index]);
  };
  return method.inputs.empty() && std::ranges::all_of(method.outputs, is_literal) &&
         std::ranges::all_of(method.chains,
                             [](const auto& chain) { return chain.instructions.empty(); });
}

Metadata MetadataOf(const ProgramFile& program) {
  Metadata metadata;
  for (const schema::Method& method : program.methods) {
    if (!IsMetadata(method)) continue;
    std::vector<MetadataValue>& values = metadata[method.name];
    for (const int32_t output : method.outputs) AppendValue(program, method, output, values);
  }
  return metadata;
}

std::map<std::string, Bytes> AttachmentsOf(const ProgramFile& program, const schema::Notes& notes) {
  std::map<std::string, Bytes> attachments;
  for (const auto& [key, bytes] : program.named_data) {
    if (key != schema::kNotesKey && notes.contains(std::string(kAttachmentNote) + key))
      attachments[key] = bytes;
  }
  return attachments;
}

}  // namespace pteron
