// A chain ends in one float32 result. Walking back from there, it takes in each elementwise node of
// the same shape that nothing outside it uses, until it is full. It reads a slice where that lies.
#include <unordered_map>
#include <unordered_set>

#include "converter/graph/emit.h"
#include "converter/passes/passes.h"
#include "converter/passes/rewrite.h"
#include "kernels/simd/elements.h"
#include "ops/chain.h"

namespace pteron::converter {
namespace {

using Op = kernels::simd::ElementOp;

// The kernel of each operator computes just that, for float32 and bool operands.
struct Row {
  const ops::Definition* op;
  Op step;
  DType result = DType::kFloat32;
};
constexpr Row kRows[] = {
    {&aten::kAdd, Op::kAdd},
    {&aten::kSub, Op::kSub},
    {&aten::kMul, Op::kMul},
    {&aten::kDiv, Op::kDiv},
    {&aten::kMaximum, Op::kMaximum},
    {&aten::kMinimum, Op::kMinimum},
    {&aten::kWhere, Op::kChoose},
    {&aten::kToCopy, Op::kCopy},
    {&aten::kNeg, Op::kNeg},
    {&aten::kAbs, Op::kAbs},
    {&aten::kReciprocal, Op::kReciprocal},
    {&aten::kSqrt, Op::kSqrt},
    {&aten::kRsqrt, Op::kRsqrt},
    {&aten::kRound, Op::kRound},
    {&aten::kFloor, Op::kFloor},
    {&aten::kCeil, Op::kCeil},
    {&aten::kTrunc, Op::kTrunc},
    {&aten::kExp, Op::kExp},
    {&aten::kExpm1, Op::kExpm1},
    {&aten::kErf, Op::kErf},
    {&aten::kLog, Op::kLog},
    {&aten::kLog1p, Op::kLog1p},
    {&aten::kLog2, Op::kLog2},
    {&aten::kLog10, Op::kLog10},
    {&aten::kSin, Op::kSin},
    {&aten::kCos, Op::kCos},
    {&aten::kAtan, Op::kAtan},
    {&aten::kAsin, Op::kAsin},
    {&aten::kAcos, Op::kAcos},
    {&aten::kPow, Op::kPow},
    {&aten::kEq, Op::kEqual, DType::kBool},
    {&aten::kNe, Op::kUnequal, DType::kBool},
    {&aten::kLt, Op::kLess, DType::kBool},
    {&aten::kLe, Op::kAtMost, DType::kBool},
    {&aten::kGt, Op::kGreater, DType::kBool},
    {&aten::kGe, Op::kAtLeast, DType::kBool},
    {&aten::kLogicalAnd, Op::kAnd, DType::kBool},
    {&aten::kLogicalOr, Op::kOr, DType::kBool},
    {&aten::kLogicalNot, Op::kNot, DType::kBool},
};

// A node as a step, whose operands are its first arguments.
struct Step {
  int64_t code;
  size_t operands;
};

std::optional<Step> KindOf(const Node& node) {
  const DType result = node.outputs[0].dtype();
  if (result == DType::kFloat32 && node.Is(native::kActivate))
    return Step{native::kChainActivation, 1};
  if (result == DType::kFloat32 && node.Is(aten::kPow) && KnownScalar(node.input(1)) == 2 &&
      node.input(0).rank() >= node.input(1).rank())
    return Step{static_cast<int64_t>(Op::kMul), 1};
  if ((node.Is(aten::kAdd) || node.Is(aten::kSub)) && !IsPlainArithmetic(node)) return std::nullopt;
  for (const Row& row : kRows) {
    if (result == row.result && node.Is(*row.op))
      return Step{static_cast<int64_t>(row.step), static_cast<size_t>(OperandCount(row.step))};
  }
  return std::nullopt;
}

std::optional<Step> StepOf(const Node& node) {
  if (!node.Has(ops::Trait::kElementwise)) return std::nullopt;
  const std::optional<Step> step = KindOf(node);
  for (size_t i = 0; step && i < step->operands; ++i) {
    if (node.input(i).dtype() != DType::kFloat32 && node.input(i).dtype() != DType::kBool)
      return std::nullopt;
  }
  return step;
}

// Its nodes, last first.
using Chain = std::vector<const Node*>;

// The slices of the result's shape that only the chain reads.
std::vector<Matched<aten::SliceCopy>> SlicesFor(const Chain& chain) {
  Values reads;
  for (const Node* node : chain) {
    for (size_t i = 0; i < StepOf(*node).value().operands; ++i) reads.push_back(node->input(i));
  }
  std::vector<Matched<aten::SliceCopy>> slices;
  for (auto read = reads.begin(); read != reads.end(); ++read) {
    const auto slice = MadeBy(*read, aten::kSliceCopy);
    if (slice && std::count(read, reads.end(), *read) == (*read)->uses &&
        read->dims() == chain[0]->outputs[0].dims() && slice->start.value_or(0).range().min >= 0)
      slices.push_back(*slice);
  }
  return slices;
}

class Finder {
 public:
  void Search(const Block& block) {
    for (const Node* node : block.nodes) {
      for (const Block& inner : node->blocks) Search(inner);
      if (const std::optional<Step> step = StepOf(*node)) free_.emplace(node, Place{&block, *step});
    }
    for (auto at = block.nodes.rbegin(); at != block.nodes.rend(); ++at) {
      if (!free_.contains(*at) || (*at)->outputs[0].dtype() != DType::kFloat32) continue;
      if (Chain chain = Grow(**at, block); chain.size() > 1 || !SlicesFor(chain).empty())
        chains.emplace(*at, std::move(chain));
    }
  }

  std::unordered_map<const Node*, Chain> chains;  // by their last nodes

 private:
  struct Place {
    const Block* block;
    Step step;
  };

  Chain Grow(const Node& last, const Block& block) {
    Chain chain;
    Values reads;  // what the chain takes from outside, once for each use
    const auto joins = [&](Value value) {
      const auto found = free_.find(value->producer);
      return found != free_.end() && found->second.block == &block &&
             std::ranges::count(reads, value) == value->uses &&
             value.dims() == last.outputs[0].dims() &&
             reads.size() + found->second.step.operands <= native::kMostChainOperands;
    };
    for (const Node* next = &last; next != nullptr && chain.size() < native::kMostChainSteps;) {
      chain.push_back(next);
      std::erase(reads, next->outputs[0]);
      for (size_t i = 0; i < free_.at(next).step.operands; ++i) reads.push_back(next->input(i));
      free_.erase(next);
      const auto found = std::ranges::find_if(reads, joins);
      next = found != reads.end() ? (*found)->producer : nullptr;
    }
    return chain;
  }

  std::unordered_map<const Node*, Place> free_;
};

// If three nodes of the chain are just x < 0 ? x * slope : x, that slope. They become one step.
Value SlopeOf(const Node& node, const Chain& chain) {
  if (!node.Is(aten::kWhere)) return {};
  const Value x = node.input(2);
  const auto test = MadeOnlyFor(node.input(0), aten::kLt);
  const auto product = MadeOnlyFor(node.input(1), aten::kMul);
  return test && product && test->self == x && KnownScalar(test->other) == 0 &&
                 test->other.rank() <= x.rank() && std::ranges::count(chain, test->node) > 0 &&
                 std::ranges::count(chain, product->node) > 0
             ? OtherOperand(node.input(1), aten::kMul, x)
             : Value();
}

Value Fused(const Chain& chain) {
  Args<native::Chain> fused{{}, {}, {}};
  Values operands;  // as the nodes have them
  for (const auto& slice : SlicesFor(chain)) {
    const int axis = slice.self.Axis(Fixed(slice.dim));
    operands.push_back(slice.node->outputs[0]);
    fused.operands.push_back(slice.self);
    fused.slices.insert(fused.slices.end(),
                        {axis, slice.start.value_or(0), operands.back().dim(axis), slice.step});
  }
  std::unordered_set<const Node*> inner;
  for (const Node* node : chain) {
    if (SlopeOf(*node, chain)) inner.insert({node->input(0)->producer, node->input(1)->producer});
  }
  Values results;
  const auto term_of = [&](Value value) {
    if (const auto made = std::ranges::find(results, value); made != results.end())
      return -1 - (made - results.begin());
    if (std::ranges::count(operands, value) == 0) {
      operands.push_back(value);
      fused.operands.push_back(value);
    }
    return std::ranges::find(operands, value) - operands.begin();
  };
  for (auto at = chain.rbegin(); at != chain.rend(); ++at) {
    const Node& node = **at;
    if (inner.contains(&node)) continue;
    const Step step = StepOf(node).value();
    if (const Value factor = SlopeOf(node, chain)) {
      const auto slope = term_of(factor);
      fused.steps.insert(fused.steps.end(),
                         {static_cast<int64_t>(Op::kLeak), term_of(node.input(2)), slope, slope});
      results.push_back(node.outputs[0]);
      continue;
    }
    fused.steps.emplace_back(step.code);
    // A term that is not read repeats the last that is, which also makes a square.
    for (size_t i = 0; i + 1 < native::kChainStepSize; ++i)
      fused.steps.emplace_back(term_of(node.input(std::min(i, step.operands - 1))));
    if (step.code == native::kChainActivation) {
      const std::vector<double>& activation = node.arguments[1].reals;
      fused.activations.insert(fused.activations.end(), activation.begin(), activation.end());
    }
    results.push_back(node.outputs[0]);
  }
  return Emit(native::kChain, fused, results.back()->type);
}

}  // namespace

void FuseChains(Graph& graph) {
  if (!graph.is_swept) RemoveDeadNodes(graph);
  Finder finder;
  finder.Search(graph.main);
  if (finder.chains.empty()) return;
  Rewrite(graph, [&](const Node& node) {
    const auto found = finder.chains.find(&node);
    return found != finder.chains.end() ? Fused(found->second) : Value();
  });
}

}  // namespace pteron::converter
