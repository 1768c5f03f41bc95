// Conditionals and loops as jumps. Stock's only jump is taken if its condition is false.
//
//         jump to ELSE unless condition              carried = initial; i = 0
//         results = then block                 TOP:  jump to END unless i < trips and condition
//         jump to END                                body; stacked[i] = rows; carried = next; ++i
//   ELSE: results = else block                       jump to TOP
//   END:                                       END:  results = stacked[:i]
//
// Both branches write into the same tensors. Stock's own exporter moves handles in place of that,
// but a handle on a mutable buffer or a carried tensor would change with it.
#include <algorithm>

#include "converter/backends/stock/method_writer.h"
#include "ops/create.h"
#include "ops/rearrange.h"

namespace pteron::converter {
namespace {

bool IsMadeIn(const Block& block, Value value) {
  return std::ranges::find(block.nodes, value->producer) != block.nodes.end();
}

}  // namespace

void MethodWriter::Control(const Node& node, WriteBlock write) {
  if (node.kind == Plan::StepKind::kRead) return ReadSymbols(node);
  node.kind == Plan::StepKind::kIf ? Choose(node, write) : Repeat(node, write);
}

// The run fails unless the tensor has one element.
int32_t MethodWriter::SoleElementOf(Value tensor) {
  return tensor.element_count() == 1 ? TensorOf(tensor) : ViewOf(tensor, {1});
}

int32_t MethodWriter::ConditionOf(Value tensor) {
  return ScalarOf(SoleElementOf(tensor), DType::kBool);
}

size_t MethodWriter::JumpUnless(int32_t condition, size_t target) {
  instructions().push_back(
      {schema::Instruction::Kind::kJumpIfFalse, static_cast<int32_t>(target), {condition}});
  return instructions().size() - 1;
}

void MethodWriter::LandHere(size_t jump) {
  instructions()[jump].target = static_cast<int32_t>(instructions().size());
}

// A run may skip the block, so the integers that it computes are forgotten after it.
void MethodWriter::InScope(const Block& block, absl::FunctionRef<void()> write) {
  for (const Value& result : block.outputs) {
    if (IsMadeIn(block, result)) output_ids_.insert(result->id);
  }
  const size_t known = computed_.size();
  write();
  for (; computed_.size() > known; computed_.pop_back()) formulas_.erase(computed_.back());
}

void MethodWriter::Choose(const Node& node, WriteBlock write) {
  const auto write_branch = [&](const Block& branch) {
    // What the branch computes needs no copy: it is made where the result is.
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Value given = branch.outputs[i];
      if (IsMadeIn(branch, given) && !tensors_.contains(given->id))
        Place(given, TensorOf(node.outputs[i]));
    }
    InScope(branch, [&] { write(branch); });
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const int32_t given = TensorOf(branch.outputs[i]);
      const int32_t result = TensorOf(node.outputs[i]);
      if (given != result) CallInto(result, aten::kAliasCopy, {given});
    }
  };
  const size_t to_else = JumpUnless(ConditionOf(node.input(0)));
  write_branch(node.blocks[0]);
  const size_t to_end = JumpUnless(method_.Add(false));
  LandHere(to_else);
  write_branch(node.blocks[1]);
  LandHere(to_end);
}

// Copies as if all at once, since a source may be another's target.
void MethodWriter::Carry(std::span<const Value> from, std::span<const Value> to) {
  HashSet<int32_t> targets;
  for (const Value& target : to) targets.insert(TensorOf(target));
  std::vector<int32_t> sources;
  for (size_t i = 0; i < to.size(); ++i) {
    const int32_t source = sources.emplace_back(TensorOf(from[i]));
    if (source != TensorOf(to[i]) && targets.contains(source))
      sources.back() = CallInto(NewTensorLike(source), aten::kAliasCopy, {source});
  }
  for (size_t i = 0; i < to.size(); ++i) {
    if (sources[i] != TensorOf(to[i])) CallInto(TensorOf(to[i]), aten::kAliasCopy, {sources[i]});
  }
}

void MethodWriter::Repeat(const Node& node, WriteBlock write) {
  const Block& body = node.blocks[0];
  const Values& initial = node.arguments[2].tensors;
  const std::span<const Value> carried = std::span(node.outputs).first(initial.size());
  const std::span<const Value> stacked = std::span(node.outputs).subspan(initial.size());
  const std::span<const Value> rows = std::span(body.outputs).last(stacked.size());
  for (size_t i = 0; i < carried.size(); ++i) Place(body.inputs[i + 2], TensorOf(carried[i]));
  Carry(initial, carried);

  // With the rows' sizes from the start, and so even if the body never runs.
  std::vector<int32_t> stacks;
  for (const Value& result : stacked) {
    Dims dims = result.dims();
    if (std::ranges::any_of(result->binding_dims, [](int axis) { return axis > 0; }))
      Refuse("node ", Quoted(node.origin), ": the shape of a stacked result depends on the body");
    dims[0] = std::max<int64_t>(dims[0].range().max, 1);
    const int32_t stack = stacks.emplace_back(NewTensor(result.dtype(), dims));
    std::get<schema::Tensor>(method_.values[stack]).dynamism = schema::Dynamism::kBounded;
    CallInto(stack, aten::kFull, {ArgumentOf(dims), LiteralOf(0)});
  }

  const Value trips = node.input(0);
  const int32_t limit = trips ? ScalarOf(SoleElementOf(trips), DType::kInt64) : -1;
  const int32_t goes_on = node.input(1) ? ConditionOf(node.input(1)) : -1;
  const int32_t iteration = Compute(prim::kAdd, {LiteralOf(0), LiteralOf(0)});
  const size_t top = instructions().size();
  std::vector<size_t> exits;
  if (goes_on >= 0) exits.push_back(JumpUnless(goes_on));
  if (limit >= 0) {
    const int32_t is_below = method_.Add(false);
    Call(prim::kLt.name, {iteration, limit, is_below});
    exits.push_back(JumpUnless(is_below));
  }
  InScope(body, [&] {
    const std::vector<int32_t> counter = {ArgumentOf(Dims()), iteration};
    CallInto(TensorOf(body.inputs[0]), aten::kFull, counter);
    const std::vector<int32_t> condition = {ArgumentOf(Dims()), method_.Add(true)};
    CallInto(TensorOf(body.inputs[1]), aten::kFull, condition);
    write(body);
    for (size_t i = 0; i < stacks.size(); ++i)
      Call(prim::kCopyIndex.name, {stacks[i], TensorOf(rows[i]), iteration});
    if (goes_on >= 0) {
      instructions().push_back(
          {schema::Instruction::Kind::kMove, 0, {ConditionOf(body.outputs[0]), goes_on}});
    }
    Carry(std::span(body.outputs).subspan(1, carried.size()), carried);
  });
  Call(prim::kAdd.name, {iteration, LiteralOf(1), iteration});
  JumpUnless(method_.Add(false), top);
  for (const size_t exit : exits) LandHere(exit);
  for (size_t i = 0; i < stacks.size(); ++i) {
    CallInto(TensorOf(stacked[i]), aten::kSliceCopy,
             {stacks[i], LiteralOf(0), LiteralOf(0), iteration, LiteralOf(1)});
  }
}

}  // namespace pteron::converter
