#include "schema/data_header.h"

#include "base/arithmetic.h"
#include "base/status.h"
#include "schema/file_format.h"

namespace pteron::schema {
namespace {

constexpr std::string_view kDataIdentifier = "FT01";
constexpr std::string_view kHeaderTag = "FH01";
constexpr std::string_view kNotesTag = "pn00";
constexpr uint32_t kHeaderLength = 40;

absl::Status CheckDataIdentifier(Bytes file) {
  const FileFormat format = DetectFormat(file);
  PTERON_REQUIRE(format == FileFormat::kTensorData,
                 "not an ExecuTorch data file (.ptd): ", DescribeFormat(format));
  if (HasTag(file, 4, kDataIdentifier)) return absl::OkStatus();
  return Unsupported("the data file has format version ", Quoted(AsText(file.subspan(4, 4))),
                     ", and the supported version is '", kDataIdentifier, "'");
}

absl::Status ParseOurBlocks(Bytes file, uint64_t header_end, DataHeader& header) {
  const auto root = ReadNumber<uint32_t>(file, 0);
  PTERON_REQUIRE(root >= header_end && root < header.flatbuffer_end,
                 "the file is damaged: byte 0 puts the root table at ", root,
                 ", outside the flatbuffer");
  PTERON_ASSIGN_OR_RETURN(header.runtime, ParseRuntimeBlock(file, header_end, root));
  PTERON_REQUIRE(header.runtime || !HasTag(file, kDataRuntimeBlockOffset, RuntimeBlock::kTag),
                 "the header is damaged: it does not lead to the rc00 block");
  if (!header.runtime) return absl::OkStatus();
  const uint64_t at = header.runtime->offset + header.runtime->size;
  if (at + 8 > root || !HasTag(file, at, kNotesTag)) return absl::OkStatus();
  const auto size = ReadNumber<uint32_t>(file, at + 4);
  PTERON_REQUIRE(size >= 8 && at + size <= root, "byte ", at + 4, ": the pn00 block claims ", size,
                 " bytes, which do not fit in the header");
  PTERON_ASSIGN_OR_RETURN(header.notes, ParseNotes(file.subspan(at + 8, size - 8)));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DataHeader> ParseDataHeader(Bytes file) {
  PTERON_RETURN_IF_ERROR(CheckDataIdentifier(file));
  PTERON_REQUIRE(file.size() >= 8 + kHeaderLength, "the file is cut off inside its header");
  const auto length = ReadNumber<uint32_t>(file, 12);
  PTERON_REQUIRE(HasTag(file, 8, kHeaderTag) && length >= kHeaderLength, "byte 8: expected an '",
                 kHeaderTag, "' header of at least ", kHeaderLength, " bytes");
  const auto inserted = ReadNumber<uint64_t>(file, 16);
  const auto flatbuffer_size = ReadNumber<uint64_t>(file, 24);
  const auto segment_data_size = ReadNumber<uint64_t>(file, 40);
  DataHeader header{inserted + flatbuffer_size, ReadNumber<uint64_t>(file, 32)};
  PTERON_REQUIRE(RangeFits(inserted, flatbuffer_size, file.size()),
                 "the file is cut off: its table of contents ends at byte ", header.flatbuffer_end,
                 ", but the file has ", file.size(), " bytes");
  PTERON_REQUIRE(
      segment_data_size == 0 || RangeFits(header.segment_base, segment_data_size, file.size()),
      "the file is cut off: its data ends at byte ", header.segment_base + segment_data_size,
      ", but the file has ", file.size(), " bytes");
  PTERON_REQUIRE(segment_data_size == 0 || header.segment_base >= header.flatbuffer_end,
                 "byte 32: the data starts inside the table of contents");
  PTERON_RETURN_IF_ERROR(ParseOurBlocks(file, uint64_t{8} + length, header));
  return header;
}

std::string EncodeDataHead(Bytes flatbuffer, const Notes& notes, uint64_t segment_data_size,
                           uint64_t alignment) {
  std::string head(kDataRuntimeBlockOffset + RuntimeBlock::kSize, '\0');
  if (!notes.empty()) {
    const size_t at = head.size();
    head.append(kNotesTag).append(4, '\0').append(EncodeNotes(notes));
    WriteNumber(head.data(), at + 4, static_cast<uint32_t>(head.size() - at));
  }
  const uint64_t inserted = RoundUp(std::ssize(head) - 8, 16);
  head.resize(8 + inserted);
  head += AsText(flatbuffer.subspan(8));

  WriteNumber(head.data(), 0,
              static_cast<uint32_t>(ReadNumber<uint32_t>(flatbuffer, 0) + inserted));
  head.replace(4, 8, Text(kDataIdentifier, kHeaderTag));
  WriteNumber(head.data(), 12, kHeaderLength);
  WriteNumber(head.data(), 16, inserted);
  WriteNumber<uint64_t>(head.data(), 24, flatbuffer.size());
  WriteNumber(head.data(), 32, RoundUp(std::ssize(head), static_cast<int64_t>(alignment)));
  WriteNumber(head.data(), 40, segment_data_size);
  EncodeRuntimeBlock(0, reinterpret_cast<std::byte*>(&head[kDataRuntimeBlockOffset]));
  return head;
}

}  // namespace pteron::schema
