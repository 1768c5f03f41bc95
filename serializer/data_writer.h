// From named tensors to the bytes of a .ptd file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schema/notes.h"
#include "schema/tensor_type.h"
#include "serializer/segments.h"

namespace pteron {

struct DataContents {
  struct Entry {
    std::string key;
    std::optional<schema::TensorType> type;  // none for a blob
    Rope bytes;
  };

  std::vector<Entry> entries;  // with distinct keys
  schema::Notes notes;
};

// Entries with equal bytes share a segment, and each keeps its key.
absl::StatusOr<SerializedFile> SerializeData(const DataContents& contents, uint64_t alignment);

}  // namespace pteron
