#include "converter/import/weights/safetensors.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "base/shape_limits.h"
#include "base/status.h"
#include "converter/core/json.h"
#include "cord/os/paths.h"

namespace pteron::converter {
namespace {

constexpr std::string_view kMetadataKey = "__metadata__";
// Our own notes travel in the metadata, after this.
constexpr std::string_view kNotePrefix = "pteron.";
constexpr int kDeepestJson = 16;

struct ElementType {
  std::string_view name;
  int64_t bits;
  std::optional<DType> dtype = std::nullopt;
};

// clang-format off
constexpr ElementType kTypes[] = {
    {"BOOL", 8, DType::kBool}, {"U8", 8, DType::kUInt8}, {"I8", 8, DType::kInt8},
    {"U16", 16, DType::kUInt16}, {"I16", 16, DType::kInt16}, {"U32", 32, DType::kUInt32},
    {"I32", 32, DType::kInt32}, {"U64", 64, DType::kUInt64}, {"I64", 64, DType::kInt64},
    {"F16", 16, DType::kFloat16}, {"BF16", 16, DType::kBFloat16}, {"F32", 32, DType::kFloat32},
    {"F64", 64, DType::kFloat64}, {"F8_E5M2", 8, DType::kFloat8E5M2},
    {"F8_E4M3", 8, DType::kFloat8E4M3FN}, {"F8_E5M2FNUZ", 8, DType::kFloat8E5M2FNUZ},
    {"F8_E4M3FNUZ", 8, DType::kFloat8E4M3FNUZ},
    {"F4", 4}, {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F8_E8M0", 8}, {"C64", 64}};
// clang-format on

const ElementType* TypeNamed(std::string_view name) {
  const auto* const found = std::ranges::find(kTypes, name, &ElementType::name);
  return found == std::end(kTypes) ? nullptr : found;
}

const ElementType* TypeOf(const NamedTensor& tensor) {
  if (!tensor.type) return tensor.foreign_type ? TypeNamed(tensor.foreign_type->name) : nullptr;
  const auto* const found = std::ranges::find(kTypes, tensor.type->dtype, &ElementType::dtype);
  return found == std::end(kTypes) ? nullptr : found;
}

std::optional<std::vector<int64_t>> SizesAt(const Json& object, const char* key) {
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array()) return std::nullopt;
  std::vector<int64_t> sizes;
  for (const Json& item : *list) {
    if (!item.is_number_unsigned() || sizes.emplace_back(item.get<int64_t>()) < 0)
      return std::nullopt;
  }
  return sizes;
}

absl::Status ReadEntry(const Json& entry, const SharedBytes& data, NamedTensor& tensor) {
  const auto shape = SizesAt(entry, "shape");
  const auto range = SizesAt(entry, "data_offsets");
  PTERON_REQUIRE(
      shape && range && range->size() == 2 && entry.contains("dtype") && entry["dtype"].is_string(),
      "it needs a dtype, a shape and two data offsets");
  const int64_t begin = range->front();
  const int64_t end = range->back();
  PTERON_REQUIRE(begin <= end && end <= std::ssize(data.bytes),
                 "the file is damaged or cut off: its bytes are ", begin, " to ", end,
                 " of data that has ", data.bytes.size());
  tensor.data = data.Share(data.bytes.subspan(begin, end - begin));
  const auto name = entry["dtype"].get<std::string>();
  const ElementType* const type = TypeNamed(name);
  if (type != nullptr && type->dtype) {
    tensor.type = schema::TensorType::RowMajor(*type->dtype, *shape);
    PTERON_RETURN_IF_ERROR(tensor.type->Check());
  } else {
    tensor.foreign_type = {name, *shape};
    PTERON_RETURN_IF_ERROR(CheckShapeLimits(DType::kUInt8, *shape));
  }
  if (type == nullptr) return absl::OkStatus();
  const int64_t bits = Shape(*shape).element_count() * type->bits;
  PTERON_REQUIRE(bits % 8 == 0, tensor.TypeText(), " does not fill a whole number of bytes");
  PTERON_REQUIRE(bits / 8 == end - begin, tensor.TypeText(), " needs ", bits / 8,
                 " bytes, but it has ", end - begin);
  return absl::OkStatus();
}

absl::Status ReadMetadata(const Json& metadata, schema::Notes& notes) {
  PTERON_REQUIRE(metadata.is_object() || metadata.is_null(), "its metadata is not an object");
  for (const auto& [key, value] : metadata.items()) {
    PTERON_REQUIRE(value.is_string(), "its metadata ", Quoted(key), " is not a string");
    const bool is_note = key.starts_with(kNotePrefix) &&
                         schema::DescribesWeights(std::string_view(key).substr(kNotePrefix.size()));
    notes[is_note ? key.substr(kNotePrefix.size()) : Text(schema::kMetadataNote, key)] =
        value.get<std::string>();
  }
  return absl::OkStatus();
}

// Sorts the tensors by position. They must cover the data exactly.
absl::Status CheckCoverage(std::vector<NamedTensor>& tensors, Bytes data) {
  std::ranges::stable_sort(tensors, {}, [](const NamedTensor& tensor) {
    return std::pair(tensor.data.bytes.data(), tensor.data.bytes.size());
  });
  int64_t covered = 0;
  for (const NamedTensor& tensor : tensors) {
    const int64_t begin = tensor.data.bytes.data() - data.data();
    PTERON_REQUIRE(begin >= covered, "tensor ", Quoted(tensor.name), " overlaps another");
    PTERON_REQUIRE(begin == covered, "the file is damaged: no tensor has the ",
                   Counted(begin - covered, "byte"), " before tensor ", Quoted(tensor.name));
    covered += std::ssize(tensor.data.bytes);
  }
  PTERON_REQUIRE(covered == std::ssize(data), "the file is damaged: it has ",
                 Counted(std::ssize(data) - covered, "byte"), " after its last tensor");
  return absl::OkStatus();
}

// The file that a config.json names for the weights. Empty if it names none.
absl::StatusOr<std::string> ConfiguredWeights(std::string_view config) {
  constexpr std::string_view kKey = "transformers_weights";
  if (config.find(kKey) == std::string_view::npos) return "";
  PTERON_ASSIGN_OR_RETURN(const Json settings, ParseJsonObject(config, kDeepestJson));
  const Json name = settings.value(std::string(kKey), Json());
  if (name.is_null()) return "";
  PTERON_REQUIRE(name.is_string() && os::StaysInside(name.get<std::string>()), "its ", kKey,
                 " does not name a file in the folder");
  return name.get<std::string>();
}

}  // namespace

absl::Status ReadSafetensors(const SharedBytes& file, TensorFile& result) {
  const auto length = ReadNumber<uint64_t>(file.bytes, 0);
  PTERON_REQUIRE(RangeFits(8, length, file.bytes.size()), "the file is cut off: its header has ",
                 length, " bytes, but the file has ", file.bytes.size());
  PTERON_ASSIGN_OR_RETURN(const Json header,
                          ParseJsonObject(AsText(file.bytes.subspan(8, length)), kDeepestJson));
  const SharedBytes data = file.Share(file.bytes.subspan(8 + length));
  result.format = "safetensors";
  result.header_size += 8 + length;
  std::vector<NamedTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      PTERON_RETURN_IF_ERROR(ReadMetadata(entry, result.notes));
    } else if (const absl::Status status =
                   ReadEntry(entry, data, tensors.emplace_back(NamedTensor{name}));
               !status.ok()) {
      return At("tensor " + Quoted(name), status);
    }
  }
  PTERON_RETURN_IF_ERROR(CheckCoverage(tensors, data.bytes));
  for (NamedTensor& tensor : tensors) {
    if (TypeOf(tensor) == nullptr) {
      result.faults.push_back(Text("tensor ", Quoted(tensor.name), " has the unknown type ",
                                   Printable(tensor.TypeText())));
    }
    result.tensors.push_back(std::move(tensor));
  }
  return absl::OkStatus();
}

absl::Status ReadSafetensorsIndex(const std::string& path, TensorFile& result) {
  PTERON_ASSIGN_OR_RETURN(const Json index,
                          ParseJsonObject(AsText(result.file.bytes), kDeepestJson));
  PTERON_REQUIRE(index.contains("weight_map") && index["weight_map"].is_object(),
                 "it is JSON, but not an index of safetensors shards: it has no weight_map");
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [name, shard] : index["weight_map"].items()) {
    PTERON_REQUIRE(shard.is_string(), "tensor ", Quoted(name), " names no file");
    shards[shard.get<std::string>()].insert(name);
  }
  result.header_size = result.size;
  for (auto& [shard, expected] : shards) {
    PTERON_REQUIRE(os::StaysInside(shard), "the shard ", Quoted(shard),
                   " lies outside the index's folder");
    const std::string shard_path =
        os::TextOf(os::PathOf(path).parent_path() / os::PathOf(shard).lexically_normal());
    PTERON_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(shard_path));
    const schema::FileFormat format = schema::DetectFormat(file.bytes);
    PTERON_REQUIRE(format == schema::FileFormat::kSafetensors, Printable(shard_path),
                   ": not a safetensors file: ", schema::DescribeFormat(format));
    const size_t first = result.tensors.size();
    PTERON_RETURN_IF_ERROR(At(Printable(shard_path), ReadSafetensors(file, result)));
    result.size += file.bytes.size();
    result.shard_paths.push_back(shard_path);
    for (size_t i = first; i < result.tensors.size(); ++i) expected.erase(result.tensors[i].name);
    PTERON_REQUIRE(expected.empty(), "tensor ", Quoted(*expected.begin()), " is not in its shard ",
                   Quoted(shard));
  }
  result.format = Text("safetensors in ", Counted(shards.size(), "shard"));
  return absl::OkStatus();
}

absl::StatusOr<std::string> WeightsInFolder(const std::string& folder) {
  std::error_code absent;
  const std::string config_path = folder + "/config.json";
  if (std::filesystem::file_size(os::PathOf(config_path), absent) > 0 && !absent) {
    PTERON_ASSIGN_OR_RETURN(const SharedBytes config, MapFile(config_path));
    const absl::StatusOr<std::string> name = ConfiguredWeights(AsText(config.bytes));
    if (!name.ok()) return At(Printable(config_path), name.status());
    if (!name->empty()) return Text(folder, "/", *name);
  }
  for (const char* name : {"/model.safetensors", "/model.safetensors.index.json"}) {
    if (os::Exists(folder + name)) return folder + name;
  }
  return folder;
}

bool SafetensorsHas(const NamedTensor& tensor) { return TypeOf(tensor) != nullptr; }

absl::StatusOr<Rope> EncodeSafetensors(const TensorFile& weights, const ProducedTensors& produced) {
  // The format allows no padding, so the widest elements go first, and all are aligned.
  std::multimap<int64_t, const NamedTensor*, std::greater<>> order;
  for (const NamedTensor& tensor : weights.tensors) {
    PTERON_REQUIRE(tensor.name != kMetadataKey, "a tensor cannot be named ", Quoted(tensor.name));
    order.emplace(TypeOf(tensor)->bits, &tensor);
  }
  Json header = Json::object();
  Rope data;
  for (const auto& [bits, tensor] : order) {
    const auto made = produced.find(tensor->name);
    const uint64_t begin = data.size();
    data.Append(made == produced.end() ? RowMajorBytes(*tensor) : made->second);
    header[tensor->name] = {
        {"dtype", TypeOf(*tensor)->name},
        {"shape",
         tensor->type ? tensor->type->sizes : tensor->foreign_type.value_or(ForeignType()).sizes},
        {"data_offsets", {begin, data.size()}}};
  }
  for (const auto& [key, value] : weights.notes) {
    const bool is_metadata = key.starts_with(schema::kMetadataNote);
    header[std::string(kMetadataKey)]
          [is_metadata ? key.substr(schema::kMetadataNote.size()) : Text(kNotePrefix, key)] = value;
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    return Invalid("a name or an entry of its metadata is not UTF-8, as safetensors needs");
  }
  text.resize(RoundUp(std::ssize(text), 8), ' ');
  const uint64_t length = text.size();
  PTERON_REQUIRE(length <= kLargestJson, "its safetensors header would have ", length,
                 " bytes, above the limit of ", kLargestJson);
  Rope file = Rope::Copy(std::as_bytes(std::span(&length, 1)));
  file.AppendCopy(AsBytes(text));
  file.Append(data);
  return file;
}

}  // namespace pteron::converter
