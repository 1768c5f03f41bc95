#include "loader/unknown_fields.h"

#include "base/text.h"
#include "schema/flatbuffer_reading.h"
#include "schema/program_generated.h"

namespace pteron {
namespace {

class Finder {
 public:
  std::string Run(const wire::Program& root) {
    Check(&root, wire::Program::VT_NAMED_SEGMENTS, "the program");
    if (schema::SizeOf(root.initial_states()) > 1) found_ = "more than one list of initial states";
    CheckAll(root.segments(), wire::Segment::VT_SIZE, "a segment");
    CheckAll(root.named_segments(), wire::NamedSegment::VT_SEGMENT, "named data");
    CheckAll(root.initial_states(), wire::SegmentParts::VT_OFFSETS, "the initial states");
    Check(root.constants(), wire::SegmentParts::VT_OFFSETS, "the constants");
    ForEach(root.methods(), [&](const wire::Method& method) { CheckMethod(method); });
    return found_;
  }

 private:
  template <typename List, typename Visit>
  static void ForEach(const List* list, Visit visit) {
    for (uint32_t i = 0; i < schema::SizeOf(list); ++i) visit(*list->Get(i));
  }

  // `last` is the last field that our schema has. Tables derive from Table privately.
  void Check(const void* encoded, int last, std::string_view what) {
    if (encoded == nullptr) return;
    const auto* table = static_cast<const flatbuffers::Table*>(encoded);
    const int size = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table->GetVTable());
    for (int field = last + 2; field + 2 <= size && found_.empty(); field += 2) {
      if (table->CheckField(field)) found_ = Text("an unknown field ", field / 2 - 2, " in ", what);
    }
  }

  template <typename List>
  void CheckAll(const List* list, int last, std::string_view what) {
    ForEach(list, [&](const auto& table) { Check(&table, last, what); });
  }

  void CheckMethod(const wire::Method& method) {
    Check(&method, wire::Method::VT_ARENA_DEVICES, "a method");
    CheckAll(method.operators(), wire::Operator::VT_OVERLOAD, "an operator");
    CheckAll(method.delegates(), wire::Delegate::VT_OPTIONS, "a delegate");
    CheckAll(method.chains(), wire::Chain::VT_STACK_TRACES, "a chain");
    CheckAll(method.arena_devices(), wire::ArenaDevice::VT_DEVICE_INDEX, "an arena's device");
    ForEach(method.chains(), [&](const wire::Chain& chain) {
      ForEach(chain.instructions(), [&](const wire::Instruction& instruction) {
        Check(instruction.action_as_KernelCall(), wire::KernelCall::VT_ARGUMENTS, "a call");
        Check(instruction.action_as_DelegateCall(), wire::DelegateCall::VT_ARGUMENTS, "a call");
      });
    });
    ForEach(method.values(), [&](const wire::Value& value) {
      const wire::Tensor* tensor = value.content_as_Tensor();
      if (tensor == nullptr) return;
      Check(tensor, wire::Tensor::VT_DETAILS, "a tensor");
      Check(tensor->details(), wire::TensorDetails::VT_DEVICE_INDEX, "a tensor");
      Check(tensor->placement(), wire::Placement::VT_OFFSET_HIGH, "a tensor");
    });
  }

  std::string found_;
};

}  // namespace

std::string FindUnknownField(const ProgramFile& program) {
  return Finder().Run(*wire::GetProgram(program.file.bytes.data()));
}

}  // namespace pteron
