#include "executor/interpreter.h"

#include "base/arithmetic.h"
#include "base/bytes.h"

namespace pteron {
namespace {

constexpr int64_t kSmallestArenaToChange = 256 << 10;
// For steady results, in a stage outside all loops. A weight that is widened in each run stays out.
constexpr int64_t kMostKeptBetweenRuns = 4 << 20;

// A tensor that creeps up, as a mask does with each token, gets room to go on for a while.
int64_t RoomFor(int64_t size, int64_t room) {
  const auto ample = [](int64_t bytes) { return bytes + bytes / 8 + 256; };
  if (size <= room) return room <= ample(ample(size)) ? room : size;
  return room > 0 && size <= ample(room) ? ample(size) : size;
}

}  // namespace

Interpreter::Interpreter(const Plan& plan, RunContext& context)
    : plan_(plan),
      context_(context),
      schedule_(MakeSchedule(plan)),
      rooms_(plan.tensors.size(), -1),
      stages_(schedule_.stages.size()),
      formulas_(plan.formulas, plan.symbols.size()),
      outputs_(plan.output_names.size()),
      results_(plan.output_count()),
      given_(plan.input_count()) {
  tensors_.reserve(plan.tensors.size());
  for (const Plan::Tensor& tensor : plan.tensors) tensors_.push_back(BlankTensor(tensor));
  for (uint32_t i = 0; i < plan.symbols.size(); ++i)
    symbols_by_tensor_.emplace(plan.symbols[i].tensor, i);
  for (size_t i = 0; i < stages_.size(); ++i) {
    stages_[i].steps.reserve(schedule_.stages[i].steps.size());
    for (const Plan::Step& step : schedule_.stages[i].steps) stages_[i].steps.push_back(Bind(step));
    const Plan::Step* control = schedule_.stages[i].control;
    if (control == nullptr || control->kind != Plan::StepKind::kLoop) continue;
    LoopState& loop = loops_[i];
    const size_t carried = control->arguments[2].integers.size();
    for (std::vector<Pages>& half : loop.carried) half.resize(carried);
    loop.stacked.resize(control->outputs.size() - carried);
    loop.shapes.resize(control->outputs.size());
  }
  planned_.reserve(stages_.size());
  size_t page_count = input_copies_.size() + plan.states.size();
  ForEachPages([&](Pages&) { ++page_count; });
  owned_.Reserve(page_count);
}

Interpreter::BoundStep Interpreter::Bind(const Plan::Step& step) {
  BoundStep bound;
  bound.step = &step;
  bound.arguments.reserve(step.arguments.size());
  for (const Plan::Argument& argument : step.arguments) {
    std::vector<Tensor*> list;
    bound.arguments.push_back(BindArgument(argument, tensors_, list));
    if (!list.empty()) bound.tensor_lists.push_back(std::move(list));
    if (argument.is_formula)
      bound.evaluated.resize(bound.evaluated.size() + argument.integers.size());
  }
  for (const uint32_t output : step.outputs) bound.outputs.push_back(&tensors_[output]);
  if (!step.outputs.empty()) bound.home = schedule_.states.HomeOf(step.outputs[0]);
  return bound;
}

absl::Status Interpreter::PlanAhead() {
  PTERON_RETURN_IF_ERROR(DeclareStates());
  for (const uint32_t input : plan_.blocks[0].inputs) {
    if (std::ranges::any_of(plan_.tensors[input].sizes, [](int64_t size) { return size < 0; })) {
      return absl::OkStatus();
    }
  }
  return PlanStage(0);
}

void Interpreter::Invalidate(size_t affected) {
  while (!planned_.empty() && planned_.front() >= affected) {
    stages_[planned_.front()].planned = false;
    std::ranges::pop_heap(planned_);
    planned_.pop_back();
  }
}

void Interpreter::ForgetPlans() {
  Invalidate(0);
  stale_.reset();
  std::ranges::fill(rooms_, -1);
  for (StageState& stage : stages_) {
    stage.scratch = 0;
    stage.placed = stage.seen = false;
  }
}

shape::MaybeInt Interpreter::SizeOf(int64_t encoded) {
  return encoded >= 0 ? encoded : formulas_.ValueOf(-1 - encoded);
}

absl::Status Interpreter::SetSymbol(uint32_t symbol, int64_t value, size_t affected) {
  const Plan::Symbol& spec = plan_.symbols[symbol];
  PTERON_REQUIRE(value >= spec.min && value <= spec.max, Quoted(spec.name), " is ", value,
                 ", outside its range of ", spec.min, " to ", spec.max);
  if (formulas_.SetSymbol(symbol, value)) Invalidate(affected);
  return absl::OkStatus();
}

absl::Status Interpreter::SetTensor(uint32_t tensor, const Shape& shape, const void* data,
                                    size_t affected) {
  for (auto [entry, end] = symbols_by_tensor_.equal_range(tensor); entry != end; ++entry) {
    const Plan::Symbol& symbol = plan_.symbols[entry->second];
    if (symbol.is_element) continue;
    PTERON_RETURN_IF_ERROR(SetSymbol(entry->second, shape.span()[symbol.position], affected));
  }
  if (tensors_[tensor].shape != shape) {
    tensors_[tensor].shape = shape;
    if (stale_) stale_->ShapeChanged(tensor);
    Invalidate(affected);
  }
  tensors_[tensor].data = const_cast<void*>(data);
  return absl::OkStatus();
}

absl::Status Interpreter::CheckInput(size_t index, const TensorView& input, bool with_formulas) {
  const uint32_t tensor = plan_.blocks[0].inputs[index];
  const Plan::Tensor& spec = plan_.tensors[tensor];
  const auto mismatch = [&](const std::string& detail) {
    return Invalid("input ", Quoted(plan_.input_names[index]), " is ", input.dtype, input.shape,
                   ", but must be ", plan_.SpecOf(tensor, "").TypeText(), detail);
  };
  if (input.dtype != spec.dtype || input.shape.size() != spec.sizes.size() ||
      !CheckedByteSize(input.dtype, input.shape)) {
    return mismatch("");
  }
  for (size_t dim = 0; !plan_.is_delegated && dim < spec.sizes.size(); ++dim) {
    if (spec.sizes[dim] >= 0 && spec.sizes[dim] != input.shape[dim]) return mismatch("");
    if (with_formulas && SizeOf(spec.sizes[dim]) != input.shape[dim]) {
      return mismatch(Text(", where ", Printable(plan_.SpecOf(tensor, "").shape[dim].text),
                           " is already ", SizeOf(spec.sizes[dim]).value_or(-1),
                           "; to let the two differ, convert with --dim ",
                           Printable(plan_.input_names[index]), "_dim", dim, "=MIN:MAX"));
    }
  }
  PTERON_REQUIRE(input.data != nullptr || input.element_count() == 0, "input ",
                 Quoted(plan_.input_names[index]), " has no data");
  return absl::OkStatus();
}

absl::Status Interpreter::SetInputs(std::span<const TensorView> inputs) {
  const std::vector<uint32_t>& tensors = plan_.blocks[0].inputs;
  PTERON_REQUIRE(inputs.size() == given_.size(), "it takes ", Counted(given_.size(), "input"),
                 ", not ", inputs.size());
  // An input's shape may be that of a result, which may be another input: copy all before any
  // change.
  for (size_t i = 0; i < inputs.size(); ++i) {
    PTERON_RETURN_IF_ERROR(CheckInput(i, inputs[i], false));
    given_[i] = {inputs[i].dtype, Layout::kRowMajor, Shape(inputs[i].shape),
                 const_cast<void*>(inputs[i].data)};
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const absl::Status status = SetTensor(tensors[i], given_[i].shape, given_[i].data, 0);
    if (!status.ok())
      return At(Text("input ", Quoted(plan_.input_names[i]), " has the shape ", given_[i].shape),
                status);
  }
  PTERON_RETURN_IF_ERROR(ProtectInputs());
  PTERON_RETURN_IF_ERROR(SetStates());
  for (size_t i = 0; !stages_[0].planned && i < inputs.size(); ++i)
    PTERON_RETURN_IF_ERROR(CheckInput(i, tensors_[tensors[i]].view(), true));
  return absl::OkStatus();
}

void Interpreter::ForEachPages(absl::FunctionRef<void(Pages&)> visit) {
  for (StageState& stage : stages_) visit(stage.arena);
  visit(old_states_);
  for (auto& [stage, loop] : loops_) {
    for (auto* list : {&loop.carried[0], &loop.carried[1], &loop.stacked})
      std::ranges::for_each(*list, visit);
  }
}

void Interpreter::ReleaseMemory(const ByteRanges& needed) {
  ForEachPages([&](Pages& pages) { context_.Release(pages, needed); });
  for (Pages& pages : input_copies_) context_.Release(pages, needed);
  for (StageState& stage : stages_) context_.Release(stage.other_arena, needed);
}

// Where the inputs are most of what the last run left in an arena, as caches are, this run takes
// another arena in place of copying them.
void Interpreter::ChangeArenas() {
  const auto bytes_in = [&](const Pages& pages) {
    int64_t bytes = 0;
    for (const Tensor& input : given_)
      bytes += Overlap(BytesOf(pages), BytesOf(input.view())) ? input.byte_size() : 0;
    return bytes;
  };
  for (size_t i = 0; i < stages_.size(); ++i) {
    StageState& stage = stages_[i];
    if (stage.arena_size < kSmallestArenaToChange || !stage.placed ||
        2 * bytes_in(stage.arena) < stage.arena_size || bytes_in(stage.other_arena) > 0) {
      continue;
    }
    std::swap(stage.arena, stage.other_arena);
    if (!PointTensors(i).ok()) std::swap(stage.arena, stage.other_arena);
  }
}

// Copies the inputs that the run would overwrite, being results of the last one, or that are not
// aligned for their type.
absl::Status Interpreter::ProtectInputs() {
  ChangeArenas();
  owned_.Clear();
  ForEachPages([&](Pages& pages) { owned_.Add(BytesOf(pages)); });
  for (const StateSlot* slot : slots_) owned_.Add(BytesOf(slot->pages()));
  owned_.Add(BytesOf(input_copies_[0]));
  owned_.Sort();
  const auto at_risk = [&](const Tensor& input) {
    return input.byte_size() > 0 &&
           (!IsAligned(input.data, input.element_size()) || owned_.Overlaps(BytesOf(input.view())));
  };
  if (std::ranges::none_of(given_, at_risk)) return absl::OkStatus();
  PTERON_RETURN_IF_ERROR(context_.SetAside(given_, at_risk, input_copies_[1]));
  for (size_t i = 0; i < given_.size(); ++i)
    tensors_[plan_.blocks[0].inputs[i]].data = given_[i].data;
  std::swap(input_copies_[0], input_copies_[1]);
  return absl::OkStatus();
}

absl::Status Interpreter::PlanStep(BoundStep& bound) {
  const Plan::Step& step = *bound.step;
  int64_t* next = bound.evaluated.data();
  ++step_plan_count_;
  for (size_t i = 0; i < step.arguments.size(); ++i) {
    const Plan::Argument& argument = step.arguments[i];
    if (!argument.is_formula) continue;
    bound.arguments[i].integers = {next, argument.integers.size()};
    for (const int64_t item : argument.integers) {
      const shape::MaybeInt value = formulas_.ValueOf(item);
      PTERON_REQUIRE(value, "a size overflows or divides by zero at these input shapes");
      bound.arguments[i].integer = *next++ = *value;
    }
  }
  PTERON_ASSIGN_OR_RETURN(bound.planned,
                          kernels::Invocation::Plan(*step.kernel, bound.arguments, bound.outputs));
  for (const uint32_t output : step.outputs) {
    const Tensor& tensor = tensors_[output];
    // Later formulas were simplified on the strength of these, so a difference must not pass.
    for (int dim = 0; !plan_.is_delegated && dim < tensor.rank(); ++dim) {
      PTERON_REQUIRE(SizeOf(plan_.tensors[output].sizes[dim]) == tensor.shape[dim],
                     "the result is ", tensor.shape, ", where the model needs ",
                     plan_.SpecOf(output, "").TypeText());
    }
  }
  return absl::OkStatus();
}

absl::Status Interpreter::PlaceTensors(size_t index) {
  Stage& stage = schedule_.stages[index];
  for (size_t i = 0; i < stage.tensors.size(); ++i) {
    const uint32_t tensor = stage.tensors[i];
    Buffer& buffer = stage.buffers[i];
    buffer.size = rooms_[tensor] = RoomFor(tensors_[tensor].byte_size(), rooms_[tensor]);
    if (!plan_.arena_size) continue;
    buffer.offset = plan_.tensors[tensor].arena_offset;
    PTERON_REQUIRE(RangeFits(buffer.offset, buffer.size, *plan_.arena_size) &&
                       buffer.offset % kArenaAlignment == 0,
                   "tensor ", tensor, " has ", buffer.size, " bytes at ", buffer.offset,
                   ", which is misaligned or outside the arena of ", *plan_.arena_size);
  }
  // A kernel could otherwise overwrite the indices that it has checked.
  if (const auto clash = plan_.arena_size ? FindClash(stage.buffers) : std::nullopt) {
    return Invalid("tensors ", stage.tensors[clash->first], " and ", stage.tensors[clash->second],
                   " overlap in the arena while both are in use");
  }
  stages_[index].arena_size = plan_.arena_size ? *plan_.arena_size : PlaceBuffers(stage.buffers);
  PlaceSteadyTensors(index);
  return absl::OkStatus();
}

// They go after the rest, since a file's own plan does not keep them. Delegates share their arena.
void Interpreter::PlaceSteadyTensors(size_t index) {
  Stage& stage = schedule_.stages[index];
  StageState& state = stages_[index];
  const int64_t most = entry_ == 0 ? kMostKeptBetweenRuns : kMaxTensorBytes;
  int64_t bytes = 0;
  for (const size_t i : stage.steady_buffers)
    bytes = std::min(bytes + stage.buffers[i].size, most + 1);
  state.keeps_steady = bytes <= most && !plan_.is_delegated;
  if (!state.keeps_steady) return;
  for (const size_t i : stage.steady_buffers) {
    stage.buffers[i].offset = RoundUp(state.arena_size, kArenaAlignment);
    state.arena_size = stage.buffers[i].offset + stage.buffers[i].size;
  }
}

absl::Status Interpreter::PointTensors(size_t index) {
  const Stage& stage = schedule_.stages[index];
  stages_[index].steady_entry.reset();
  if (stage.tensors.empty()) return absl::OkStatus();
  Pages& arena = plan_.is_delegated ? context_.delegate_arena : stages_[index].arena;
  PTERON_RETURN_IF_ERROR(context_.Reserve(arena, stages_[index].arena_size));
  for (size_t i = 0; i < stage.tensors.size(); ++i)
    tensors_[stage.tensors[i]].data = arena.data() + stage.buffers[i].offset;
  return absl::OkStatus();
}

absl::Status Interpreter::PlanStaleSteps(size_t index) {
  StageState& state = stages_[index];
  if (std::exchange(state.seen, true) && !stale_) stale_.emplace(plan_, schedule_);
  if (stale_) stale_->Compare(index, formulas_);
  for (size_t i = 0; i < state.steps.size(); ++i) {
    if (stale_ && !stale_->IsStale(index, i)) continue;
    BoundStep& bound = state.steps[i];
    const Shape before = bound.outputs.empty() ? Shape() : bound.outputs[0]->shape;
    const absl::Status status = PlanStep(bound);
    for (const uint32_t output : bound.step->outputs) {
      if (!stale_ || (bound.outputs.size() == 1 && tensors_[output].shape == before)) continue;
      stale_->ShapeChanged(output);
      const int64_t room = rooms_[output];
      if (room >= 0 && RoomFor(tensors_[output].byte_size(), room) != room) state.placed = false;
    }
    if (!status.ok()) return At(bound.step->Place(), status);
    state.scratch = std::max(state.scratch, bound.planned->ScratchBytes(context_.team.size()));
    if (stale_) stale_->MarkPlanned(index, i);
  }
  return absl::OkStatus();
}

absl::Status Interpreter::PlanStage(size_t index) {
  ++plan_count_;
  StageState& state = stages_[index];
  state.steady_entry.reset();
  PTERON_RETURN_IF_ERROR(PlanStaleSteps(index));
  PTERON_RETURN_IF_ERROR(context_.Reserve(context_.scratch, state.scratch));
  if (!state.placed) {
    PTERON_RETURN_IF_ERROR(PlaceTensors(index));
    PTERON_RETURN_IF_ERROR(PointTensors(index));
    state.placed = true;
  }
  generation_ = context_.generation();
  state.planned = true;
  planned_.push_back(index);
  std::ranges::push_heap(planned_);
  return absl::OkStatus();
}

void Interpreter::Describe(const BoundStep& bound, OperatorProfile& entry) {
  entry.name = bound.step->name();
  entry.origin = bound.step->origin;
  if (!bound.outputs.empty()) entry.result = Text(bound.outputs[0]->dtype, bound.outputs[0]->shape);
}

absl::Status Interpreter::RunStep(BoundStep& bound) {
  const auto run = [&] {
    return bound.planned->Run(context_.at_work, context_.scratch.span(), &context_.random);
  };
  if (!context_.profile) return run();
  bound.totals.flops += bound.planned->Flops();
  bound.totals.bytes += bound.planned->BytesMoved();
  return context_.Profile(bound.totals, run,
                          [&](OperatorProfile& entry) { Describe(bound, entry); });
}

absl::Status Interpreter::ShowArguments(const Plan::Step& step) const {
  for (const Plan::Argument& argument : step.arguments) {
    if (!argument.holds_tensors()) continue;
    for (const int64_t index : argument.integers)
      PTERON_RETURN_IF_ERROR(context_.before_read(index, tensors_[index]));
  }
  return absl::OkStatus();
}

absl::Status Interpreter::RunSteps(size_t index) {
  StageState& stage = stages_[index];
  const bool has_steady = stage.steady_entry == entry_ && !context_.before_read;
  if (!has_steady) stage.steady_entry.reset();
  auto is_steady = schedule_.stages[index].is_steady.begin();
  for (BoundStep& bound : stage.steps) {
    const bool is_done = *is_steady++ && has_steady;
    if (context_.before_read) PTERON_RETURN_IF_ERROR(ShowArguments(*bound.step));
    if (bound.home >= 0) PTERON_RETURN_IF_ERROR(PrepareUpdate(bound));
    if (bound.step->is_view()) {
      bound.outputs[0]->data = bound.arguments[0].tensor->data;
    } else if (!is_done && bound.planned->has_work()) {
      if (context_.cancelled()) return RunContext::Cancellation();
      if (const absl::Status status = RunStep(bound); !status.ok())
        return At(bound.step->Place(), status);
    }
  }
  if (stage.keeps_steady) stage.steady_entry = entry_;
  return absl::OkStatus();
}

absl::Status Interpreter::RunBlock(uint32_t block) {
  for (size_t index = schedule_.first_stage[block];; index = schedule_.stages[index].next) {
    if (!stages_[index].planned) PTERON_RETURN_IF_ERROR(PlanStage(index));
    PTERON_RETURN_IF_ERROR(RunSteps(index));
    const Plan::Step* control = schedule_.stages[index].control;
    if (control == nullptr) return absl::OkStatus();
    if (const absl::Status status = RunControl(index); !status.ok())
      return At(control->Place(), status);
  }
}

absl::StatusOr<std::span<const TensorView>> Interpreter::Run(std::span<const TensorView> inputs) {
  if (generation_ != context_.generation()) ForgetPlans();
  PTERON_RETURN_IF_ERROR(SetInputs(inputs));
  entry_ = 0;
  PTERON_RETURN_IF_ERROR(RunBlock(0));
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i] = tensors_[plan_.blocks[0].outputs[i]];
  if (!slots_.empty()) PTERON_RETURN_IF_ERROR(KeepStates());
  for (size_t i = 0; i < results_.size(); ++i) results_[i] = outputs_[i].view();
  return std::span<const TensorView>(results_);
}

void Interpreter::AppendProfile(std::vector<OperatorProfile>& profile) const {
  for (const StageState& stage : stages_) {
    for (const BoundStep& bound : stage.steps) {
      if (bound.totals.calls > 0) Describe(bound, profile.emplace_back(bound.totals));
    }
  }
}

}  // namespace pteron
