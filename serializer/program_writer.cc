#include "serializer/program_writer.h"

#include <bit>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/status.h"
#include "cord/rope_set.h"
#include "schema/header.h"
#include "schema/native_header.h"
#include "serializer/encode_method.h"

namespace pteron {
namespace {

constexpr uint32_t kConstantSegment = 0;

struct Segments {
  Rope bytes;
  std::vector<flatbuffers::Offset<wire::Segment>> table;

  void Add(const Rope& segment, uint64_t alignment, flatbuffers::FlatBufferBuilder& builder) {
    table.push_back(wire::CreateSegment(builder, bytes.AlignTo(alignment), segment.size()));
    bytes.Append(segment);
  }
};

// Returns the segment, and fills `offsets` by data_index.
absl::StatusOr<Rope> JoinConstants(const std::vector<Rope>& constants,
                                   std::vector<uint64_t>& offsets) {
  RopeSet distinct(schema::kWeightAlignment);
  // The placeholder is always there: without it the stock runtime looks for inline constants.
  offsets = {0};
  for (const Rope& constant : constants) {
    PTERON_ASSIGN_OR_RETURN(offsets.emplace_back(), distinct.Add(constant));
  }
  Rope segment = distinct.joined();
  // The stock runtime cannot load constants, even empty ones, from an empty segment.
  if (!constants.empty() && segment.size() == 0) segment.AppendZeros(16);
  return segment;
}

Rope Assemble(Bytes flatbuffer, const Rope& segments, const ProgramLayout& layout) {
  schema::HeaderFields fields;
  fields.root_offset = ReadNumber<uint32_t>(flatbuffer, 0);
  fields.program_size = flatbuffer.size() + schema::kHeaderShift;
  fields.threads = layout.threads;
  if (segments.size() > 0) {
    fields.segment_base = RoundUp(static_cast<int64_t>(fields.program_size),
                                  static_cast<int64_t>(layout.segment_alignment));
    fields.segment_data_size = segments.size();
  }
  Rope file;
  file.AppendCopy(schema::EncodeHeader(fields));
  file.AppendCopy(flatbuffer.subspan(8));
  if (segments.size() > 0) file.AlignTo(layout.segment_alignment);
  file.Append(segments);
  return file;
}

}  // namespace

absl::Status CheckSegmentAlignment(uint64_t alignment) {
  PTERON_REQUIRE(std::has_single_bit(alignment) && alignment >= 16 && alignment <= (1U << 30),
                 "the alignment must be a power of two from 16 to 1073741824, not ", alignment);
  return absl::OkStatus();
}

absl::StatusOr<Rope> SerializeProgram(const ProgramContents& contents,
                                      const ProgramLayout& layout) {
  PTERON_RETURN_IF_ERROR(CheckSegmentAlignment(layout.segment_alignment));
  flatbuffers::FlatBufferBuilder builder;
  std::vector<uint64_t> offsets;
  PTERON_ASSIGN_OR_RETURN(const Rope constants, JoinConstants(contents.constants, offsets));
  Segments segments;
  segments.Add(constants, layout.segment_alignment, builder);
  for (const Rope& blob : contents.delegate_blobs) {
    segments.Add(blob, layout.segment_alignment, builder);
  }

  std::vector<flatbuffers::Offset<wire::Method>> methods;
  for (const schema::Method& method : contents.methods) {
    const auto encoded = EncodeMethod(method, kConstantSegment + 1, builder);
    if (!encoded.ok()) return At("method " + Quoted(method.name), encoded.status());
    methods.push_back(*encoded);
  }
  // Stock readers tell an absent list from an empty one, so every list is written.
  const std::vector<flatbuffers::Offset<wire::InlineBytes>> no_inline_bytes;
  const std::vector<flatbuffers::Offset<wire::SegmentParts>> no_initial_states;
  const std::vector<flatbuffers::Offset<wire::NamedSegment>> no_named_segments;
  const auto constant_parts = wire::CreateSegmentPartsDirect(builder, kConstantSegment, &offsets);
  wire::FinishProgramBuffer(
      builder, wire::CreateProgramDirect(builder, 0, &methods, &no_inline_bytes, &no_inline_bytes,
                                         &segments.table, constant_parts, &no_initial_states,
                                         &no_named_segments));
  return Assemble(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())),
                  segments.bytes, layout);
}

absl::Status WriteProgram(const Rope& program, AtomicFile& file) {
  Hasher hasher;
  bool first = true;
  PTERON_RETURN_IF_ERROR(file.Append(program, [&](Bytes block) {
    if (std::exchange(first, false)) {
      hasher.Update(block.first(schema::kRuntimeBlockOffset));
      block = block.subspan(schema::kRuntimeBlockOffset + schema::RuntimeBlock::kSize);
    }
    hasher.Update(block);
  }));
  const uint64_t checksum = hasher.Digest();
  PTERON_RETURN_IF_ERROR(
      file.Overwrite(schema::kRuntimeBlockOffset + schema::RuntimeBlock::kChecksumOffset,
                     std::as_bytes(std::span(&checksum, 1))));
  return file.Commit();
}

}  // namespace pteron
