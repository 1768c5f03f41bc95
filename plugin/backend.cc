// PteronBackend as stock ExecuTorch meets it. Loading the library registers it.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/platform.h>

#include <new>

#include "base/mapped_file.h"
#include "base/status.h"
#include "plugin/delegate.h"
#include "schema/native_header.h"

namespace pteron::plugin {
namespace {

namespace et = executorch::runtime;

struct Handle {
  SharedBytes copy;  // of the blob, if the loader's would not do
  std::unique_ptr<Delegate> delegate;
};

// Stock's errors are bare numbers, so the cause goes to its log. ET_LOG would cut it short.
et::Error Report(const char* method, const absl::Status& status, et::Error if_invalid) {
  const std::string message =
      Text(schema::kNativeBackend, ": method ", Quoted(method != nullptr ? method : ""), ": ",
           MessageOf(status));
  et::pal_emit_log_message(et::pal_current_ticks(), et_pal_log_level_t::kError, "pteron", "", 0,
                           message.c_str(), message.size());
  if (absl::IsUnimplemented(status)) return et::Error::DelegateInvalidCompatibility;
  return absl::IsResourceExhausted(status) ? et::Error::OutOfResources : if_invalid;
}

absl::StatusOr<Delegate::Options> OptionsOf(et::BackendInitContext& context) {
  const char* const method = context.get_method_name();
  Delegate::Options options{.method = method != nullptr ? method : "",
                            .state_owner = context.get_runtime_allocator()};
  for (const et::BackendOption& option : context.runtime_specs()) {
    const std::string_view key = option.key;
    if (key == "threads") {
      const int* const count = std::get_if<int>(&option.value);
      PTERON_REQUIRE(count != nullptr && *count >= 0, "the option 'threads' must be 0 or more");
      options.threads = *count;
    } else {
      PTERON_REQUIRE(key == "share_state", "there is no option ", Quoted(key),
                     ", only 'threads' and 'share_state'");
      const bool* const shares = std::get_if<bool>(&option.value);
      PTERON_REQUIRE(shares != nullptr, "the option 'share_state' must be true or false");
      if (!*shares) options.state_owner = nullptr;
    }
  }
  return options;
}

absl::Status Load(et::FreeableBuffer& processed, const Delegate::Options& options, Handle& handle) {
  Bytes blob(static_cast<const std::byte*>(processed.data()), processed.size());
  // A loader that reads the file aligns less, and each of the kernels' loads would span two lines.
  if (!IsAligned(blob.data(), schema::kWeightAlignment)) {
    PTERON_ASSIGN_OR_RETURN(handle.copy, AlignedCopy(blob));
    blob = handle.copy.bytes;
    processed.Free();
  }
  PTERON_ASSIGN_OR_RETURN(handle.delegate, Delegate::Load(blob, options));
  return absl::OkStatus();
}

// Stock is built without exceptions, so none may leave these.
class Backend final : public et::BackendInterface {
 public:
  bool is_available() const override { return true; }

  et::Result<et::DelegateHandle*> init(et::BackendInitContext& context,
                                       et::FreeableBuffer* processed,
                                       et::ArrayRef<et::CompileSpec> /*specs*/) const override try {
    const char* const method = context.get_method_name();
    const absl::StatusOr<Delegate::Options> options = OptionsOf(context);
    if (!options.ok()) return Report(method, options.status(), et::Error::InvalidArgument);
    auto handle = std::make_unique<Handle>();
    if (const absl::Status status = Load(*processed, *options, *handle); !status.ok())
      return Report(method, status, et::Error::InvalidProgram);
    return handle.release();
  } catch (const std::bad_alloc&) {
    return et::Error::MemoryAllocationFailed;
  }

  et::Error execute(et::BackendExecutionContext& context, et::DelegateHandle* handle,
                    et::Span<et::EValue*> arguments) const override try {
    const absl::Status status =
        static_cast<Handle*>(handle)->delegate->Run({arguments.data(), arguments.size()});
    return status.ok() ? et::Error::Ok
                       : Report(context.get_method_name(), status, et::Error::InvalidArgument);
  } catch (const std::bad_alloc&) {
    return et::Error::MemoryAllocationFailed;
  }

  void destroy(et::DelegateHandle* handle) const override { delete static_cast<Handle*>(handle); }
};

bool Register() {
  // Never destroyed, since an app's static Module may outlive this library's statics.
  static Backend* const backend = new Backend;
  return et::register_backend({schema::kNativeBackend.data(), backend}) == et::Error::Ok;
}

}  // namespace
}  // namespace pteron::plugin

// Naming this to the linker takes the backend out of the static library.
extern "C" {
extern const bool pteron_executorch_registered;
const bool pteron_executorch_registered = pteron::plugin::Register();
}
