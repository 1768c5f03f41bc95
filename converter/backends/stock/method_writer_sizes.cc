// The integers of a method: computed from sizes, read from tensors, and held to their ranges.
#include <algorithm>

#include "converter/backends/stock/method_writer.h"
#include "ops/elementwise.h"
#include "ops/rearrange.h"
#include "schema/size_check.h"
#include "shape/expr_text.h"
#include "shape/pool.h"

namespace pteron::converter {

using shape::Operation;

int32_t MethodWriter::LiteralOf(int64_t value) {
  const auto [entry, is_new] = literals_.try_emplace(value);
  return is_new ? entry->second = method_.Add(value) : entry->second;
}

int32_t MethodWriter::Compute(const prim::Primitive& op, std::vector<int32_t> arguments) {
  const int32_t result = arguments.emplace_back(method_.Add(int64_t{0}));
  Call(op.name, std::move(arguments));
  return result;
}

// Its operands have been computed.
int32_t MethodWriter::ResultOf(const shape::Formula& formula) {
  if (formula.operation == Operation::kConstant) return LiteralOf(formula.left);
  if (formula.operation == Operation::kSymbol) {
    const auto [value, axis] = symbol_sources_.at(compiler_.symbols()[formula.left]);
    return axis < 0 ? value : Compute(prim::kSymSize, {value, LiteralOf(axis)});
  }
  const int32_t a = formulas_.at(formula.left);
  const int32_t b = formulas_.at(formula.right);
  switch (formula.operation) {
    case Operation::kAdd:
      return Compute(prim::kAdd, {a, b});
    case Operation::kMul:
      return Compute(prim::kMul, {a, b});
    case Operation::kFloorDiv:
      return Compute(prim::kFloordiv, {a, b});
    case Operation::kMin:
      return Compute(prim::kSymMin, {a, b});
    case Operation::kMax:
      return Compute(prim::kSymMax, {a, b});
    // Stock's own remainder has the sign of the dividend.
    case Operation::kMod:
      return Compute(prim::kSub, {a, Compute(prim::kMul, {Compute(prim::kFloordiv, {a, b}), b})});
    // Broadcasting takes the larger size, unless one is 0.
    default:
      return Compute(prim::kSymMin, {Compute(prim::kSymMax, {a, b}), Compute(prim::kMul, {a, b})});
  }
}

int32_t MethodWriter::IntegerOf(Expr expr) {
  if (expr.is_constant()) return LiteralOf(expr.offset());
  const int64_t index = compiler_.Add(expr);
  for (std::vector<int64_t> wanted = {index}; !wanted.empty();) {
    const int64_t next = wanted.back();
    const shape::Formula formula = compiler_.formulas()[next];
    const bool has_operands =
        formula.operation != Operation::kConstant && formula.operation != Operation::kSymbol;
    if (formulas_.contains(next)) {
      wanted.pop_back();
    } else if (has_operands && !formulas_.contains(formula.left)) {
      wanted.push_back(formula.left);
    } else if (has_operands && !formulas_.contains(formula.right)) {
      wanted.push_back(formula.right);
    } else {
      formulas_.emplace(next, ResultOf(formula));
      computed_.push_back(next);
    }
  }
  return formulas_.at(index);
}

int32_t MethodWriter::Clamped(int32_t integer, shape::Range range) {
  return Compute(prim::kSymMax,
                 {Compute(prim::kSymMin, {integer, LiteralOf(range.max)}), LiteralOf(range.min)});
}

// Makes a run fail unless the integer is 1, by viewing one element at that size.
void MethodWriter::Demand(int32_t one, const std::string& message) {
  schema::Tensor source{schema::TensorType::RowMajor(DType::kUInt8, {1})};
  schema::Tensor view = source;
  view.name = Text(schema::kSizeCheckPrefix, message);
  output_.Store(source, Rope::Copy(std::array<std::byte, 1>{}), "");
  Call(prim::kView.name, {method_.Add(std::move(source)), method_.Add(schema::IntList{{one}}),
                          method_.Add(std::move(view))});
}

// The stock runtime holds a dynamic tensor only to its number of elements. The graph was simplified
// on the strength of each size's range, and of which sizes are the same.
void MethodWriter::CheckSizes(Value input) {
  int32_t count = LiteralOf(1);
  std::vector<std::string> sizes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Expr dim = input.dim(axis);
    const auto [min, max] = dim.range();
    sizes.push_back(shape::ToString(dim) +
                    (dim.is_constant() ? "" : Text(" from ", min, " to ", max)));
    int32_t given = IntegerOf(dim);
    int32_t wanted = given;
    if (std::ranges::count(input->binding_dims, axis) > 0) {
      wanted = Clamped(given, dim.range());
    } else {
      given = Compute(prim::kSymSize, {TensorOf(input), LiteralOf(axis)});
    }
    const int32_t excess = Compute(prim::kSub, {given, wanted});
    count = Compute(prim::kAdd, {count, Compute(prim::kMul, {excess, excess})});
  }
  Demand(count, Text("input ", Quoted(input->name), " must have the shape [", Join(sizes),
                     "], in which sizes of one name may have to be equal"));
}

int32_t MethodWriter::ViewOf(Value tensor, const Dims& dims) {
  if (tensor.dims() == dims) return TensorOf(tensor);
  const int32_t view = NewTensor(tensor.dtype(), dims);
  Call(prim::kView.name, {TensorOf(tensor), ArgumentOf(dims), view});
  return view;
}

// The first element of a tensor, as an Int or a Bool.
int32_t MethodWriter::ScalarOf(int32_t tensor, DType dtype) {
  const bool is_bool = dtype == DType::kBool;
  const DType own = std::get<schema::Tensor>(method_.values[tensor]).dtype;
  if (is_bool ? own != DType::kBool : !IsInteger(own)) {
    const int32_t converted = NewTensorLike(tensor);
    std::get<schema::Tensor>(method_.values[converted]).dtype = dtype;
    tensor = CallInto(converted, aten::kToCopy,
                      {tensor, method_.Add(false), method_.Add(std::monostate())});
  }
  const int32_t scalar = is_bool ? method_.Add(false) : method_.Add(int64_t{0});
  Call(prim::kLocalScalarDense.name, {tensor, scalar});
  return scalar;
}

// The graph was simplified on the strength of each symbol's range.
void MethodWriter::ReadSymbols(const Node& node) {
  const Value tensor = node.input(0);
  const auto count = static_cast<int64_t>(node.symbols.size());
  const int32_t flat = ViewOf(tensor, {count});
  for (int64_t i = 0; i < count; ++i) {
    int32_t element = flat;
    if (count > 1) {
      const std::vector<int32_t> arguments = {flat, LiteralOf(0), LiteralOf(i)};
      element = CallInto(NewTensor(tensor.dtype(), {}), aten::kSelectCopy, arguments);
    }
    const int32_t given = ScalarOf(element, DType::kInt64);
    symbol_sources_[shape::SoleAtom(node.symbols[i])] = {given};
    const shape::Range range = node.symbols[i].range();
    if (range == shape::Range()) continue;
    // Clamped first to just outside the range, so that the square cannot overflow.
    const int32_t near = Clamped(given, range + shape::Range{-1, 1});
    const int32_t excess = Compute(prim::kSub, {near, Clamped(near, range)});
    Demand(
        Compute(prim::kAdd, {LiteralOf(1), Compute(prim::kMul, {excess, excess})}),
        Text("node ", Quoted(node.origin), " takes a value from ", range.min, " to ", range.max));
  }
}

}  // namespace pteron::converter
