#include "schema/xnnpack_graph.h"

#include "schema/xnnpack_generated.h"

namespace pteron::xnnpack {

static_assert(static_cast<int>(Op::kCos) == static_cast<int>(xnn::Operation::MAX));

std::string_view DatatypeName(Datatype datatype) {
  constexpr std::string_view kNames[] = {"unknown", "float32", "float16", "qint8",  "quint8",
                                         "qint32",  "qcint8",  "qcint32", "qcint4", "qdint8",
                                         "qbint4",  "qpint8",  "int32",   "pfp32",  "bfloat16"};
  const auto index = static_cast<size_t>(datatype);
  return kNames[index < std::size(kNames) ? index : 0];
}

std::optional<DType> StorageOf(Datatype datatype) {
  switch (datatype) {
    case Datatype::kFloat32:
      return DType::kFloat32;
    case Datatype::kFloat16:
      return DType::kFloat16;
    case Datatype::kBFloat16:
      return DType::kBFloat16;
    case Datatype::kUInt8:
      return DType::kUInt8;
    case Datatype::kInt8:
    case Datatype::kInt8PerChannel:
      return DType::kInt8;
    case Datatype::kInt32:
    case Datatype::kInt32Quantized:
    case Datatype::kInt32PerChannel:
      return DType::kInt32;
    default:
      return std::nullopt;
  }
}

std::string OpName(Op op) {
  if (op > Op::kCos) return "unknown node type " + std::to_string(static_cast<int>(op));
  return std::string("XNN") + xnn::EnumNameOperation(static_cast<xnn::Operation>(op));
}

}  // namespace pteron::xnnpack
