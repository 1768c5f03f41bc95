#include "converter/import/onnx/tensors.h"

#include <charconv>

#include "base/shape_limits.h"
#include "converter/core/error.h"
#include "converter/import/onnx/packed_integers.h"
#include "cord/os/paths.h"
#include "schema/file_format.h"

namespace pteron::converter::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUInt4 = 21;
constexpr int64_t kInt4 = 22;

uint64_t NumberOf(const TensorProto& tensor, std::string_view key, uint64_t absent) {
  const auto found = tensor.external_data.find(key);
  if (found == tensor.external_data.end() || found->second.empty()) return absent;
  const std::string_view text = found->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  PTERON_EXPECT(error == std::errc() && end == text.data() + text.size(), "its external ", key, " ",
                Quoted(text), " is not a number");
  return number;
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

DType ToDType(int64_t onnx_type) {
  constexpr std::pair<int64_t, DType> kTypes[] = {
      {1, DType::kFloat32},  {2, DType::kUInt8},    {3, DType::kInt8},    {4, DType::kUInt16},
      {5, DType::kInt16},    {6, DType::kInt32},    {7, DType::kInt64},   {9, DType::kBool},
      {10, DType::kFloat16}, {11, DType::kFloat64}, {12, DType::kUInt32}, {13, DType::kUInt64},
      {16, DType::kBFloat16}};
  constexpr std::pair<int64_t, const char*> kOthers[] = {
      {0, "undefined"},     {8, "string"},          {14, "complex64"},  {15, "complex128"},
      {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"}, {19, "float8e5m2"}, {20, "float8e5m2fnuz"},
      {23, "float4e2m1"},   {24, "float8e8m0"},     {25, "uint2"},      {26, "int2"}};
  for (const auto& [number, dtype] : kTypes) {
    if (number == onnx_type) return dtype;
  }
  if (HasFourBits(onnx_type)) {
    Refuse("the element type ", onnx_type == kInt4 ? "int4" : "uint4",
           " is supported only for constants and for what QuantizeLinear makes");
  }
  for (const auto& [number, name] : kOthers) {
    if (number == onnx_type) Refuse("the element type ", name, " is not supported");
  }
  Refuse("the element type with the number ", onnx_type, " is not supported");
}

bool HasFourBits(int64_t onnx_type) { return onnx_type == kUInt4 || onnx_type == kInt4; }

DType HolderOf(int64_t onnx_type) {
  if (!HasFourBits(onnx_type)) return ToDType(onnx_type);
  return onnx_type == kInt4 ? DType::kInt8 : DType::kUInt8;
}

const SharedBytes& TensorReader::ExternalFile(std::string_view location) {
  if (const auto open = files_.find(location); open != files_.end()) return open->second;
  std::error_code error;
  const fs::path model = os::PathOf(model_path_);
  const fs::path folder = os::Resolved(fs::absolute(model, error).parent_path());
  // A download cache links a model and its data into one store, which then counts as its folder.
  const fs::path store = os::Resolved(model).parent_path();
  const fs::path relative = os::PathOf(location).lexically_normal();
  const auto leaves = [&] {
    Fail("its data path ", Quoted(location), " leaves the model's folder");
  };
  if (!os::StaysInside(location)) leaves();
  const std::string beside = os::TextOf(folder / relative);
  const std::string stored = os::TextOf(store / relative);
  const std::string& path = !os::Exists(beside) && os::Exists(stored) ? stored : beside;
  PTERON_EXPECT(os::Exists(path), "its external data is missing: there is no file ",
                Printable(path));
  const fs::path target = os::Resolved(os::PathOf(path));
  if (!IsWithin(target, folder) && !IsWithin(target, store)) leaves();
  SharedBytes file = Check(MapFile(path));
  PTERON_EXPECT(schema::DetectFormat(file.bytes) != schema::FileFormat::kGitLfsPointer,
                Printable(path),
                " holds no weights: ", schema::DescribeFormat(schema::FileFormat::kGitLfsPointer));
  external_paths_.push_back(path);
  return files_.emplace(location, std::move(file)).first->second;
}

SharedBytes TensorReader::ExternalData(const TensorProto& tensor, int64_t size) {
  const auto location = tensor.external_data.find("location");
  PTERON_EXPECT(location != tensor.external_data.end() && !location->second.empty(),
                "its data is external, but it names no file");
  const SharedBytes& file = ExternalFile(location->second);
  const uint64_t offset = NumberOf(tensor, "offset", 0);
  const uint64_t length = NumberOf(tensor, "length", size);
  PTERON_EXPECT(RangeFits(offset, length, file.bytes.size()), "its data file ",
                Quoted(location->second), " is cut off: it has ", file.bytes.size(),
                " bytes, and the tensor is ", length, " bytes at ", offset);
  return file.Share(file.bytes.subspan(offset, length));
}

SharedBytes TensorReader::DataOf(const TensorProto& tensor, DType dtype, int64_t size) {
  if (size == 0) return {};
  if (tensor.is_external) return ExternalData(tensor, size);
  if (tensor.raw_data) return model_.Share(AsBytes(*tensor.raw_data));
  uint32_t field = 5;
  if (dtype == DType::kFloat32) field = 4;
  if (dtype == DType::kInt64) field = 7;
  if (dtype == DType::kFloat64) field = 10;
  if (dtype == DType::kUInt32 || dtype == DType::kUInt64) field = 11;
  const auto decoded = std::make_shared<std::vector<std::byte>>();
  const std::string_view in_place =
      ReadNumbers(tensor.message, field, field != 4 && field != 10, ElementSize(dtype), *decoded);
  return in_place.empty() ? SharedBytes{*decoded, decoded} : model_.Share(AsBytes(in_place));
}

ConstantPtr TensorReader::Read(const TensorProto& tensor) {
  try {
    const DType dtype = HolderOf(tensor.data_type);
    Check(CheckShapeLimits(dtype, tensor.dims));
    const bool is_packed = HasFourBits(tensor.data_type);
    auto size = static_cast<int64_t>(TensorView{dtype, tensor.dims}.byte_size());
    if (is_packed) size = (size + 1) / 2;
    const SharedBytes data = DataOf(tensor, dtype, size);
    PTERON_EXPECT(std::ssize(data.bytes) == size, is_packed ? "a 4-bit tensor " : Text(dtype),
                  tensor.dims, " needs ", size, " bytes, but it has ", data.bytes.size());
    if (is_packed) return Unpacked(data, 4, dtype, Shape(tensor.dims));
    return std::make_shared<StoredConstant>(dtype, Shape(tensor.dims), data);
  } catch (const Error& error) {
    throw Error(At("tensor " + Quoted(tensor.name), error.status()));
  }
}

}  // namespace pteron::converter::onnx
