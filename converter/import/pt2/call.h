// How one of PyTorch's operators becomes a graph's operations.
//
// A row of a table serves all the overloads of its names, which differ only in the arguments that
// they are given, and also their in-place, `out` and `_copy` forms. An argument that a lowering
// never asks for is refused. An operator with no row goes to the kernel of its name, if there is
// one.
#pragma once

#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/import/pt2/scope.h"
#include "converter/import/pt2/sizes.h"

namespace pteron::converter::pt2 {

class Call;
class Importer;

// A complex result is two values, its real and its imaginary part. One that only training uses may
// be empty, or left off the end. Each is then cast to the dtype that the archive declares.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(Value only) : values{only} {}
  Results(Values all) : values(std::move(all)) {}
  Results(std::initializer_list<Value> all) : values(all) {}
  Results(const Numeral& number) : bindings{{.number = number}} {}
  Results(Bindings all) : bindings(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  Values values;
  Bindings bindings;  // in place of the values
};

// What an operator does with the elements of its first argument.
enum class Use : uint8_t {
  kComputes,  // 16-bit floats arrive as float32
  kRecasts,   // sees their memory as another dtype, so neither may be written later
  // The rest are applied to each part of a complex tensor.
  kLinear,   // computes
  kMoves,    // copies them
  kViews,    // shares their memory
  kMayView,  // shares it if the strides and the dtype allow
};

struct Operator {
  std::string_view names;  // with spaces between them; those of aten need no prefix
  Results (*lower)(const Call&);
  Use use = Use::kComputes;
  std::string_view ignored = {};  // arguments that it need not ask for
};
using OperatorList = std::span<const Operator>;

class Call {
 public:
  enum class Part : uint8_t { kWhole, kReal, kImaginary };

  // `first` takes the place of the first argument.
  Call(Importer& importer, const Scope& scope, const Statement& statement, const Operator& row,
       std::string_view name, Part part = Part::kWhole, Value first = {});

  Graph& graph() const { return scope_.graph(); }
  Importer& importer() const { return importer_; }
  const Scope& scope() const { return scope_; }
  const Statement& statement() const { return statement_; }
  // The one of the row's names that is called.
  std::string_view name() const { return name_; }

  // Whether a view is being taken again, of other elements.
  bool is_repeated() const { return static_cast<bool>(first_); }

  // Arguments, by name. One that is None or left at its default is absent, and a function without
  // a stand-in for that throws. Where a name is several, with spaces, the first that is given
  // counts.
  const Operand* Find(std::string_view names) const;
  bool Has(std::string_view names) const { return Find(names) != nullptr; }
  const Operand& Get(std::string_view names) const;
  // For operators whose arguments have no names.
  const Operand& At(size_t position) const;

  // A tensor, or a number as one of rank 0.
  Value operator[](std::string_view names) const { return ValueOf(Get(names)); }
  Value Optional(std::string_view names) const;
  // An entry that is None is empty.
  Values List(std::string_view names) const;
  Value ValueOf(const Operand& operand) const;
  // The first argument, whatever its name.
  Value self() const { return ValueOf(At(0)); }

  // These are cast to the dtype of the result.
  Value x() const { return Cast(self(), dtype()); }
  Value Term(std::string_view names) const { return Cast((*this)[names], dtype()); }
  Value Term(std::string_view names, double absent) const;
  Value OptionalTerm(std::string_view names) const { return Has(names) ? Term(names) : Value(); }
  // The parts of a tensor or a number. A real one has no second.
  std::pair<Value, Value> Parts(std::string_view names) const;

  Expr Int(std::string_view names) const { return IntOf(Get(names)); }
  Expr Int(std::string_view names, Expr absent) const { return Has(names) ? Int(names) : absent; }
  int64_t Setting(std::string_view names) const { return Fixed(Int(names)); }
  int64_t Setting(std::string_view names, int64_t absent) const {
    return Fixed(Int(names, absent));
  }
  // A lone integer is a list of one, and an absent list is empty.
  Dims IntList(std::string_view names) const;
  // A setting for each of `count` axes, which a list of one gives them all.
  Dims PerAxis(std::string_view names, int count, const Dims& absent = {}) const;
  double Real(std::string_view names) const;
  double Real(std::string_view names, double absent) const;
  bool Flag(std::string_view names, bool absent = false) const;
  std::string_view String(std::string_view names, std::string_view absent = {}) const;
  // The position of a string among `choices`, where the first is the default.
  int Choice(std::string_view names, std::initializer_list<std::string_view> choices) const;

  // Results, as the archive declares them. A size is undefined if it is not known.
  size_t result_count() const { return statement_.results.size(); }
  const TensorMeta& declared(size_t result = 0) const;
  Dims declared_dims(size_t result = 0) const;
  // The dtype to compute a result in.
  DType dtype(size_t result = 0) const;

  void RefuseUnreadArguments() const;

 private:
  Expr IntOf(const Operand& operand) const;

  Importer& importer_;
  const Scope& scope_;
  const Statement& statement_;
  const Operator& row_;
  std::string_view name_;
  Part part_;
  Value first_;
  mutable std::vector<bool> was_read_;
};

// Those that say where a result lies and what it holds, which the declared result says too.
bool IsAboutPlacement(std::string_view argument);

// Calls the kernel that has the operator's name, with its definition's defaults.
Results CallKernel(const Call& call);
bool HasKernel(std::string_view name);

// log(exp(a) + exp(b)), also of infinities.
Value LogAddExp(Value a, Value b);
Value NansAsZeros(Value x);

[[noreturn]] void RefuseTraining();

OperatorList AttentionOperators();
OperatorList ComplexOperators();
OperatorList ControlOperators();
OperatorList CreationOperators();
OperatorList ElementwiseOperators();
OperatorList IndexOperators();
OperatorList LayerOperators();
OperatorList NumberOperators();
OperatorList ProductOperators();
OperatorList QuantizedOperators();
OperatorList RecurrentOperators();
OperatorList ReductionOperators();
OperatorList ResampleOperators();
OperatorList ShapeOperators();
OperatorList ViewOperators();
OperatorList WindowOperators();
// Rows for operators that have one above, to be used if a tensor is complex.
OperatorList ComplexForms();

}  // namespace pteron::converter::pt2

// A lowering that is one expression of the call `c`.
#define PTERON_TORCH(...) \
  []([[maybe_unused]] const ::pteron::converter::pt2::Call& c) -> Results { return __VA_ARGS__; }
