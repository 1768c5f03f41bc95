#include "executor/c_api/handles.h"
#include "pteron/version.h"

struct pteron_open_options {  // NOLINT(readability-identifier-naming)
  pteron::OpenOptions options;
};

namespace pteron::c_api {
namespace {

Source RangeOf(int descriptor, uint64_t offset, uint64_t length) {
  return Source::Descriptor(descriptor, offset, length == 0 ? std::nullopt : std::optional(length));
}

Source BytesAt(const void* data, size_t size) {
  return Source::Memory({static_cast<const std::byte*>(data), size});
}

absl::Status Open(const Source& source, const pteron_open_options* options, pteron_program** out) {
  *out = nullptr;
  PTERON_ASSIGN_OR_RETURN(
      Program program,
      Program::Open(source, options != nullptr ? options->options : OpenOptions()));
  auto handle = std::make_unique<pteron_program>(pteron_program{std::move(program)});
  for (const auto& [key, values] : handle->metadata) {
    for (const MetadataValue& value : values) {
      if (const auto* text = std::get_if<std::string>(&value))
        handle->string_lengths[text] = std::ssize(*text);
    }
  }
  *out = handle.release();
  return absl::OkStatus();
}

absl::StatusOr<TensorView> AsTensor(const MetadataValue& value, const pteron_program& program) {
  if (const auto* tensor = std::get_if<TensorView>(&value)) return *tensor;
  if (const auto* integer = std::get_if<int64_t>(&value))
    return TensorView{DType::kInt64, {}, integer};
  if (const auto* real = std::get_if<double>(&value)) return TensorView{DType::kFloat64, {}, real};
  if (const void* flag = std::get_if<bool>(&value)) return TensorView{DType::kBool, {}, flag};
  const auto* text = std::get_if<std::string>(&value);
  PTERON_REQUIRE(text != nullptr, "the value is None");
  return TensorView{DType::kUInt8, {&program.string_lengths.at(text), 1}, text->c_str()};
}

}  // namespace

pteron_tensor ToC(const TensorView& tensor) {
  return {static_cast<int32_t>(tensor.dtype), tensor.shape.size(), tensor.shape.data(),
          tensor.data};
}

}  // namespace pteron::c_api

using pteron::c_api::Guard;
using pteron::c_api::Set;

const char* pteron_version() { return pteron::Version().data(); }

size_t pteron_element_size(int32_t dtype) {
  return dtype >= 0 && dtype <= INT8_MAX ? ElementSize(static_cast<pteron::DType>(dtype)) : 0;
}

pteron_error* pteron_open_options_create(pteron_open_options** out) {
  return Set({out}, [&] { *out = new pteron_open_options; });
}

void pteron_open_options_free(pteron_open_options* options) { delete options; }

pteron_error* pteron_open_options_set_mode(pteron_open_options* options, int mode) {
  return Guard({options}, [&] {
    PTERON_REQUIRE(mode >= PTERON_LOAD_MAP && mode <= PTERON_LOAD_READ, "there is no load mode ",
                   mode);
    options->options.mode = static_cast<pteron::LoadMode>(mode);
    return absl::OkStatus();
  });
}

pteron_error* pteron_open_options_set_verify_checksums(pteron_open_options* options, int verify) {
  return Set({options}, [&] { options->options.verify_checksums = verify != 0; });
}

pteron_error* pteron_open_options_add_data(pteron_open_options* options, const char* path) {
  return Set({options, path}, [&] { options->options.data.emplace_back(path); });
}

pteron_error* pteron_open_options_add_data_descriptor(pteron_open_options* options, int descriptor,
                                                      uint64_t offset, uint64_t length) {
  return Set({options}, [&] {
    options->options.data.push_back(pteron::c_api::RangeOf(descriptor, offset, length));
  });
}

pteron_error* pteron_open_options_add_data_memory(pteron_open_options* options, const void* data,
                                                  size_t size) {
  return Set({options, data},
             [&] { options->options.data.push_back(pteron::c_api::BytesAt(data, size)); });
}

pteron_error* pteron_program_open(const char* path, const pteron_open_options* options,
                                  pteron_program** out) {
  return Guard({path, out}, [&] { return pteron::c_api::Open(path, options, out); });
}

pteron_error* pteron_program_open_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                             const pteron_open_options* options,
                                             pteron_program** out) {
  return Guard({out}, [&] {
    return pteron::c_api::Open(pteron::c_api::RangeOf(descriptor, offset, length), options, out);
  });
}

pteron_error* pteron_program_open_memory(const void* data, size_t size,
                                         const pteron_open_options* options, pteron_program** out) {
  return Guard({data, out}, [&] {
    return pteron::c_api::Open(pteron::c_api::BytesAt(data, size), options, out);
  });
}

void pteron_program_free(pteron_program* program) { delete program; }

size_t pteron_program_method_count(const pteron_program* program) {
  return program == nullptr ? 0 : program->method_names.size();
}

const char* pteron_program_method_name(const pteron_program* program, size_t index) {
  return index < pteron_program_method_count(program) ? program->method_names[index].c_str()
                                                      : nullptr;
}

int64_t pteron_program_recorded_threads(const pteron_program* program) {
  const std::optional<uint32_t> threads =
      program == nullptr ? std::nullopt : program->program.recorded_threads();
  return threads ? int64_t{*threads} : -1;
}

pteron_error* pteron_program_metadata(const pteron_program* program, const char* key, size_t index,
                                      pteron_tensor* out) {
  return Guard({program, key, out}, [&] {
    const auto entry = program->metadata.find(key);
    if (entry == program->metadata.end() || index >= entry->second.size()) {
      return pteron::MakeError(absl::StatusCode::kNotFound,
                               {"the metadata has no value ", index, " for ", pteron::Quoted(key)});
    }
    PTERON_ASSIGN_OR_RETURN(const pteron::TensorView value,
                            pteron::c_api::AsTensor(entry->second[index], *program));
    *out = pteron::c_api::ToC(value);
    return absl::OkStatus();
  });
}

size_t pteron_program_attachment_count(const pteron_program* program) {
  return program == nullptr ? 0 : program->attachments.size();
}

const char* pteron_program_attachment_name(const pteron_program* program, size_t index) {
  if (index >= pteron_program_attachment_count(program)) return nullptr;
  return std::next(program->attachments.begin(), static_cast<ptrdiff_t>(index))->first.c_str();
}

pteron_error* pteron_program_attachment(const pteron_program* program, const char* name,
                                        const void** data, size_t* size) {
  return Guard({program, name, data, size}, [&] {
    const auto entry = program->attachments.find(name);
    if (entry == program->attachments.end()) {
      return pteron::MakeError(absl::StatusCode::kNotFound,
                               {"there is no attachment ", pteron::Quoted(name)});
    }
    *data = entry->second.data();
    *size = entry->second.size();
    return absl::OkStatus();
  });
}
