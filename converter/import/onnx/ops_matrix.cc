// Matrix products, Einsum and determinants.
#include <string>

#include "converter/graph/einsum.h"
#include "converter/import/onnx/context.h"

namespace pteron::converter::onnx {
namespace {

Results Gemm(const Context& c) {
  const Value a = c.Flag("transA") && c[0].rank() > 1 ? Transpose(c[0]) : c[0];
  const Value b = c.Flag("transB") ? Transpose(c[1]) : c[1];
  const auto scaled = [](Value x, double factor) {
    return factor == 1 || IsFloating(x.dtype())
               ? x * factor
               : Cast(Cast(x, DType::kFloat64) * factor, x.dtype());
  };
  const Value product = scaled(Matmul(a, b), c.Float("alpha", 1));
  const double beta = c.Float("beta", 1);
  return c.Setting(2) && beta != 0 ? product + scaled(c[2], beta) : product;
}

constexpr Operator kMatrixOperators[] = {
    {"MatMul", "", PTERON_LOWER(Matmul(c[0], c[1]))},
    {"Det", "",
     PTERON_LOWER(
         Emit(aten::kLinalgDet, {c[0]}, {c[0].dtype(), Part(c[0].dims(), 0, c[0].rank() - 2)}))},
    {"Gemm", "alpha beta transA transB", Gemm},
    {"Einsum", "equation", PTERON_LOWER(Einsum(std::string(c.String("equation")), c.inputs()))},
};

}  // namespace

OperatorList MatrixOperators() { return kMatrixOperators; }

}  // namespace pteron::converter::onnx
