#include "pteron/program.h"

#include "executor/method_plan.h"
#include "executor/program_state.h"

namespace pteron {

std::string Program::State::PlaceOf(size_t method) const {
  return Text(file.name, ": method ", Quoted(file.methods[method].name));
}

absl::StatusOr<size_t> Program::State::FindRunnable(std::string_view name) const {
  const bool any = name.empty() && file.methods.size() == 1;
  if (name.empty()) name = "forward";
  std::vector<std::string> names;
  for (size_t i = 0; i < file.methods.size(); ++i) {
    if (any || file.methods[i].name == name) {
      if (!plans[i].ok()) return At(PlaceOf(i), plans[i].status());
      return i;
    }
    names.push_back(Quoted(file.methods[i].name));
  }
  return MakeError(absl::StatusCode::kNotFound,
                   {file.name, ": there is no method ", Quoted(name), "; the program has ",
                    names.empty() ? "none" : Join(names)});
}

absl::StatusOr<Program> Program::Open(const std::string& path) {
  auto state = std::make_shared<State>();
  PTERON_ASSIGN_OR_RETURN(state->file, LoadProgramFile(path));
  for (const schema::Method& method : state->file.methods) {
    const absl::Status& status =
        state->plans.emplace_back(PlanOfMethod(state->file, method)).status();
    if (!status.ok() && !absl::IsUnimplemented(status)) {
      return At(state->PlaceOf(state->plans.size() - 1), status);
    }
  }
  return Program(std::move(state));
}

std::vector<std::string> Program::method_names() const {
  std::vector<std::string> names;
  for (const schema::Method& method : state_->file.methods) names.push_back(method.name);
  return names;
}

absl::StatusOr<Signature> Program::signature(std::string_view method) const {
  PTERON_ASSIGN_OR_RETURN(const size_t index, state_->FindRunnable(method));
  return state_->plans[index]->MakeSignature(state_->file.methods[index].name);
}

std::optional<uint32_t> Program::recorded_threads() const {
  const std::optional<schema::RuntimeBlock>& block = state_->file.header.runtime;
  return block ? std::optional(block->threads) : std::nullopt;
}

}  // namespace pteron
