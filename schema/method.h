// A method of a program as plain data: what the loader yields and the serializer takes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pteron/tensor.h"
#include "schema/tensor_type.h"

namespace pteron::schema {

enum class Dynamism : int8_t {
  kStatic = 0,
  kBounded = 1,  // the sizes are upper bounds
  kUnbounded = 2,
};

struct Placement {
  uint32_t arena = 1;  // an index into Method::arena_sizes, whose entry 0 is a placeholder
  uint64_t offset = 0;
};

// Where a tensor or an arena lives. Type 0 is the CPU.
struct Device {
  int8_t type = 0;
  int8_t index = 0;
};

struct Tensor : TensorType {
  Dynamism dynamism = Dynamism::kStatic;
  // Counts from 1 among the program's constants or, with a placement, its initial states.
  uint32_t data_index = 0;
  std::optional<Placement> placement;
  std::string name;
  bool external = false;  // the data is in a .ptd file, under `name`

  // Kept only so that a rewrite loses nothing.
  bool requires_grad = false;
  int8_t layout = 0;
  uint64_t state_list = 0;
  Device device;

  const TensorType& type() const { return *this; }
  bool is_constant() const { return !external && data_index > 0 && !placement; }
  bool has_initial_state() const { return !external && data_index > 0 && placement; }
};

// Lists that hold indices of other values.
struct IntList {
  std::vector<int64_t> items;
};
struct TensorList {
  std::vector<int32_t> items;
  bool optional = false;  // an item may then be -1, or the index of a null
};

using Value = std::variant<std::monostate, int64_t, bool, double, Tensor, std::string, IntList,
                           std::vector<double>, std::vector<bool>, TensorList>;

struct Instruction {
  enum class Kind : uint8_t { kKernelCall, kDelegateCall, kMove, kJumpIfFalse, kFree };

  Kind kind = Kind::kKernelCall;
  // The operator, the delegate, or the destination of the jump within its chain.
  int32_t target = 0;
  // Values: a call's arguments; a move's source and target; the condition; the freed tensor.
  std::vector<int32_t> arguments;
};

struct StackFrame {
  std::string file;
  int32_t line = 0;
  std::string function;
  std::string source;
};

struct Chain {
  std::vector<Instruction> instructions;
  std::vector<std::vector<StackFrame>> stack_traces;  // if any, one for each instruction
};

struct Operator {
  std::string name;
  std::string overload;

  // As kernels are looked up: "aten::add.out".
  std::string FullName() const;
};

struct Delegate {
  std::string backend;
  uint32_t blob = 0;  // an index into the program's delegate blobs
  std::vector<std::pair<std::string, std::vector<uint8_t>>> options;
};

struct Method {
  std::string name;
  std::string input_tree;  // how Python nests the inputs and outputs; opaque
  std::string output_tree;
  std::vector<Value> values;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  std::vector<Chain> chains;
  std::vector<Operator> operators;
  std::vector<Delegate> delegates;
  std::vector<int64_t> arena_sizes = {0};
  std::vector<std::pair<int32_t, Device>> arena_devices;

  // These return the index. An operator, named in full, is listed once.
  int32_t Add(Value value);
  int32_t AddOperator(std::string_view full_name);
};

}  // namespace pteron::schema
