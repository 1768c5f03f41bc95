// What an archive's JSON says, as plain data. Nothing in it has been held to the rest yet.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "converter/core/hash_tables.h"
#include "pteron/tensor.h"
#include "shape/range.h"

namespace pteron::converter::pt2 {

struct Size {
  int64_t example = 0;  // its value when the model was exported
  std::string formula;  // SymPy's; empty if it is fixed
};

struct TensorMeta {
  DType dtype = DType::kFloat32;
  std::vector<Size> sizes;
  std::vector<Size> strides;
  Size offset;
};

struct Function;

// An argument or a result.
struct Operand {
  enum class Kind : uint8_t {
    kNone,
    kTensor,  // named by `text`
    kSymbol,  // a number that a node computes, named by `text`
    kInt,
    kBool,
    kReal,
    kComplex,  // two items
    kText,
    kList,
    kFunction,
    kOther,  // `text` says what
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;  // of a dtype, its DType
  double real = 0;
  std::string text;
  std::vector<Operand> items;
  std::shared_ptr<const Function> function;
};

struct NamedOperand {
  std::string name;
  Operand operand;
};

struct Statement {
  std::string name;
  std::string target;                   // such as "aten.add.Tensor" or "_operator.mul"
  std::string source;                   // "file:line: code", or empty
  std::vector<NamedOperand> arguments;  // without those that are left at their defaults
  std::vector<Operand> results;         // with lists spelled out
};

// A graph, with names of its own.
struct Function {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<Statement> statements;
  HashMap<std::string, TensorMeta> tensors;
  HashMap<std::string, std::string> formulas;  // of the integers that nodes compute
};

// What an input or an output of the main graph is for.
struct Role {
  enum class Kind : uint8_t {
    kUser,
    kWeight,   // a parameter or a buffer; as an output, its next value
    kLiteral,  // a tensor that is neither
    kChangedInput,
  };
  Kind kind = Kind::kUser;
  std::string name;  // of the tensor that is stored, or of the input that is changed
};

struct Program {
  Function main;
  std::vector<Role> input_roles;
  std::vector<Role> output_roles;
  std::map<std::string, shape::Range, std::less<>> ranges;  // by symbol
  std::vector<std::string> guards;                          // in Python
};

// Where a tensor is stored.
struct Payload {
  std::string member;
  bool is_pickled = false;
  TensorMeta meta;
};
using Payloads = std::map<std::string, Payload, std::less<>>;

// These throw, with the place in the JSON.
Program ParseProgram(std::string_view json);
Payloads ParsePayloads(std::string_view json);

}  // namespace pteron::converter::pt2
