// The dataflow of a stock method. Its instructions name places, so a read is of the last write.
#include "tools/inspect/dataflow.h"

#include <algorithm>
#include <map>
#include <set>

#include "ops/primitives.h"
#include "tools/inspect/listing.h"

namespace pteron::tools {
namespace {

using Kind = Dataflow::Kind;
using Node = Dataflow::Node;
using schema::Instruction;
constexpr int32_t kNone = Dataflow::kNone;

class StockFlow {
 public:
  StockFlow(const InspectedMethod& inspected, const schema::Notes& notes)
      : inspected_(inspected),
        method_(*inspected.method),
        notes_(notes),
        variables_(VariablesOf(method_)),
        values_(method_.values.size(), kNone) {}

  Dataflow Run() {
    const Signature signature = inspected_.signature();
    for (size_t i = 0; i < method_.inputs.size(); ++i)
      Define(method_.inputs[i], flow_.Add({Kind::kInput, "input", signature.inputs[i].name}));
    for (const stock::MutableBuffer& buffer : inspected_.buffers) AddState(buffer);
    const std::vector<int32_t> first_values = states_;
    for (const schema::Chain& chain : method_.chains) AddChain(chain);
    for (size_t i = 0; i < method_.outputs.size(); ++i) {
      Node node{Kind::kOutput, "output", signature.outputs[i].name};
      AddArgument("", method_.outputs[i], node);
      flow_.Add(std::move(node));
    }
    for (size_t i = 0; i < states_.size(); ++i) {
      if (states_[i] == first_values[i]) continue;
      flow_.Add({Kind::kState, "new state", inspected_.buffers[i].name, kNone, {{"", states_[i]}}});
    }
    return std::move(flow_);
  }

 private:
  using Address = std::pair<uint32_t, uint64_t>;

  const schema::Tensor* TensorAt(int32_t index) const {
    return std::get_if<schema::Tensor>(&method_.values[index]);
  }

  Dataflow::Value ValueOf(int32_t index, int32_t maker) const {
    const schema::Tensor* tensor = TensorAt(index);
    return {
        Text("%", index),
        tensor != nullptr ? BoundedTypeText(*tensor) : std::string(KindOf(method_.values[index])),
        maker};
  }

  void AddState(const stock::MutableBuffer& buffer) {
    Node node{Kind::kState, "state", buffer.name};
    node.attributes.emplace_back("starts as",
                                 buffer.initial != nullptr ? "a stored value" : "zeros");
    for (const stock::MutableBuffer::Member& member : buffer.members)
      state_of_[member.value] = states_.size();
    states_.push_back(flow_.Add(ValueOf(buffer.members[0].value, flow_.Add(std::move(node)))));
  }

  void Assign(int32_t index, int32_t value) {
    values_[index] = value;
    written_.push_back(index);
    if (const auto state = state_of_.find(index); state != state_of_.end())
      states_[state->second] = value;
    if (const schema::Tensor* tensor = TensorAt(index); tensor != nullptr && tensor->placement)
      last_at_[{tensor->placement->arena, tensor->placement->offset}] = value;
  }

  void Define(int32_t index, int32_t maker) {
    if (index >= 0) Assign(index, flow_.Add(ValueOf(index, maker)));
  }

  bool IsStored(int32_t index) const {
    const schema::Tensor* tensor = TensorAt(index);
    return tensor != nullptr && (tensor->external || tensor->data_index > 0);
  }

  int32_t Use(int32_t index, int32_t parent) {
    if (const auto state = state_of_.find(index); state != state_of_.end())
      return states_[state->second];
    if (values_[index] != kNone) return values_[index];
    const schema::Tensor* tensor = TensorAt(index);
    Dataflow::Value value = ValueOf(index, kNone);
    if (tensor == nullptr) {
      Node node{Kind::kInput, "variable", "", parent};
      node.attributes.emplace_back("starts as", LiteralOf(method_, index, variables_));
      value.maker = flow_.Add(std::move(node));
    } else if (IsStored(index)) {
      value.size = tensor->byte_size();
      value.name = NameOf(*tensor, notes_);
    } else if (tensor->placement) {
      // A static view has no instruction, only the address of its source.
      const auto source = last_at_.find({tensor->placement->arena, tensor->placement->offset});
      if (source != last_at_.end())
        value.maker = flow_.Add({Kind::kOperator, "view", "", parent, {{"", source->second}}});
    }
    return values_[index] = flow_.Add(std::move(value));
  }

  void AddArgument(std::string_view parameter, int32_t index, Node& node) {
    if (index < 0 || std::holds_alternative<std::monostate>(method_.values[index])) return;
    if (const auto* tensors = std::get_if<schema::TensorList>(&method_.values[index])) {
      for (const int32_t item : tensors->items) AddArgument(parameter, item, node);
    } else if (TensorAt(index) != nullptr || variables_.contains(index)) {
      node.inputs.emplace_back(parameter, Use(index, node.parent));
    } else {
      node.attributes.emplace_back(parameter, LiteralOf(method_, index, variables_));
      const auto* sizes = std::get_if<schema::IntList>(&method_.values[index]);
      for (size_t i = 0; sizes != nullptr && i < sizes->items.size(); ++i) {
        const auto item = static_cast<int32_t>(sizes->items[i]);
        if (variables_.contains(item)) node.inputs.emplace_back(parameter, Use(item, node.parent));
      }
    }
  }

  void AddKernelCall(const Instruction& call, Node node) {
    node.op = method_.operators[call.target].FullName();
    auto [inputs, results] = SplitKernelCall(method_, call);
    // This one fills its first argument, and has no result.
    if (node.op == prim::kCopyIndex.name && !call.arguments.empty()) {
      inputs = std::span(call.arguments).subspan(1);
      results = {call.arguments[0]};
    }
    const kernels::Kernel* kernel = kernels::FindKernel(node.op);
    if (kernel != nullptr && kernel->trait == ops::Trait::kInPlace) node.remark = "in place";
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_named = kernel != nullptr && i < kernel->parameters.size();
      AddArgument(is_named ? kernel->parameters[i].name : "", inputs[i], node);
    }
    const int32_t index = flow_.Add(std::move(node));
    for (const int32_t result : results) Define(result, index);
  }

  // Inputs come first. Without the delegate's word for it, they end with the last known value.
  size_t InputCountOf(const Instruction& call) const {
    size_t count = call.arguments.size();
    const auto is_known = [&](int32_t index) {
      return values_[index] != kNone || IsStored(index) || state_of_.contains(index);
    };
    while (count > 1 && !is_known(call.arguments[count - 1])) --count;
    return std::min(count, std::max<size_t>(call.arguments.size(), 1) - 1);
  }

  void AddDelegateCall(const Instruction& call, Node node) {
    const InspectedDelegate& delegate = inspected_.delegates[call.target];
    node.op = delegate.delegate->backend;
    node.remark = Text("delegate ", delegate.index);
    node.attributes.emplace_back("size", HumanBytes(delegate.blob.size()));
    if (!delegate.status.ok()) node.attributes.emplace_back("unread", MessageOf(delegate.status));
    if (delegate.graph && opened_.insert(call.target).second)
      return OpenDelegate(*delegate.graph, call, std::move(node));
    const size_t inputs = InputCountOf(call);
    for (size_t i = 0; i < inputs; ++i) AddArgument("", call.arguments[i], node);
    const int32_t index = flow_.Add(std::move(node));
    for (const int32_t output : std::span(call.arguments).subspan(inputs)) Define(output, index);
  }

  void OpenDelegate(const xnnpack::Graph& graph, const Instruction& call, Node node) {
    std::vector<int32_t> arguments(call.arguments.size(), kNone);
    for (const xnnpack::Value& value : graph.values) {
      if (value.is_input && value.argument < arguments.size())
        arguments[value.argument] = Use(call.arguments[value.argument], node.parent);
    }
    const std::vector<int32_t> before = arguments;
    node.kind = Kind::kGroup;
    const bool is_dynamic = std::ranges::any_of(call.arguments, [&](int32_t index) {
      return TensorAt(index) != nullptr && TensorAt(index)->dynamism != schema::Dynamism::kStatic;
    });
    AddDelegate(graph, flow_.Add(std::move(node)), arguments, is_dynamic, flow_);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i] != before[i]) Assign(call.arguments[i], arguments[i]);
    }
  }

  // Named as a profile names it.
  static Node NodeFor(size_t at, int32_t parent) {
    return {Kind::kOperator, "", Text("instruction ", at), parent};
  }

  void AddInstruction(size_t at, int32_t parent) {
    const Instruction& instruction = instructions_[at];
    Node node = NodeFor(at, parent);
    switch (instruction.kind) {
      case Instruction::Kind::kKernelCall:
        return AddKernelCall(instruction, std::move(node));
      case Instruction::Kind::kDelegateCall:
        return AddDelegateCall(instruction, std::move(node));
      case Instruction::Kind::kMove:
        node.op = "move";
        AddArgument("", instruction.arguments[0], node);
        return Define(instruction.arguments[1], flow_.Add(std::move(node)));
      case Instruction::Kind::kJumpIfFalse:
        if (closing_.contains(&instruction) && AlwaysJumps(instruction)) return;
        node.op = std::cmp_less_equal(instruction.target, at) ? "repeat unless" : "jump unless";
        AddArgument("condition", instruction.arguments[0], node);
        node.attributes.emplace_back("to", Text("instruction ", instruction.target));
        flow_.Add(std::move(node));
        return;
      case Instruction::Kind::kFree:
        return;
    }
  }

  // Where a jump at `at` leads, if that is ahead and no further than `end`.
  std::optional<size_t> JumpAhead(size_t at, size_t end) const {
    const Instruction& jump = instructions_[at];
    if (jump.kind != Instruction::Kind::kJumpIfFalse || std::cmp_less_equal(jump.target, at) ||
        std::cmp_greater(jump.target, end))
      return std::nullopt;
    return jump.target;
  }

  bool AlwaysJumps(const Instruction& jump) const {
    const bool* const condition = std::get_if<bool>(&method_.values[jump.arguments[0]]);
    return condition != nullptr && !*condition && !variables_.contains(jump.arguments[0]);
  }

  // Gives what the branch leaves in each place that it writes.
  std::map<int32_t, int32_t> AddBranch(size_t begin, size_t end, int32_t group, int depth) {
    const size_t before = written_.size();
    AddRange(begin, end, group, depth);
    std::map<int32_t, int32_t> results;
    for (const int32_t index : std::span(written_).subspan(before)) results[index] = values_[index];
    return results;
  }

  // A jump over one branch, which may end with a jump over another. Returns where both end.
  size_t AddIf(size_t at, size_t middle, size_t end, int32_t parent, int depth) {
    Node node = NodeFor(at, parent);
    node.kind = Kind::kGroup;
    node.op = "if";
    AddArgument("condition", instructions_[at].arguments[0], node);
    const int32_t choice = flow_.Add(std::move(node));
    const std::optional<size_t> last = JumpAhead(middle - 1, end);
    if (middle - 1 == at || !last || !AlwaysJumps(instructions_[middle - 1])) {
      AddRange(at + 1, middle, choice, depth);
      return middle;
    }
    const int32_t first = flow_.Add({Kind::kGroup, "then", "", choice});
    const auto then = AddBranch(at + 1, middle - 1, first, depth);
    const int32_t second = flow_.Add({Kind::kGroup, "else", "", choice});
    for (const auto& [index, value] : AddBranch(middle, *last, second, depth)) {
      if (!then.contains(index)) continue;
      const std::string name = Text(flow_.nodes[choice].results.size());
      flow_.Add({Kind::kOutput, "result", name, first, {{"", then.at(index)}}});
      flow_.Add({Kind::kOutput, "result", name, second, {{"", value}}});
      Define(index, choice);
    }
    return *last;
  }

  // Jumps that do not nest stay nodes of their own.
  void AddRange(size_t begin, size_t end, int32_t parent, int depth) {
    for (size_t at = begin; at < end;) {
      const auto loop = loop_ends_.find(at);
      const std::optional<size_t> middle = JumpAhead(at, end);
      if (depth < kMaxBlockDepth && loop != loop_ends_.end() && loop->second <= end) {
        const size_t after = loop_ends_.extract(loop).mapped();
        closing_.insert(&instructions_[after - 1]);
        AddRange(at, after, flow_.Add({Kind::kGroup, "loop", "", parent}), depth + 1);
        at = after;
      } else if (depth < kMaxBlockDepth && middle) {
        at = AddIf(at, *middle, end, parent, depth + 1);
      } else {
        AddInstruction(at++, parent);
      }
    }
  }

  void AddChain(const schema::Chain& chain) {
    instructions_ = chain.instructions;
    loop_ends_.clear();
    for (size_t at = 0; at < instructions_.size(); ++at) {
      const Instruction& jump = instructions_[at];
      if (jump.kind == Instruction::Kind::kJumpIfFalse && std::cmp_less_equal(jump.target, at))
        loop_ends_[jump.target] = at + 1;
    }
    AddRange(0, instructions_.size(), kNone, 0);
  }

  const InspectedMethod& inspected_;
  const schema::Method& method_;
  const schema::Notes& notes_;
  std::set<int64_t> variables_;
  std::span<const Instruction> instructions_;
  std::map<size_t, size_t> loop_ends_;    // by where they begin
  std::set<const Instruction*> closing_;  // the jumps that a loop's group stands for
  std::set<int32_t> opened_;              // delegates, each drawn in full at its first call
  // What was last written: to each of the method's values, to each address, and to each state.
  std::vector<int32_t> values_;
  std::map<Address, int32_t> last_at_;
  std::vector<int32_t> states_;
  std::map<int32_t, size_t> state_of_;
  std::vector<int32_t> written_;  // the method's values, in the order of the writes
  Dataflow flow_;
};

}  // namespace

Dataflow DataflowOf(const InspectedMethod& method, const schema::Notes& notes) {
  return method.plan() != nullptr ? DataflowOf(*method.plan()) : StockFlow(method, notes).Run();
}

}  // namespace pteron::tools
