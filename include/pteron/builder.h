// Building a program by hand.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "pteron/metadata.h"
#include "pteron/progress.h"
#include "pteron/tensor.h"

namespace pteron {

struct WriteOptions {
  uint32_t threads = 0;  // recorded in the header; 0 means "choose at load"
  uint64_t alignment = 128;
  Progress progress;
};

// Calls add to the method that was begun last. A mistake is kept, and reported by Write. Cords are
// not copied: use absl::MakeCordFromExternal to refer to bytes that lie in a mapping.
class ProgramBuilder {
 public:
  // A value of one method.
  struct Value {
    int32_t method = -1;
    int32_t index = -1;
  };

  ProgramBuilder();
  ProgramBuilder(ProgramBuilder&&) noexcept;
  ProgramBuilder& operator=(ProgramBuilder&&) noexcept;
  ~ProgramBuilder();

  // Optional before the first value, which otherwise begins "forward".
  void BeginMethod(const std::string& name);

  Value AddInput(DType dtype, std::vector<int64_t> shape);
  // A tensor for a call to write. Tensors that are not alive together share memory.
  Value AddTensor(DType dtype, std::vector<int64_t> shape);
  // Row-major bytes, which go into the constant segment.
  Value AddConstant(DType dtype, std::vector<int64_t> shape, const absl::Cord& bytes,
                    const std::string& name = {});
  // A scalar or a string; or none, by default.
  Value AddLiteral(const MetadataValue& value = {});
  Value AddIntegers(const std::vector<int64_t>& list);
  Value AddTensorList(const std::vector<Value>& tensors);
  void AddOutput(Value value);

  // The inputs are all the other arguments of the operator's schema, in order, defaults included.
  void CallOperator(const std::string& name, const std::vector<Value>& inputs,
                    const std::vector<Value>& outputs);
  // The blob becomes a delegate segment.
  void CallDelegate(const std::string& backend, const absl::Cord& blob,
                    const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                    const std::map<std::string, std::string>& options = {});

  // Bytes that delegates can look up by key.
  void AddNamedData(const std::string& key, const absl::Cord& bytes);
  void SetMetadata(const std::string& key, const std::vector<MetadataValue>& values);

  // The file is replaced whole, or on any error left as it was.
  absl::Status Write(const std::string& path, const WriteOptions& options = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pteron
