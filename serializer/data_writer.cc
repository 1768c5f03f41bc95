#include "serializer/data_writer.h"

#include "base/status.h"
#include "schema/data_header.h"
#include "schema/tensor_data_generated.h"

namespace pteron {

absl::StatusOr<SerializedFile> SerializeData(const DataContents& contents, uint64_t alignment) {
  PTERON_RETURN_IF_ERROR(CheckSegmentAlignment(alignment));
  flatbuffers::FlatBufferBuilder builder;
  SegmentTable table(alignment);
  std::vector<flatbuffers::Offset<ptd::Entry>> entries;
  for (const auto& [key, type, bytes] : contents.entries) {
    flatbuffers::Offset<ptd::Layout> layout;
    if (type) {
      PTERON_RETURN_IF_ERROR(At("tensor " + Quoted(key), type->CheckWritable()));
      const std::vector<int32_t> sizes(type->sizes.begin(), type->sizes.end());
      layout = ptd::CreateLayoutDirect(builder, static_cast<int8_t>(type->dtype), &sizes,
                                       &type->dim_order);
    }
    PTERON_ASSIGN_OR_RETURN(const uint32_t segment, table.Add(bytes));
    entries.push_back(ptd::CreateEntry(builder, builder.CreateString(key), segment, layout));
  }
  std::vector<flatbuffers::Offset<ptd::Segment>> segments;
  for (const auto& [offset, size] : table.segments()) {
    segments.push_back(ptd::CreateSegment(builder, offset, size));
  }
  ptd::FinishDataBuffer(builder, ptd::CreateDataDirect(builder, 0, &segments, &entries));

  SerializedFile file{{}, schema::kDataRuntimeBlockOffset};
  file.bytes.AppendCopy(AsBytes(schema::EncodeDataHead(
      std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())), contents.notes,
      table.joined().size(), alignment)));
  file.bytes.AlignTo(alignment);
  file.bytes.Append(table.joined());
  return file;
}

}  // namespace pteron
