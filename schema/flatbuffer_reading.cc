#include "schema/flatbuffer_reading.h"

#include <flatbuffers/minireflect.h>

namespace pteron::schema {
namespace {

using flatbuffers::Table;
using flatbuffers::TypeCode;
using flatbuffers::TypeTable;

constexpr uint64_t kMostGrowth = 16;
constexpr uint64_t kAlwaysAllowed = 64 << 20;

const TypeTable* TypeOf(TypeCode code, const TypeTable& owner) {
  return code.sequence_ref < 0 ? nullptr : owner.type_refs[code.sequence_ref]();
}

// The bytes of the strings and lists under a table, counted once for each reference.
uint64_t UnsharedSize(const Table& table, const TypeTable& type) {
  uint64_t size = 0;
  for (size_t i = 0; i < type.num_elems; ++i) {
    const TypeCode code = type.type_codes[i];
    const auto base = static_cast<flatbuffers::ElementaryType>(code.base_type);
    const auto field = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(i));
    if ((!code.is_repeating && base < flatbuffers::ET_STRING) || !table.CheckField(field)) continue;
    const TypeTable* inner = TypeOf(code, type);
    if (inner != nullptr && inner->st == flatbuffers::ST_UNION) {
      // The field before it tells which member it is. The verifier skips one that it does not know.
      const auto member = table.GetField<uint8_t>(field - sizeof(field), 0);
      if (member == 0 || member >= inner->num_elems) continue;
      inner = TypeOf(inner->type_codes[member], *inner);
    }
    const bool is_table = inner != nullptr && inner->st == flatbuffers::ST_TABLE;
    const auto size_of = [&](const void* item) -> uint64_t {
      if (is_table) return UnsharedSize(*static_cast<const Table*>(item), *inner);
      return static_cast<const flatbuffers::String*>(item)->size();
    };
    const bool refers = is_table || base == flatbuffers::ET_STRING;
    if (!code.is_repeating) {
      if (refers) size += size_of(table.GetPointer<const void*>(field));
      continue;
    }
    const auto& list =
        *table.GetPointer<const flatbuffers::Vector<flatbuffers::Offset<Table>>*>(field);
    size += uint64_t{list.size()} * flatbuffers::InlineSize(base, inner);
    for (uint32_t k = 0; refers && k < list.size(); ++k) size += size_of(list.Get(k));
  }
  return size;
}

}  // namespace

absl::Status CheckSharing(Bytes buffer, const TypeTable& root) {
  const uint64_t size = UnsharedSize(*flatbuffers::GetRoot<Table>(buffer.data()), root);
  PTERON_REQUIRE(size <= std::max(kMostGrowth * buffer.size(), kAlwaysAllowed),
                 "shared strings and lists make a flatbuffer of ", HumanBytes(buffer.size()),
                 " stand for ", HumanBytes(size), ", above the limit of ", kMostGrowth,
                 " times its size");
  return absl::OkStatus();
}

}  // namespace pteron::schema
