#include "converter/import/weights/gguf.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

#include "base/arithmetic.h"
#include "base/cast.h"
#include "base/dtype.h"
#include "base/shape_limits.h"
#include "converter/core/error.h"
#include "converter/import/weights/gguf_parts.h"

namespace pteron::converter {
namespace {

struct GgmlType {
  uint32_t number;
  std::string_view name;
  int64_t block_elements;
  int64_t block_bytes;
  std::optional<DType> dtype = std::nullopt;
};

// clang-format off
constexpr GgmlType kElementTypes[] = {
    {0, "F32", 1, 4, DType::kFloat32}, {1, "F16", 1, 2, DType::kFloat16},
    {24, "I8", 1, 1, DType::kInt8}, {25, "I16", 1, 2, DType::kInt16},
    {26, "I32", 1, 4, DType::kInt32}, {27, "I64", 1, 8, DType::kInt64},
    {28, "F64", 1, 8, DType::kFloat64}, {30, "BF16", 1, 2, DType::kBFloat16},
    {2, "Q4_0", 32, 18}, {3, "Q4_1", 32, 20}, {6, "Q5_0", 32, 22}, {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34}, {9, "Q8_1", 32, 36}, {10, "Q2_K", 256, 84}, {11, "Q3_K", 256, 110},
    {12, "Q4_K", 256, 144}, {13, "Q5_K", 256, 176}, {14, "Q6_K", 256, 210}, {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66}, {17, "IQ2_XS", 256, 74}, {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50}, {20, "IQ4_NL", 32, 18}, {21, "IQ3_S", 256, 110}, {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136}, {29, "IQ1_M", 256, 56}, {34, "TQ1_0", 256, 54}, {35, "TQ2_0", 256, 66},
    {39, "MXFP4", 32, 17}, {40, "NVFP4", 64, 36}, {41, "Q1_0", 128, 18}};

// The types of metadata values, by their numbers. Strings and arrays have no dtype.
constexpr uint32_t kString = 8;
constexpr uint32_t kArray = 9;
constexpr DType kValueTypes[] = {
    DType::kUInt8, DType::kInt8, DType::kUInt16, DType::kInt16, DType::kUInt32, DType::kInt32,
    DType::kFloat32, DType::kBool, {}, {}, DType::kUInt64, DType::kInt64, DType::kFloat64};
// clang-format on

constexpr int kDeepestArray = 8;
constexpr std::string_view kAlignmentKey = "general.alignment";

// Limits of ggml's reader, which the Python one does not have.
constexpr size_t kLongestGgmlName = 63;
constexpr size_t kHighestGgmlRank = 4;

bool IsUtf8(std::string text) {
  // What is left to escape is then invalid, or has no place in a name.
  std::erase_if(text, [](char c) { return static_cast<uint8_t>(c) < ' ' || c == '\x7f'; });
  return Printable(text) == text;
}

template <typename T>
std::string Shortest(T number) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), number).ptr};
}

std::string JsonString(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string literal = "\"";
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    if (c == '"' || c == '\\') literal += '\\';
    literal += byte < ' '
                   ? Text("\\u00", kDigits.substr(byte / 16, 1), kDigits.substr(byte % 16, 1))
                   : std::string(1, c);
  }
  return literal + "\"";
}

class GgufReader {
 public:
  explicit GgufReader(TensorFile& result) : result_(result), file_(result.file.bytes) {}

  void Read() {
    version_ = Number<uint32_t>();
    if (version_ != 0 && (version_ & 0xFFFF) == 0)
      Refuse("big-endian GGUF files are not supported");
    if (version_ < 1 || version_ > 3) {
      Refuse("it has GGUF version ", version_, ", and versions 1 to 3 are supported");
    }
    result_.format = Text("GGUF version ", version_);
    if (version_ == 1) Remark("it no longer reads version 1");
    const uint64_t tensors = Count();
    for (uint64_t keys = Count(); keys > 0; --keys) ReadKey();
    std::vector<Entry> entries;
    while (entries.size() < tensors) entries.push_back(ReadEntry());
    result_.header_size = at_;
    alignment_ = Alignment();
    const uint64_t base = RoundUp(static_cast<int64_t>(at_), alignment_);
    for (const Entry& entry : entries) {
      Check(At("tensor " + Quoted(entry.name), AddTensor(entry, base)));
    }
    FindOverlaps();
  }

 private:
  struct Entry {
    std::string name;
    std::vector<int64_t> sizes;
    uint32_t type = 0;
    uint64_t offset = 0;
  };

  Bytes Take(uint64_t size) {
    PTERON_EXPECT(RangeFits(at_, size, file_.size()), "the file is damaged or cut off: byte ", at_,
                  " needs ", size, " more bytes, but the file has ", file_.size());
    at_ += size;
    return file_.subspan(at_ - size, size);
  }

  template <typename T>
  T Number() {
    return ReadNumber<T>(Take(sizeof(T)), 0);
  }

  uint64_t Count() { return version_ == 1 ? Number<uint32_t>() : Number<uint64_t>(); }
  std::string_view String() { return AsText(Take(Count())); }

  // Only the first, since ggml stops there.
  void Remark(std::string_view reason) {
    if (result_.remarks.empty()) result_.remarks.push_back(Text("ggml will not load it: ", reason));
  }

  std::string Name() {
    std::string name(String());
    if (!IsUtf8(name)) result_.faults.push_back(Text("the name ", Quoted(name), " is not UTF-8"));
    return name;
  }

  void ReadKey() {
    const std::string key = Name();
    const auto type = Number<uint32_t>();
    const uint64_t start = at_;
    const bool is_new =
        result_.notes.emplace(Text(schema::kMetadataNote, key), ValueText(type, 0)).second;
    PTERON_EXPECT(is_new, "it has the key ", Quoted(key), " twice");
    const uint32_t item = type == kArray ? ReadNumber<uint32_t>(file_, start) : type;
    if (item == kArray) Remark(Text(Quoted(key), " is an array of arrays"));
    const std::string_view name =
        item == kString ? "string" : (item == kArray ? "array" : DTypeName(kValueTypes[item]));
    result_.metadata_types[key] = Text(type == kArray ? "array of " : "", name);
  }

  void CheckValueType(uint32_t type) const {
    PTERON_EXPECT(type < std::size(kValueTypes), "byte ", at_, ": a value has the unknown type ",
                  type);
  }

  std::string ValueText(uint32_t type, int depth) {
    if (type == kString) return depth == 0 ? std::string(String()) : JsonString(String());
    if (type == kArray) {
      PTERON_EXPECT(depth < kDeepestArray, "byte ", at_,
                    ": arrays are nested deeper than the limit of ", kDeepestArray);
      const auto item_type = Number<uint32_t>();
      CheckValueType(item_type);
      std::string text = "[";
      for (uint64_t count = Count(); count > 0; --count) {
        text += ValueText(item_type, depth + 1) + (count > 1 ? ", " : "");
      }
      return text + "]";
    }
    CheckValueType(type);
    const DType dtype = kValueTypes[type];
    const std::byte* data = Take(ElementSize(dtype)).data();
    if (dtype == DType::kBool) return *data != std::byte{0} ? "true" : "false";
    if (dtype == DType::kFloat32) return Shortest(LoadAs<float>(dtype, data, 0));
    if (dtype == DType::kFloat64) return Shortest(LoadAs<double>(dtype, data, 0));
    return IsUnsigned(dtype) ? Text(LoadAs<uint64_t>(dtype, data, 0))
                             : Text(LoadAs<int64_t>(dtype, data, 0));
  }

  int64_t Alignment() const {
    const auto type = result_.metadata_types.find(kAlignmentKey);
    if (type == result_.metadata_types.end()) return 32;
    const std::string_view text =
        schema::FindNote(result_.notes, schema::kMetadataNote, kAlignmentKey);
    uint32_t alignment = 0;
    std::from_chars(text.data(), text.data() + text.size(), alignment);
    PTERON_EXPECT(type->second == DTypeName(DType::kUInt32) && std::has_single_bit(alignment),
                  "its ", kAlignmentKey, " is the ", type->second, " ", Quoted(text),
                  ", and must be a uint32 that is a power of two");
    return alignment;
  }

  Entry ReadEntry() {
    Entry entry{Name()};
    const auto rank = Number<uint32_t>();
    PTERON_EXPECT(rank <= kMaxRank, "tensor ", Quoted(entry.name), " has rank ", rank,
                  ", above the limit of ", kMaxRank);
    if (entry.name.size() > kLongestGgmlName)
      Remark(Text("the name ", Quoted(entry.name), " has more than ", kLongestGgmlName, " bytes"));
    if (rank > kHighestGgmlRank)
      Remark(
          Text("tensor ", Quoted(entry.name), " has more than ", kHighestGgmlRank, " dimensions"));
    entry.sizes.resize(rank);
    for (uint32_t i = rank; i > 0; --i) entry.sizes[i - 1] = static_cast<int64_t>(Count());
    entry.type = Number<uint32_t>();
    entry.offset = Number<uint64_t>();
    return entry;
  }

  absl::Status AddTensor(const Entry& entry, uint64_t base) {
    NamedTensor& tensor = result_.tensors.emplace_back(NamedTensor{entry.name});
    const auto* const type = std::ranges::find(kElementTypes, entry.type, &GgmlType::number);
    if (type == std::end(kElementTypes)) {
      tensor.foreign_type = {Text("type ", entry.type, " "), entry.sizes};
      tensor.is_readable = false;
      result_.completeness.Update(Unsupported("tensor ", Quoted(entry.name), " has type ",
                                              entry.type,
                                              ", which this release of Pteron does not know"));
      return absl::OkStatus();
    }
    PTERON_RETURN_IF_ERROR(CheckShapeLimits(DType::kUInt8, entry.sizes));
    const int64_t row = entry.sizes.empty() ? 1 : entry.sizes.back();
    PTERON_REQUIRE(row % type->block_elements == 0, "its rows have ", Counted(row, "element"),
                   ", but ", type->name, " has blocks of ", type->block_elements);
    const int64_t size =
        Shape(entry.sizes).element_count() / type->block_elements * type->block_bytes;
    if (entry.offset % alignment_ != 0) {
      result_.faults.push_back(Text("tensor ", Quoted(entry.name), " starts at ", entry.offset,
                                    ", which is no multiple of the alignment, ", alignment_));
    }
    if (entry.offset != next_offset_)
      Remark(Text("tensor ", Quoted(entry.name), " does not follow the one before it"));
    next_offset_ = entry.offset + RoundUp(size, alignment_);
    if (size > 0) {
      PTERON_REQUIRE(base <= file_.size() && RangeFits(entry.offset, size, file_.size() - base),
                     "the file is damaged or cut off: it has ", size, " bytes at ", base, " + ",
                     entry.offset, ", but the file has ", file_.size());
      tensor.data = result_.file.Share(file_.subspan(base + entry.offset, size));
    }
    if (type->dtype) {
      tensor.type = schema::TensorType::RowMajor(*type->dtype, entry.sizes);
      return tensor.type->Check();
    }
    tensor.foreign_type = {std::string(type->name), entry.sizes};
    return absl::OkStatus();
  }

  void FindOverlaps() {
    std::multimap<const std::byte*, const NamedTensor*> by_start;
    for (const NamedTensor& tensor : result_.tensors) {
      if (!tensor.data.bytes.empty()) by_start.emplace(tensor.data.bytes.data(), &tensor);
    }
    const std::byte* free_from = file_.data();
    for (const auto& [start, tensor] : by_start) {
      if (start < free_from)
        result_.faults.push_back(Text("tensor ", Quoted(tensor->name), " overlaps another"));
      free_from = std::max(free_from, start + tensor->data.bytes.size());
    }
  }

  TensorFile& result_;
  Bytes file_;
  uint64_t at_ = 4;
  uint32_t version_ = 0;
  int64_t alignment_ = 1;
  uint64_t next_offset_ = 0;
};

}  // namespace

absl::Status ReadGguf(const std::string& path, TensorFile& result) {
  const auto read = [](TensorFile& file) { return Catch([&] { GgufReader(file).Read(); }); };
  PTERON_RETURN_IF_ERROR(read(result));
  if (!IsGgufPart(result)) return absl::OkStatus();
  absl::StatusOr<TensorFile> whole = JoinGgufParts(path, result, read);
  if (whole.ok()) {
    result = *std::move(whole);
  } else {
    result.completeness.Update(whole.status());
  }
  return absl::OkStatus();
}

}  // namespace pteron::converter
