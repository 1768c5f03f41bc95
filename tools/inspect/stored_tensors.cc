#include "tools/inspect/stored_tensors.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "converter/backends/native/backend.h"
#include "converter/import/weights/weight_file.h"
#include "loader/metadata.h"

namespace pteron::tools {
namespace {

using schema::TensorType;

constexpr std::string_view kExternal = "external";

// The values that a file of weights holds as `tensor`, if the note says that it is packed.
std::optional<Tensor> Unpacked(const NamedTensor& tensor, std::string_view note) {
  if (!tensor.type || !tensor.type->is_row_major() || note.empty()) return std::nullopt;
  return kernels::FromStoredForm({tensor.type->dtype, Layout::kRowMajor, Shape(tensor.type->sizes)},
                                 note);
}

class Collector {
 public:
  explicit Collector(const Subject& subject) : subject_(subject) {}

  std::vector<StoredTensor> Run() {
    if (subject_.weights) {
      for (const NamedTensor& tensor : subject_.weights->tensors) AddWeight(tensor);
    }
    if (subject_.program) AddProgram(*subject_.program);
    return std::move(tensors_);
  }

 private:
  void AddProgram(const ProgramFile& file) {
    for (const InspectedMethod& method : subject_.methods) {
      method_ = &method;
      count_ = 0;
      if (method.plan() != nullptr) {
        AddPlan(*method.plan(), method.delegates[0].blob);
      } else if (!IsMetadata(*method.method)) {
        AddValues(*method.method, file);
      }
      for (const InspectedDelegate& delegate : method.delegates) {
        if (delegate.graph) AddGraph(*delegate.graph, file);
      }
    }
    const std::map<std::string, Bytes> attachments = AttachmentsOf(file, subject_.notes);
    for (const auto& [key, bytes] : file.named_data) {
      if (key == schema::kNotesKey || claimed_keys_.contains(key)) continue;
      tensors_.push_back({.name = key,
                          .place = attachments.contains(key) ? kAttachment : "named data",
                          .type_text = "bytes",
                          .size = bytes.size(),
                          .bytes = bytes});
    }
  }

  StoredTensor& Add(std::string_view name, std::string_view place, std::optional<TensorType> type) {
    StoredTensor& stored =
        tensors_.emplace_back(StoredTensor{std::string(name), "", method_, place, std::move(type)});
    if (method_ != nullptr) stored.position = Text(method_->method->name, ".constant_", count_++);
    stored.type_text = stored.type ? stored.type->TypeText() : "bytes";
    stored.size = stored.type ? stored.type->byte_size() : 0;
    return stored;
  }

  void AddWeight(const NamedTensor& tensor) {
    const std::string_view note =
        schema::FindNote(subject_.notes, schema::kPackingNote, tensor.name);
    const std::optional<Tensor> unpacked = Unpacked(tensor, note);
    std::optional<TensorType> type = note.empty() ? tensor.type : std::nullopt;
    if (unpacked)
      type =
          TensorType::RowMajor(unpacked->dtype, {unpacked->shape.begin(), unpacked->shape.end()});
    StoredTensor& stored = Add(tensor.name, "tensors", type);
    stored.foreign_type = tensor.foreign_type;
    stored.has_unknown_packing = !note.empty() && !unpacked;
    if (!type) stored.type_text = tensor.TypeText();
    if (stored.has_unknown_packing) stored.type_text += Text(" (", note, ")");
    if (unpacked) stored.format = &kernels::FormatOf(unpacked->layout);
    if (tensor.is_readable) stored.bytes = tensor.data.bytes;
    stored.size = tensor.data.bytes.size();
  }

  void AddValues(const schema::Method& method, const ProgramFile& file) {
    for (const schema::Value& value : method.values) {
      const auto* tensor = std::get_if<schema::Tensor>(&value);
      if (tensor == nullptr || (!tensor->external && tensor->data_index == 0)) continue;
      const std::string_view inside = tensor->placement ? "initial state" : "constants";
      StoredTensor& stored = Add(NameOf(*tensor, subject_.notes),
                                 tensor->external ? kExternal : inside, tensor->type());
      if (!tensor->external) stored.bytes = file.DataOf(*tensor);
    }
  }

  void AddPlan(const Plan& plan, Bytes blob) {
    for (const Plan::Tensor& tensor : plan.tensors) {
      if (!tensor.is_constant) continue;
      const auto* data = static_cast<const std::byte*>(tensor.data);
      const uint64_t size = converter::StoredTypeOf(tensor).byte_size();
      const bool external = data == nullptr && size > 0;
      const bool in_blob = data >= blob.data() && data < blob.data() + blob.size();
      StoredTensor& stored =
          Add(tensor.name, external ? kExternal : (in_blob ? "delegate" : "constants"),
              TensorType::RowMajor(tensor.dtype, tensor.sizes));
      stored.format = &kernels::FormatOf(tensor.layout);
      stored.size = size;
      if (!external) stored.bytes = Bytes(data, size);
    }
  }

  void AddGraph(const xnnpack::Graph& graph, const ProgramFile& file) {
    for (const xnnpack::Value& value : graph.values) {
      if (value.constant) {
        const std::optional<DType> dtype = xnnpack::StorageOf(value.datatype);
        std::optional<TensorType> type;
        if (dtype && CheckedByteSize(*dtype, value.dims))
          type = TensorType::RowMajor(*dtype, value.dims);
        StoredTensor& stored = AddConstant(*value.constant, std::move(type), file);
        if (!stored.type) stored.type_text = Text(DatatypeName(value.datatype), value.dims);
      }
      if (const auto& scales = value.quantization.stored_scales) {
        const DType dtype = value.quantization.group_size > 0 ? DType::kBFloat16 : DType::kFloat32;
        AddConstant(
            *scales,
            TensorType::RowMajor(dtype, {static_cast<int64_t>(scales->size / ElementSize(dtype))}),
            file);
      }
    }
  }

  StoredTensor& AddConstant(const xnnpack::Constant& constant, std::optional<TensorType> type,
                            const ProgramFile& file) {
    std::optional<Bytes> bytes = constant.key ? file.FindNamed(*constant.key) : constant.bytes;
    if (constant.key) claimed_keys_.insert(*constant.key);
    if (type && bytes && bytes->size() < type->byte_size()) type.reset();
    if (type && bytes) bytes = bytes->first(type->byte_size());
    // The key is a hash of the bytes, which makes a poor name unless it is all that there is.
    StoredTensor& stored =
        Add(bytes ? "" : constant.key.value_or(""),
            !bytes ? kExternal : (constant.key ? "named data" : "delegate"), std::move(type));
    stored.bytes = bytes;
    stored.size = bytes ? bytes->size() : constant.size;
    return stored;
  }

  const Subject& subject_;
  const InspectedMethod* method_ = nullptr;
  int64_t count_ = 0;
  std::set<std::string> claimed_keys_;
  std::vector<StoredTensor> tensors_;
};

}  // namespace

Tensor StoredTensor::Packed() const {
  return {type->dtype, format->layout, Shape(type->sizes),
          const_cast<std::byte*>(bytes.value_or(Bytes()).data())};
}

Rope StoredTensor::Elements() const {
  const Bytes data = bytes.value_or(Bytes());
  if (!format->is_packed() || !type) return converter::RowMajorBytes({name, type, {data}});
  const Tensor tensor = Packed();
  return Rope::OfElements(tensor.element_count(), tensor.element_size(),
                          [tensor, reader = format](int64_t first, int64_t count, std::byte* out) {
                            reader->Read(tensor, first, count, out);
                            return absl::OkStatus();
                          });
}

std::vector<StoredTensor> StoredTensorsOf(const Subject& subject) {
  return Collector(subject).Run();
}

std::vector<StoredTensor> DistinctTensorsOf(const Subject& subject) {
  std::vector<StoredTensor> tensors = StoredTensorsOf(subject);
  std::set<std::tuple<const std::byte*, uint64_t, std::string>> seen;
  std::erase_if(tensors, [&](const StoredTensor& tensor) {
    return !seen.emplace(tensor.bytes.value_or(Bytes()).data(), tensor.size, tensor.name).second;
  });
  return tensors;
}

}  // namespace pteron::tools
