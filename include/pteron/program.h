// Opening a .pte file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pteron/extensions.h"
#include "pteron/metadata.h"
#include "pteron/source.h"
#include "pteron/tensor.h"

namespace pteron {

struct Dimension {
  // Equal for a fixed size.
  int64_t min = 0;
  int64_t max = 0;
  // The size, or what decides it: "3", "batch", "(height + 1)//2".
  std::string text;

  bool is_fixed() const { return min == max; }
};

struct TensorSpec {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<Dimension> shape;

  // "float32[batch, 3, 224, 224]"
  std::string TypeText() const;
};

struct Signature {
  std::string method;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
};

struct OpenOptions {
  LoadMode mode = LoadMode::kMap;
  // The .ptd files that hold the program's external tensors. They are loaded in the same mode.
  std::vector<Source> data;
  // Reads every page of each file that has a checksum.
  bool verify_checksums = false;
  Extensions extensions;
};

// A mapped and validated file. It is immutable, cheap to copy, and safe to share among threads.
// The mapping lives as long as any copy, or any session made from one.
class Program {
 public:
  // By default it reads no weight. Errors name the file, the place and the cause. A method that
  // cannot run, for want of an operator, a backend or a data file, fails only when it is asked for.
  static absl::StatusOr<Program> Open(const Source& source, const OpenOptions& options = {});

  std::vector<std::string> method_names() const;

  // An empty name means "forward", or the only method. Fails if Pteron cannot run the method.
  absl::StatusOr<Signature> signature(std::string_view method = {}) const;

  // Its tensors point into the program.
  Metadata metadata() const;

  // The files that travel with the model, such as a tokenizer, by name. The bytes point into the
  // program.
  std::map<std::string, std::span<const std::byte>> attachments() const;

  // The header's thread count: 0 for "choose at load", and empty if the file records none.
  std::optional<uint32_t> recorded_threads() const;

  struct State;

 private:
  friend class Session;
  explicit Program(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace pteron
