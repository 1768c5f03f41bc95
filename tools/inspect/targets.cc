#include "tools/inspect/targets.h"

#include "base/mapped_file.h"
#include "base/status.h"
#include "cord/os/paths.h"
#include "ops/primitives.h"
#include "schema/native_header.h"
#include "schema/xnnpack_graph.h"

namespace pteron::tools {
namespace {

Target BareRuntime(std::string name) {
  Target target{std::move(name)};
  for (const prim::Primitive& op : prim::kAll) target.operators.emplace(op.name);
  return target;
}

}  // namespace

absl::StatusOr<Target> NamedTarget(const std::string& name) {
  if (name == "pteron") return Target{name, true};
  PTERON_REQUIRE(name == "portable" || name == "executorch" || name == "plugin",
                 "expected pteron, executorch, plugin or portable, not ", Quoted(name));
  Target target = BareRuntime(name);
  target.operators.merge(schema::OperatorSet(schema::PortableOperators()));
  if (name == "portable") return target;
  target.operators.merge(schema::OperatorSet(schema::OtherPackagedOperators()));
  target.backends.emplace(xnnpack::kBackend);
  if (name == "plugin") target.backends.emplace(schema::kNativeBackend);
  return target;
}

absl::StatusOr<Target> ListedTarget(const std::string& list) {
  std::string text = list;
  std::error_code absent;
  if (list.find('/') != std::string::npos ||
      std::filesystem::is_regular_file(os::PathOf(list), absent)) {
    PTERON_ASSIGN_OR_RETURN(const SharedBytes file, MapFile(list));
    text = AsText(file.bytes);
    PTERON_REQUIRE(text.find('\0') == std::string::npos, Printable(list),
                   ": a list of operators must be UTF-8 text");
  }
  Target target = BareRuntime("the listed operators");
  target.operators.merge(schema::ParseOperatorList(text, "aten::"));
  target.backends = schema::ParseOperatorList(text, "");
  return target;
}

}  // namespace pteron::tools
