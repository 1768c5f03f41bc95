// Matrix products.
#include "converter/graph/einsum.h"
#include "converter/import/pt2/call.h"

namespace pteron::converter::pt2 {
namespace {

Value Dense(Value x, Value weights, Value bias) {
  const bool fits = x.dtype() == DType::kFloat32 && weights.rank() == 2 &&
                    (!bias || bias.dims() == Dims{weights.dim(0)});
  if (fits) return Linear(x, weights, bias);
  const Value product = Matmul(x, weights.rank() == 1 ? weights : Transpose(weights));
  return bias ? product + bias : product;
}

Value Second(const Call& c) { return Cast(c.ValueOf(c.At(1)), c.dtype()); }

// Matmul is decomposed to bmm between views that merge the batches. With those apart again, the
// views cancel, and the passes see attention.
Value BatchProduct(Value a, Value b) {
  for (const Value& each : {a, b}) {
    const Node* const view = each->producer;
    if (view == nullptr || !view->Is(aten::kViewCopy) || a.rank() != 3 || b.rank() != 3 ||
        view->input(0).rank() != 4)
      continue;
    const Dims batch = Part(view->input(0).dims(), 0, 2);
    if (shape::ProductOf(batch) != a.dim(0) || a.dim(0) != b.dim(0) ||
        Part(view->input(0).dims(), 2, 4) != Part(each.dims(), 1, 3))
      continue;
    const auto apart = [&](Value x) { return View(x, Joined({batch, Part(x.dims(), 1, 3)})); };
    return View(Matmul(apart(a), apart(b)), {a.dim(0), a.dim(1), b.dim(2)});
  }
  return Matmul(a, b);
}

// A beta of 0 leaves out even a NaN.
Value WithAddend(const Call& c, Value product) {
  const Value addend = c.x();
  product = product * c.Term("alpha", 1);
  return c.Real("beta", 1) == 0 ? product : product + addend * c.Term("beta", 1);
}

Value Product(const Call& c) { return Matmul(Second(c), Cast(c.ValueOf(c.At(2)), c.dtype())); }

Value Outer(Value a, Value b) { return Unsqueeze(a, {1}) * b; }

Value Contracted(Value a, Value b, const Ints& of_a, const Ints& of_b) {
  PTERON_EXPECT(of_a.size() == of_b.size(), "its lists of dims differ in length");
  std::string left;
  std::string right;
  for (int axis = 0; axis < a.rank(); ++axis) left += static_cast<char>('A' + axis);
  for (int axis = 0; axis < b.rank(); ++axis) right += static_cast<char>('a' + axis);
  for (size_t i = 0; i < of_a.size(); ++i) right[b.Axis(of_b[i])] = left[a.Axis(of_a[i])];
  return Einsum(Text(left, ",", right), {a, b});
}

Results Inner(const Call& c) {
  const Ints last = c.self().rank() == 0 || Second(c).rank() == 0 ? Ints() : Ints{-1};
  return Contracted(c.x(), Second(c), last, last);
}

Results SumOfProducts(const Call& c) {
  Values operands = c.List("tensors");
  for (Value& operand : operands) operand = Cast(operand, c.dtype());
  return Einsum(std::string(c.String("equation")), operands);
}

Results Bilinear(const Call& c) {
  const Value y =
      Einsum("...i,oij,...j->...o", {c.Term("input1"), c.Term("weight"), c.Term("input2")});
  return c.Has("bias") ? y + c.Term("bias") : y;
}

Results Cross(const Call& c) {
  const Value a = c.x();
  const Value b = c.Term("other");
  const int64_t first_of_three = std::ranges::find(a.dims(), Expr(3)) - a.dims().begin();
  const int64_t axis = c.Setting("dim", c.name() == "cross" ? first_of_three : -1);
  const auto turned = [&](Value x, int64_t by) {
    return Concat({Slice(x, axis, by, 3), Slice(x, axis, 0, by)}, axis);
  };
  return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1);
}

Results Kronecker(const Call& c) {
  const int rank = std::max(c.self().rank(), Second(c).rank());
  const Value a = WithRank(c.x(), rank);
  const Value b = WithRank(Second(c), rank);
  Dims left;
  Dims right;
  Dims dims;
  for (int axis = 0; axis < rank; ++axis) {
    left.insert(left.end(), {a.dim(axis), 1});
    right.insert(right.end(), {1, b.dim(axis)});
    dims.push_back(a.dim(axis) * b.dim(axis));
  }
  return View(View(a, left) * View(b, right), dims);
}

Results Trace(const Call& c) {
  const Expr size = Min(c.self().dim(0), c.self().dim(1));
  return Einsum("ii->", {Slice(Slice(c.x(), 0, 0, size), 1, 0, size)});
}

// For a mixture of experts: rows [S, K] that are sorted by expert, matrices [E, K, N], and where
// each expert's rows end. Rows after the last give zeros.
Results GroupedProduct(const Call& c) {
  const Value x = c.x();
  const Value matrices = Second(c);
  if (!c.Has("offs")) return Matmul(x, matrices);
  if (x.rank() != 2 || matrices.rank() != 3) Refuse("only its rows may be in groups");
  Values parts;
  Expr start = 0;
  for (const Expr& end : ReadElements(c["offs"], kSizeRange)) {
    parts.push_back(Matmul(Slice(x, 0, start, end), Pick(matrices, 0, std::ssize(parts))));
    start = end;
  }
  parts.push_back(Expand(ScalarLike(x, 0), {Max(x.dim(0) - start, 0), matrices.dim(2)}));
  return View(Concat(parts, 0), {x.dim(0), matrices.dim(2)});
}

constexpr Operator kProductOperators[] = {
    {"linear", PTERON_TORCH(Dense(c.x(), c.Term("weight"), c.OptionalTerm("bias")))},
    {"bmm", PTERON_TORCH(BatchProduct(c.x(), Second(c)))},
    {"matmul linalg_matmul mm mv dot vdot", PTERON_TORCH(Matmul(c.x(), Second(c)))},
    {"addmm baddbmm addmv", PTERON_TORCH(WithAddend(c, Product(c)))},
    {"addbmm", PTERON_TORCH(WithAddend(c, Reduce(Reduction::kSum, Product(c), {0}, false)))},
    {"addr", PTERON_TORCH(WithAddend(c, Outer(c.Term("vec1"), c.Term("vec2"))))},
    {"outer ger", PTERON_TORCH(Outer(c.x(), Second(c)))},
    {"inner", Inner},
    {"linalg_vecdot",
     PTERON_TORCH(Reduce(Reduction::kSum, c.x() * Second(c), {c.Setting("dim", -1)}, false))},
    {"tensordot", PTERON_TORCH(Contracted(c.x(), Second(c), Fixed(c.IntList("dims_self")),
                                          Fixed(c.IntList("dims_other"))))},
    {"einsum", SumOfProducts, Use::kComputes, "path"},
    {"bilinear", Bilinear},
    {"cross linalg_cross", Cross},
    {"kron", Kronecker},
    {"trace", Trace},
    {"_grouped_mm transformers.grouped_mm_fallback", GroupedProduct},
};

}  // namespace

OperatorList ProductOperators() { return kProductOperators; }

}  // namespace pteron::converter::pt2
