// Stock ExecuTorch's Module, with the plugin, in a race.
//
// Usage: pteron_plugin_runner mapped|read MODEL THREADS OUTPUT INPUT.npy...
#include "benchmarks/racer.h"
#include "benchmarks/stock_app.h"

namespace pteron {
namespace {

using executorch::extension::Module;

class ModuleRacer final : public Racer {
 public:
  explicit ModuleRacer(Module::LoadMode mode) : mode_(mode) {}

  absl::Status Load(const std::string& model, int threads,
                    std::span<const TensorView> inputs) override {
    for (const TensorView& input : inputs)
      inputs_.emplace_back(tensors_.emplace_back(ToStock(input)));
    ResizeStockPool(threads);
    return StatusOf(module_.emplace(model, mode_).load_forward());
  }

  absl::StatusOr<TensorView> Run() override {
    const auto outputs = module_->forward(inputs_);
    PTERON_RETURN_IF_ERROR(StatusOf(outputs.error()));
    first_ = FromStock(outputs->front().toTensor());
    return first_.view();
  }

  // Stock has no way to ask a delegate.
  int64_t arena_bytes() const override { return 0; }

 private:
  Module::LoadMode mode_;
  std::vector<executorch::extension::TensorPtr> tensors_;
  std::vector<executorch::runtime::EValue> inputs_;
  std::optional<Module> module_;
  Tensor first_;
};

absl::Status RaceOnModule(std::span<const std::string> arguments) {
  PTERON_REQUIRE(!arguments.empty() && (arguments[0] == "mapped" || arguments[0] == "read"),
                 "expected mapped or read");
  ModuleRacer racer(arguments[0] == "mapped" ? Module::LoadMode::Mmap : Module::LoadMode::File);
  return Race(racer, arguments.subspan(1));
}

}  // namespace
}  // namespace pteron

int main(int argc, char** argv) {
  const absl::Status status = pteron::RaceOnModule(std::vector<std::string>(argv + 1, argv + argc));
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
