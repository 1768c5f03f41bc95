// Facts that the stock formats have no field for. docs/file-format.md lists the keys.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/bytes.h"

namespace pteron::schema {

using Notes = std::map<std::string, std::string, std::less<>>;

// A program keeps its notes as named data under this key.
inline constexpr std::string_view kNotesKey = "pteron.notes";

// How the tensor with the key that follows is packed. Without a note it is not.
inline constexpr std::string_view kPackingNote = "packing:";
// The name of the constant, or of the initial state, with the data index that follows.
inline constexpr std::string_view kConstantNameNote = "constant:";
inline constexpr std::string_view kStateNameNote = "state:";
// An entry of a weight file's own metadata.
inline constexpr std::string_view kMetadataNote = "metadata:";

// Empty if there is none.
std::string_view FindNote(const Notes& notes, std::string_view prefix, std::string_view key);

std::string EncodeNotes(const Notes& notes);
absl::StatusOr<Notes> ParseNotes(Bytes bytes);

}  // namespace pteron::schema
