#include "converter/import/onnx/lone_tensor.h"

#include "converter/core/error.h"
#include "converter/import/onnx/tensors.h"

namespace pteron::converter::onnx {

absl::StatusOr<LoneTensor> ReadLoneTensor(const SharedBytes& file) {
  LoneTensor tensor;
  PTERON_RETURN_IF_ERROR(Catch([&] {
    const TensorProto proto = ParseLoneTensor(AsText(file.bytes));
    PTERON_EXPECT(proto.data_type != 0, "it is not an ONNX tensor, or is cut off");
    if (proto.is_external) Refuse("its data is in another file");
    const DType dtype = ToDType(proto.data_type);
    tensor = {std::string(proto.name), dtype, proto.dims,
              TensorReader(file, "").Read(proto)->ReadAll()};
  }));
  if (tensor.dtype == DType::kBool) {
    for (std::byte& flag : tensor.bytes) flag = std::byte{flag != std::byte{0}};
  }
  return tensor;
}

}  // namespace pteron::converter::onnx
