// What dump.html calls.
#include "tools/inspect/dump.h"

#include "base/status.h"

namespace pteron {
namespace {

absl::StatusOr<std::string> PageOf(Bytes file, const std::string& name) try {
  PTERON_REQUIRE(!file.empty(), Printable(name), ": the file is empty");
  PTERON_ASSIGN_OR_RETURN(const auto subject, tools::OpenSubject({file}, name));
  return tools::DumpHtml(*subject);
} catch (const std::bad_alloc&) {
  return OutOfMemory(name);
}

}  // namespace
}  // namespace pteron

// "+" and the page, or "-" and an error. It is valid until the next call.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* pteron_dump_page(const std::byte* file, size_t size, const char* name) {
  static std::string answer;
  const absl::StatusOr<std::string> page = pteron::PageOf({file, size}, name);
  answer = page.ok() ? "+" + *page : pteron::Text("-", pteron::MessageOf(page.status()));
  return answer.c_str();
}
