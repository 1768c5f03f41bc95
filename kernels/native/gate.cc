#include "kernels/native/gate.h"
#include "kernels/simd/elements.h"

#include <algorithm>

namespace pteron::kernels {
namespace {

// Wider pieces of many rows would push the input out of the second-level cache.
int64_t PieceColumns(int64_t rows) { return rows <= 16 ? 256 : 64; }

int64_t PieceFloats(int64_t rows) { return std::min(rows, kMostRowsPerTask) * PieceColumns(rows); }

}  // namespace

absl::StatusOr<Shape> CheckGate(const Args<native::Gate>& gate, Shape input) {
  PTERON_RETURN_IF_ERROR(Activation::FromList(gate.activation).status());
  PTERON_REQUIRE(input.rank() > 0, "the input is a scalar");
  PTERON_REQUIRE(gate.gate_weights.rank() == 2 && gate.gate_weights.shape == gate.up_weights.shape,
                 "weights of shape ", gate.gate_weights.shape, " cannot gate those of shape ",
                 gate.up_weights.shape);
  input.back() = gate.gate_weights.shape[0];
  PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(gate.gate_bias, nullptr, input));
  PTERON_RETURN_IF_ERROR(CheckBiasAndResidual(gate.up_bias, nullptr, input));
  return input;
}

int64_t GateScratchBytes(int64_t rows) { return 2 * PieceFloats(rows) * int64_t{sizeof(float)}; }

absl::Status ComputeGate(const Call& call, const Args<native::Gate>& gate, int64_t rows,
                         int64_t cost, GateProduct multiply, GateResult store) {
  PTERON_ASSIGN_OR_RETURN(const Activation activation, Activation::FromList(gate.activation));
  const Shape& matrix = gate.gate_weights.shape;
  const auto compute = [&](const GemmTask& piece, int slot) {
    auto* const gates = call.thread_scratch<float>(slot);
    float* const ups = gates + PieceFloats(rows);
    for (const bool is_up : {false, true}) {
      simd::GemmBlock block =
          DenseGemm(nullptr, nullptr, is_up ? ups : gates, piece.rows, piece.columns, matrix[1]);
      if (const Tensor* bias = is_up ? gate.up_bias : gate.gate_bias)
        block.bias = bias->as<float>() + piece.column;
      multiply(piece, block, is_up, call.thread_scratch<std::byte>(slot) + GateScratchBytes(rows));
    }
    simd::Activate(activation, gates, gates, piece.rows * piece.columns);
    simd::Binary(simd::ElementOp::kMul, gates, ups, gates, piece.rows * piece.columns);
    for (int64_t row = 0; row < piece.rows; ++row) {
      store(piece.row + row, piece.column,
            {gates + row * piece.columns, static_cast<size_t>(piece.columns)});
    }
  };
  ForEachGemmTask(call, {1, rows, matrix[0], 2 * cost}, [&](const GemmTask& task, int slot) {
    const int64_t end = task.column + task.columns;
    for (GemmTask piece = task; piece.column < end; piece.column += piece.columns) {
      piece.columns = std::min(PieceColumns(rows), end - piece.column);
      compute(piece, slot);
    }
  });
  return absl::OkStatus();
}

absl::Status ComputeGate(const Call& call, const Args<native::Gate>& gate, int64_t rows,
                         int64_t cost, GateProduct multiply) {
  const int64_t columns = gate.gate_weights.shape[0];
  return ComputeGate(call, gate, rows, cost, multiply,
                     [&](int64_t row, int64_t column, std::span<const float> values) {
                       std::ranges::copy(values,
                                         call.output().as<float>() + row * columns + column);
                     });
}

}  // namespace pteron::kernels
