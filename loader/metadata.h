#pragma once

#include "loader/program_file.h"
#include "pteron/metadata.h"

namespace pteron {

// Whether the method only returns constants that the program itself holds.
bool IsMetadata(const schema::Method& method);

// The values of those methods. A list is spelled out as its items.
Metadata MetadataOf(const ProgramFile& program);

// The note, with no value, that marks the named data with the key that follows as an attached file.
inline constexpr std::string_view kAttachmentNote = "attachment:";

// The named data that the program's notes mark as attached files. A mark without its data counts
// for nothing.
std::map<std::string, Bytes> AttachmentsOf(const ProgramFile& program, const schema::Notes& notes);

}  // namespace pteron
