// Exporters write a Fourier transform as a convolution or a product, whose rows are a window times
// the cosines and the sines of each bin. If every weight is that to within its rounding, a fast
// transform takes the layer's place. The cosines and the sines may be two layers.
#include <cmath>
#include <map>
#include <unordered_map>

#include "converter/graph/constant_parts.h"
#include "converter/graph/fourier.h"
#include "converter/graph/math_ops.h"
#include "converter/graph/shape_ops.h"
#include "converter/passes/convolution_match.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"

namespace pteron::converter {
namespace {

// Of a weight beside its window: three roundings, of that, of the wave and of their product.
constexpr double kBasisTolerance = 0x1p-22;

// A layer that applies each row of its weights to the frames along one axis of its input.
struct FilterBank {
  Value input;
  Value weights;
  Value bias;
  int axis;
  Expr step;
  Expr pad_before = 0;
  Expr pad_after = 0;
};

std::optional<FilterBank> BankOf(const Node& node) {
  const auto product = MatchPart<native::Product>(node);
  if (!product || product->residual || product->activation.kind != Activation::Kind::kNone)
    return std::nullopt;
  const Value input = product->input;
  FilterBank bank{input, product->weights, product->bias, input.rank() - 1, input.dim(-1)};
  if (node.Is(native::kLinear)) return bank;
  const auto dense = Match(node, native::kConvolution);
  if (!dense || dense->transposed || !AllAre(dense->dilations, 1)) return std::nullopt;
  const int axes = input.rank() - 2;
  for (int i = 0; i < axes; ++i) {
    if (dense->kernel[i] != 1 && bank.axis > axes) {
      bank = {input,          bank.weights,         bank.bias, 1 + i, dense->strides[i],
              dense->pads[i], dense->pads[axes + i]};
    } else if (dense->kernel[i] != 1 || dense->strides[i] != 1 || dense->pads[i] != 0 ||
               dense->pads[axes + i] != 0) {
      return std::nullopt;
    }
  }
  const bool is_signal = bank.axis <= axes &&
                         AllAre(Part(input.dims(), bank.axis + 1, input.rank()), 1) &&
                         bank.weights.dim(0) == 1;
  return is_signal ? std::optional(bank) : std::nullopt;
}

struct Basis {
  enum class Rows : uint8_t { kReal, kImaginary, kBoth, kInterleaved };

  Rows rows;
  bool is_conjugate;
  std::vector<float> window;
};

bool IsBasis(const std::vector<float>& weights, const Basis& basis) {
  const auto length = std::ssize(basis.window);
  const int64_t bins = length / 2 + 1;
  const std::vector<std::complex<double>> roots = RootsOfUnity(length);
  const bool in_turns = basis.rows == Basis::Rows::kInterleaved;
  for (int64_t row = 0; row < std::ssize(weights) / length; ++row) {
    const int64_t bin = in_turns ? row / 2 : row % bins;
    const bool is_sine =
        in_turns ? row % 2 == 1 : row >= bins || basis.rows == Basis::Rows::kImaginary;
    for (int64_t i = 0; i < length; ++i) {
      const std::complex<double> root = roots[bin * i % length];
      const double wave =
          !is_sine ? root.real() : (basis.is_conjugate ? root.imag() : -root.imag());
      const double error = weights[row * length + i] - wave * basis.window[i];
      if (!(std::fabs(error) <= kBasisTolerance * std::fabs(basis.window[i]))) return false;
    }
  }
  return true;
}

// The layers that are transforms.
class Bases {
 public:
  // A layer of sines has no row that shows its window, so those come in a second round.
  explicit Bases(const Block& block) {
    for (const bool of_sines : {false, true})
      ForEachNode(block, [&](const Node& node) { Examine(node, of_sines); });
  }

  const Basis* Find(const Node& node) const {
    const auto found = bases_.find(&node);
    return found == bases_.end() ? nullptr : &found->second;
  }

 private:
  void Examine(const Node& node, bool of_sines) {
    using enum Basis::Rows;
    const std::optional<FilterBank> bank = node.kernel != nullptr ? BankOf(node) : std::nullopt;
    if (!bank || Find(node) != nullptr || !bank->weights.is_constant() ||
        bank->weights.dtype() != DType::kFloat32 || !SuitsSpectrum(bank->weights.dim(-1)))
      return;
    const int64_t length = Fixed(bank->weights.dim(-1));
    const bool has_both = bank->weights.dim(-2) == length + 2;
    if (has_both ? of_sines : bank->weights.dim(-2) != length / 2 + 1) return;
    if (of_sines && !windows_.contains(length)) return;
    std::vector<float> weights;
    ForEachPiece(*bank->weights->constant, [&](std::span<const float> piece) {
      weights.insert(weights.end(), piece.begin(), piece.end());
    });
    const std::vector<float> window =
        of_sines ? windows_[length] : std::vector(weights.begin(), weights.begin() + length);
    for (const Basis::Rows rows :
         has_both ? std::vector{kBoth, kInterleaved} : std::vector{of_sines ? kImaginary : kReal}) {
      for (const bool is_conjugate : {false, true}) {
        if (!IsBasis(weights, {rows, is_conjugate, window})) continue;
        bases_[&node] = {rows, is_conjugate, window};
        windows_[length] = window;
        return;
      }
    }
  }

  std::unordered_map<const Node*, Basis> bases_;
  std::map<int64_t, std::vector<float>> windows_;  // by their lengths
};

// The window and the roots. Layers that share them can then be merged as equal nodes.
using Tables = std::map<std::vector<float>, std::pair<Value, Value>>;

Value ByFastTransform(const FilterBank& bank, const Basis& basis, const Dims& result,
                      Tables& tables) {
  using enum Basis::Rows;
  Graph& graph = bank.input.graph();
  const auto length = std::ssize(basis.window);
  const int64_t bins = length / 2 + 1;
  Value x = View(bank.input, Part(bank.input.dims(), 0, bank.axis + 1));
  const Dims outer(bank.axis, 0);
  x = Pad(x, Joined({outer, {bank.pad_before}}), Joined({outer, {bank.pad_after}}),
          ScalarLike(x, 0));
  auto& [window, roots] = tables[basis.window];
  if (!window) {
    window = FloatTensor(graph, {length}, basis.window);
    roots = SpectrumRoots(graph, length);
  }
  x = SpectrumOf({x, window, roots, bank.step, basis.rows == kInterleaved});
  if (basis.rows == kReal) x = Slice(x, -1, 0, bins);
  if (basis.rows == kImaginary) x = Slice(x, -1, bins, 2 * bins);
  if (basis.is_conjugate) {
    std::vector<float> signs(Fixed(x.dim(-1)), -1);
    for (int64_t i = 0; basis.rows != kImaginary && i < bins; ++i)
      signs[basis.rows == kInterleaved ? 2 * i : i] = 1;
    x = x * FloatTensor(graph, {std::ssize(signs)}, signs);
  }
  return View(bank.bias ? x + bank.bias : x, result);
}

}  // namespace

void FindSpectra(Graph& graph) {
  if (!graph.MayCall({native::kLinear, native::kConvolution}) || graph.swappable_weights) return;
  const Bases bases(graph.main);
  Tables tables;
  Rewrite(graph, [&](const Node& node) {
    const Basis* const basis = bases.Find(node);
    return basis == nullptr
               ? Value()
               : ByFastTransform(*BankOf(node), *basis, node.outputs[0].dims(), tables);
  });
}

}  // namespace pteron::converter
