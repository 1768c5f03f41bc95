// Reading flatbuffer fields, any of which may be absent.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/status.h"

namespace pteron::schema {

// Tables may share a string or a list, and readers copy it for each. This refuses a verified buffer
// whose copies would take far more memory than its size suggests. Its schema must have no
// deprecated field, since the verifier skips those.
absl::Status CheckSharing(Bytes buffer, const flatbuffers::TypeTable& root);

// Checks the structure of a flatbuffer whose root table is a `Root`.
template <typename Root>
absl::Status VerifyFlatbuffer(Bytes buffer, const char* identifier) {
  PTERON_REQUIRE(buffer.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "the flatbuffer has ", buffer.size(),
                 " bytes, above the format's limit of 2 GiB");
  PTERON_REQUIRE(IsAligned(buffer.data(), 8), "the flatbuffer is not aligned to 8 bytes");
  // A table takes at least 8 bytes with its reference. More visits than that mean that tables are
  // shared so as to multiply the work of reading them.
  const auto most_tables = static_cast<flatbuffers::uoffset_t>(buffer.size() / 4);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(buffer.data()), buffer.size(), 64,
                                 most_tables);
  PTERON_REQUIRE(verifier.VerifyBuffer<Root>(identifier),
                 "the file is damaged or cut off: a flatbuffer table in it is malformed");
  if constexpr (requires { Root::MiniReflectTypeTable(); })
    return CheckSharing(buffer, *Root::MiniReflectTypeTable());
  return absl::OkStatus();
}

inline std::string_view TextOf(const flatbuffers::String* text) {
  return text == nullptr ? std::string_view() : std::string_view(text->c_str(), text->size());
}

template <typename T>
uint32_t SizeOf(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? 0 : vector->size();
}

// Copies a vector of numbers. The verifier does not ensure that 8-byte elements are aligned.
template <typename T>
std::vector<T> NumbersOf(const flatbuffers::Vector<T>* vector) {
  std::vector<T> numbers(SizeOf(vector));
  if (!numbers.empty()) std::memcpy(numbers.data(), vector->Data(), numbers.size() * sizeof(T));
  return numbers;
}

}  // namespace pteron::schema
