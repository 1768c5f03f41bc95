// Making and passing on errors.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/text.h"

namespace pteron {

[[gnu::cold]] absl::Status MakeError(absl::StatusCode code,
                                     std::initializer_list<TextPiece> message);

// The input is wrong.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... message) {
  return MakeError(absl::StatusCode::kInvalidArgument, {TextPiece(message)...});
}

// The input may be right, but it needs something that Pteron lacks.
template <typename... Pieces>
absl::Status Unsupported(const Pieces&... message) {
  return MakeError(absl::StatusCode::kUnimplemented, {TextPiece(message)...});
}

// "<what>: <the text of errno value `error`>".
absl::Status SystemError(int error, std::string_view what);

// For a public function that has caught std::bad_alloc.
absl::Status OutOfMemory(std::string_view place);

// `status` with "<place>: " before its message. An OK status stays as it is.
absl::Status At(std::string_view place, const absl::Status& status);

inline std::string_view MessageOf(const absl::Status& status) {
  return {status.message().data(), status.message().size()};
}

}  // namespace pteron

// Returns Invalid(message...) unless the condition holds.
#define PTERON_REQUIRE(condition, ...)                                            \
  do {                                                                            \
    if (__builtin_expect(!(condition), 0)) return ::pteron::Invalid(__VA_ARGS__); \
  } while (false)

#define PTERON_RETURN_IF_ERROR(expression)                                                    \
  do {                                                                                        \
    if (absl::Status pteron_status = (expression); !pteron_status.ok()) return pteron_status; \
  } while (false)

#define PTERON_PASTE_INNER(a, b) a##b
#define PTERON_PASTE(a, b) PTERON_PASTE_INNER(a, b)

// PTERON_ASSIGN_OR_RETURN(const int x, StatusOrOfInt());
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PTERON_ASSIGN_OR_RETURN(target, expression)          \
  auto PTERON_PASTE(pteron_result, __LINE__) = (expression); \
  if (!PTERON_PASTE(pteron_result, __LINE__).ok())           \
    return PTERON_PASTE(pteron_result, __LINE__).status();   \
  target = *std::move(PTERON_PASTE(pteron_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
