// What an ONNX model says of itself, before any conversion.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "pteron/tensor.h"

namespace pteron::converter::onnx {

struct Declaration {
  std::string_view name;
  std::optional<DType> dtype;  // none if it is not a tensor of a type that we have
  bool has_shape = false;
  // Each size is negative if it is not fixed, and may then have a name.
  std::vector<std::pair<int64_t, std::string_view>> shape;
};

// Its text points into the file.
struct Interface {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Declaration> defaults;  // the weights that are also listed as inputs
  std::string_view producer;
  std::string_view domain;
  std::string_view description;
  std::string_view graph_name;
  std::string_view graph_description;
  std::optional<int64_t> version;
  std::map<std::string_view, std::string_view> metadata;
};

// None if the file is not a readable ONNX model.
std::optional<Interface> InterfaceOf(Bytes file);

}  // namespace pteron::converter::onnx
