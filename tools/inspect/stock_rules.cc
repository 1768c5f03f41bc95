#include "tools/inspect/stock_rules.h"

#include <algorithm>
#include <map>

#include "plan/native_method.h"
#include "schema/flatbuffer_reading.h"
#include "schema/program_generated.h"
#include "schema/tensor_data_generated.h"

namespace pteron::tools {
namespace {

using schema::SizeOf;
using Obstacles = std::vector<std::string>;

// The runtime leaves the flatbuffer verifier at its default.
constexpr uint32_t kMostTables = 1'000'000;
constexpr size_t kHighestXnnpackRank = 6;

template <typename Table, typename Predicate>
bool AnyOf(const flatbuffers::Vector<flatbuffers::Offset<Table>>* tables, Predicate holds) {
  for (uint32_t i = 0; i < SizeOf(tables); ++i) {
    if (holds(*tables->Get(i))) return true;
  }
  return false;
}

bool LacksItems(const wire::Value& value) {
  const auto lacks = [](const auto* list) { return list != nullptr && list->items() == nullptr; };
  const wire::String* const text = value.content_as_String();
  return lacks(value.content_as_IntList()) || lacks(value.content_as_DoubleList()) ||
         lacks(value.content_as_BoolList()) || lacks(value.content_as_TensorList()) ||
         lacks(value.content_as_OptionalTensorList()) ||
         (text != nullptr && text->value() == nullptr);
}

bool LacksShape(const wire::Value& value) {
  const wire::Tensor* const tensor = value.content_as_Tensor();
  return tensor != nullptr && (tensor->sizes() == nullptr || tensor->dim_order() == nullptr);
}

bool LacksArguments(const wire::Instruction& instruction) {
  const auto lacks = [](const auto* call) {
    return call != nullptr && call->arguments() == nullptr;
  };
  return lacks(instruction.action_as_KernelCall()) || lacks(instruction.action_as_DelegateCall());
}

// Pteron takes an absent list for an empty one, and the stock runtime does not.
void CheckPresence(const wire::Method& method, const std::string& name, Obstacles& obstacles) {
  const std::pair<bool, std::string_view> parts[] = {
      {method.name() == nullptr, "a name"},
      {method.values() == nullptr, "a list of values"},
      {method.inputs() == nullptr, "a list of inputs"},
      {method.outputs() == nullptr, "a list of outputs"},
      {method.delegates() == nullptr, "a list of delegates"},
      {method.arena_sizes() == nullptr, "a list of arenas"},
      {SizeOf(method.chains()) == 0, "a chain of instructions"},
      {AnyOf(method.chains(), [](const wire::Chain& chain) { return !chain.instructions(); }),
       "the instructions of a chain"},
      {AnyOf(method.chains(),
             [](const wire::Chain& chain) { return AnyOf(chain.instructions(), LacksArguments); }),
       "the arguments of a call"},
      {AnyOf(method.values(), LacksShape), "the sizes or the dim order of a tensor"},
      {AnyOf(method.values(), LacksItems), "the contents of a list or a string"}};
  for (const auto& [is_absent, part] : parts) {
    if (is_absent) obstacles.push_back(Text(name, " lacks ", part));
  }
}

void CheckValues(const schema::Method& method, const std::string& name, Obstacles& obstacles) {
  bool is_unbounded = false;
  bool looks_ahead = false;
  for (int32_t i = 0; i < std::ssize(method.values); ++i) {
    if (const auto* tensor = std::get_if<schema::Tensor>(&method.values[i]))
      is_unbounded |= tensor->dynamism == schema::Dynamism::kUnbounded;
    if (const auto* list = std::get_if<schema::TensorList>(&method.values[i]))
      looks_ahead |= std::ranges::any_of(list->items, [i](int32_t item) { return item >= i; });
  }
  if (is_unbounded) {
    obstacles.push_back(Text(name, " has a tensor whose size has no bound",
                             IsNativeMethod(method) ? "; 'pteron repack' mends that" : ""));
  }
  if (looks_ahead) obstacles.push_back(name + " has a list that comes before one of its tensors");
}

// Empty if there is none.
std::string XnnpackObstacle(const InspectedDelegate& delegate) {
  if (!delegate.graph) return Text("cannot be read: ", MessageOf(delegate.status));
  for (const xnnpack::Node& node : delegate.graph->nodes) {
    if (node.op > xnnpack::Op::kCos || node.op == xnnpack::Op::kAttention)
      return Text("has ", OpName(node.op), ", which ExecuTorch 1.5 does not implement");
  }
  for (const xnnpack::Value& value : delegate.graph->values) {
    if (value.dims.size() > kHighestXnnpackRank)
      return Text("has a tensor of more than ", kHighestXnnpackRank, " dimensions");
  }
  return {};
}

// On stock, a native method keeps its state in the delegate, and any other in an arena.
void CheckSharedStates(const Subject& subject, Obstacles& obstacles) {
  std::map<std::string, const InspectedMethod*> first_users;
  for (const InspectedMethod& method : subject.methods) {
    for (const TensorSpec& state : method.states()) {
      const InspectedMethod& first = *first_users.try_emplace(state.name, &method).first->second;
      if (IsNativeMethod(*first.method) == IsNativeMethod(*method.method)) continue;
      obstacles.push_back(Text("methods ", Quoted(first.method->name), " and ",
                               Quoted(method.method->name), " would not share the state ",
                               Quoted(state.name), ", since only one of them is native"));
      break;
    }
  }
}

void CheckContainer(const ProgramFile& file, const wire::Program& root, Obstacles& obstacles) {
  if (!file.has_constant_segment)
    obstacles.emplace_back("it has the legacy layout for constants; 'pteron repack' upgrades it");
  if (file.bundle_size > 0)
    obstacles.emplace_back("it is a bundle; 'pteron repack' takes the program out");
  if (file.has_constant_segment && SizeOf(root.constants()->offsets()) > 1 &&
      file.segments[root.constants()->segment()].empty()) {
    obstacles.emplace_back("its constants lie in an empty segment; 'pteron repack' mends that");
  }
  if (root.methods() == nullptr) obstacles.emplace_back("it lacks a list of methods");
  if (root.named_segments() != nullptr && root.segments() == nullptr)
    obstacles.emplace_back("it lacks a list of segments");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.file.bytes.data()),
                                 file.header.program_size, 64, kMostTables);
  if (!wire::VerifyProgramBuffer(verifier)) {
    obstacles.push_back(Text("its flatbuffer has more tables than the limit of ", kMostTables,
                             ", so it loads only with minimal verification"));
  }
}

void CheckData(const TensorFile& data, Obstacles& obstacles) {
  const auto& root = *flatbuffers::GetRoot<flatbuffers::Table>(data.file.bytes.data());
  if (root.CheckField(ptd::OldData::VT_SEGMENTS)) {
    obstacles.push_back(data.name +
                        " has the layout of ExecuTorch 0.6; 'pteron repack' upgrades it");
  } else if (!root.CheckField(ptd::Data::VT_SEGMENTS) || !root.CheckField(ptd::Data::VT_ENTRIES)) {
    obstacles.push_back(data.name + " lacks a list of segments or of entries");
  }
}

}  // namespace

Obstacles StockObstacles(const Subject& subject, const ProgramFile& file,
                         const std::deque<TensorFile>& data) {
  Obstacles obstacles;
  const wire::Program& root = *wire::GetProgram(file.file.bytes.data());
  for (uint32_t i = 0; i < subject.methods.size(); ++i) {
    const InspectedMethod& method = subject.methods[i];
    const std::string name = "method " + Quoted(method.method->name);
    CheckPresence(*root.methods()->Get(i), name, obstacles);
    CheckValues(*method.method, name, obstacles);
    for (const InspectedDelegate& delegate : method.delegates) {
      if (delegate.delegate->backend != xnnpack::kBackend) continue;
      if (const std::string obstacle = XnnpackObstacle(delegate); !obstacle.empty())
        obstacles.push_back(Text("delegate ", delegate.index, " ", obstacle));
    }
  }
  CheckSharedStates(subject, obstacles);
  CheckContainer(file, root, obstacles);
  for (const TensorFile& each : data) CheckData(each, obstacles);
  return obstacles;
}

}  // namespace pteron::tools
