#include "pteron/program.h"

#include "executor/native_method.h"
#include "executor/program_state.h"
#include "executor/stock/stock_method.h"
#include "loader/metadata.h"
#include "plan/native_method.h"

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
      if (!methods[i].ok()) return At(PlaceOf(i), methods[i].status());
      return i;
    }
    names.push_back(Quoted(file.methods[i].name));
  }
  return MakeError(absl::StatusCode::kNotFound,
                   {file.name, ": there is no method ", Quoted(name), "; the program has ",
                    names.empty() ? "none" : Join(names)});
}

absl::StatusOr<std::unique_ptr<RunnableMethod>> PrepareMethod(const ProgramFile& file,
                                                              const schema::Method& method,
                                                              const ExternalData& data,
                                                              const Extensions& extensions) {
  if (!IsNativeMethod(method)) return stock::PrepareStockMethod(file, method, data, extensions);
  PTERON_ASSIGN_OR_RETURN(Plan plan, DecodeNativeMethod(file, method, &data));
  return MethodOfPlan(std::move(plan));
}

absl::StatusOr<Program> Program::Open(const Source& source, const OpenOptions& options) try {
  auto state = std::make_shared<State>();
  state->extensions = options.extensions;
  PTERON_ASSIGN_OR_RETURN(state->file, LoadProgramFile(source, options.mode));
  const ProgramFile& file = state->file;
  PTERON_ASSIGN_OR_RETURN(state->data, ExternalData::Load(options.data, file, options.mode));
  if (options.verify_checksums) PTERON_RETURN_IF_ERROR(state->data.VerifyChecksums(file));
  for (const schema::Method& method : file.methods) {
    const absl::Status& status =
        state->methods.emplace_back(PrepareMethod(file, method, state->data, state->extensions))
            .status();
    if (!status.ok() && !absl::IsUnimplemented(status) && !absl::IsNotFound(status)) {
      return At(state->PlaceOf(state->methods.size() - 1), status);
    }
  }
  return Program(std::move(state));
} catch (const std::bad_alloc&) {
  return OutOfMemory(source.path);
}

Metadata Program::metadata() const {
  Metadata metadata = MetadataOf(state_->file);
  for (auto& [key, text] :
       schema::TextMetadataOf(state_->file.ReadNotes().value_or(schema::Notes())))
    metadata.try_emplace(key, std::vector<MetadataValue>{std::move(text)});
  return metadata;
}

std::map<std::string, Bytes> Program::attachments() const {
  return AttachmentsOf(state_->file, state_->file.ReadNotes().value_or(schema::Notes()));
}

std::vector<std::string> Program::method_names() const {
  std::vector<std::string> names;
  for (const schema::Method& method : state_->file.methods) names.push_back(method.name);
  return names;
}

absl::StatusOr<Signature> Program::signature(std::string_view method) const try {
  PTERON_ASSIGN_OR_RETURN(const size_t index, state_->FindRunnable(method));
  return (*state_->methods[index])->MakeSignature(state_->file.methods[index].name);
} catch (const std::bad_alloc&) {
  return OutOfMemory(state_->file.name);
}

std::optional<uint32_t> Program::recorded_threads() const {
  const std::optional<schema::RuntimeBlock>& block = state_->file.header.runtime;
  return block ? std::optional(block->threads) : std::nullopt;
}

}  // namespace pteron
