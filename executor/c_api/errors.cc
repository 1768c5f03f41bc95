#include <exception>
#include <new>

#include "executor/c_api/handles.h"

namespace pteron::c_api {
namespace {

// Reporting this one must not allocate. Its message fits within the string itself.
pteron_error* OutOfMemory() {
  static pteron_error error{PTERON_EXHAUSTED, "out of memory"};
  return &error;
}

absl::Status RunCatching(absl::FunctionRef<absl::Status()> body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return MakeError(absl::StatusCode::kUnknown, {"an exception was thrown: ", error.what()});
  } catch (...) {
    return MakeError(absl::StatusCode::kUnknown, {"an exception was thrown"});
  }
}

}  // namespace

pteron_error* Guard(std::initializer_list<const void*> required,
                    absl::FunctionRef<absl::Status()> body) noexcept {
  try {
    const absl::Status status = RunCatching([&] {
      for (const void* pointer : required)
        PTERON_REQUIRE(pointer != nullptr, "a required argument is NULL");
      return body();
    });
    if (status.ok()) return nullptr;
    return new pteron_error{status.raw_code(), std::string(MessageOf(status))};
  } catch (...) {
    return OutOfMemory();
  }
}

pteron_error* Set(std::initializer_list<const void*> required,
                  absl::FunctionRef<void()> body) noexcept {
  return Guard(required, [&] {
    body();
    return absl::OkStatus();
  });
}

}  // namespace pteron::c_api

int pteron_error_code(const pteron_error* error) { return error == nullptr ? 0 : error->code; }

const char* pteron_error_message(const pteron_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

void pteron_error_free(pteron_error* error) {
  if (error != pteron::c_api::OutOfMemory()) delete error;
}
