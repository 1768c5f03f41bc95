#include "schema/header.h"

#include "base/status.h"
#include "schema/file_format.h"

namespace pteron::schema {
namespace {

constexpr std::string_view kIdentifier = "ET12";
constexpr std::string_view kExtendedTag = "eh00";
constexpr uint32_t kShortestExtended = 24;
constexpr uint32_t kCurrentExtended = 32;

absl::Status CheckIdentifier(Bytes file) {
  if (HasTag(file, 4, kIdentifier)) return absl::OkStatus();
  const FileFormat format = DetectFormat(file);
  if (format == FileFormat::kProgram) {
    return Unsupported("the program has format version ", Quoted(AsText(file.subspan(4, 4))),
                       ", and the supported version is '", kIdentifier, "'");
  }
  return Invalid("not an ExecuTorch program: ", DescribeFormat(format),
                 format == FileFormat::kOnnx ? "; convert it with 'pteron convert'" : "");
}

absl::Status CutOff(std::string_view what, uint64_t needed, Bytes file) {
  return Invalid("the file is cut off: ", what, " ends at byte ", needed, ", but the file has ",
                 file.size(), " bytes");
}

absl::Status ParseExtendedHeader(Bytes file, Header& header) {
  if (file.size() < 8 + kShortestExtended) return CutOff("the header", 8 + kShortestExtended, file);
  header.extended_length = ReadNumber<uint32_t>(file, 12);
  PTERON_REQUIRE(header.extended_length >= kShortestExtended, "byte 12: the header's length is ",
                 header.extended_length, ", below the least of ", kShortestExtended);
  header.size = uint64_t{8} + header.extended_length;
  if (header.size > file.size()) return CutOff("the header", header.size, file);
  header.program_size = ReadNumber<uint64_t>(file, 16);
  header.segment_base = ReadNumber<uint64_t>(file, 24);
  if (header.extended_length >= kCurrentExtended) {
    header.segment_data_size = ReadNumber<uint64_t>(file, 32);
  }
  if (header.program_size > file.size()) return CutOff("the program", header.program_size, file);
  PTERON_REQUIRE(header.segment_base == 0 || header.segment_base >= header.program_size,
                 "byte 24: the segments start at ", header.segment_base,
                 ", inside the program, which ends at ", header.program_size);
  if (header.segment_data_size > 0 &&
      !RangeFits(header.segment_base, header.segment_data_size, file.size())) {
    return CutOff("the last segment", header.segment_base + header.segment_data_size, file);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Header> ParseHeader(Bytes file) {
  PTERON_REQUIRE(file.size() >= 8, "not an ExecuTorch program, or cut off: the file has only ",
                 Counted(file.size(), "byte"));
  PTERON_RETURN_IF_ERROR(CheckIdentifier(file));
  Header header;
  header.program_size = file.size();
  const bool extended = HasTag(file, 8, kExtendedTag);
  if (extended) PTERON_RETURN_IF_ERROR(ParseExtendedHeader(file, header));
  const auto root = ReadNumber<uint32_t>(file, 0);
  PTERON_REQUIRE(root >= header.size && root < header.program_size,
                 "the file is damaged or cut off: byte 0 puts the root table at ", root,
                 ", outside the program, which ends at ", header.program_size);
  if (extended) {
    PTERON_ASSIGN_OR_RETURN(header.runtime, ParseRuntimeBlock(file, header.size, root));
    if (header.runtime) header.size = header.runtime->offset + header.runtime->size;
  }
  PTERON_REQUIRE(header.runtime || !HasTag(file, kRuntimeBlockOffset, RuntimeBlock::kTag),
                 "the header is damaged: it does not lead to the rc00 block at byte ",
                 kRuntimeBlockOffset);
  return header;
}

std::array<std::byte, 8 + kHeaderShift> EncodeHeader(const HeaderFields& fields) {
  std::array<std::byte, 8 + kHeaderShift> header{};
  std::byte* out = header.data();
  WriteNumber<uint32_t>(out, 0, fields.root_offset + kHeaderShift);
  std::memcpy(out + 4, kIdentifier.data(), kIdentifier.size());
  std::memcpy(out + 8, kExtendedTag.data(), kExtendedTag.size());
  // The length leaves our block out: ExecuTorch tells by length alone which fields exist.
  WriteNumber(out, 12, kCurrentExtended);
  WriteNumber(out, 16, fields.program_size);
  WriteNumber(out, 24, fields.segment_base);
  WriteNumber(out, 32, fields.segment_data_size);
  EncodeRuntimeBlock(fields.threads, out + kRuntimeBlockOffset);
  return header;
}

}  // namespace pteron::schema
