// One list of the tensors in a file, wherever each of them is kept.
#pragma once

#include "cord/rope.h"
#include "kernels/core/weight_format.h"
#include "tools/inspect/subject.h"

namespace pteron::tools {

// The place of a file that was attached to a program.
inline constexpr std::string_view kAttachment = "attachment";

struct StoredTensor {
  std::string name;      // empty if the file gives none
  std::string position;  // such as "forward.constant_3"; empty if no method refers to it
  const InspectedMethod* method = nullptr;
  std::string_view place;                  // a part of the file, or "external"
  std::optional<schema::TensorType> type;  // as it is before packing; none for a blob
  std::string type_text;
  const kernels::WeightFormat* format = &kernels::FormatOf(Layout::kRowMajor);
  uint64_t size = 0;           // as stored
  std::optional<Bytes> bytes;  // none if it is external or unreadable
  std::optional<ForeignType> foreign_type;
  bool has_unknown_packing = false;  // it is then taken as a blob

  const std::string& label() const { return name.empty() ? position : name; }
  // As its format takes it. It must have a type.
  Tensor Packed() const;
  // Unpacked and in row-major order. It must have bytes.
  Rope Elements() const;
};

// Bytes that several tensors share appear once for each. Reads no weight.
std::vector<StoredTensor> StoredTensorsOf(const Subject& subject);

// Without the tensors that repeat both the bytes and the name of an earlier one.
std::vector<StoredTensor> DistinctTensorsOf(const Subject& subject);

}  // namespace pteron::tools
