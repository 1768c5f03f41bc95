// As run_calls.cc, in an app of stock ExecuTorch's Module that has the plugin. A call that fails
// leaves error.txt in its folder, with what went to stock's log.
//
//   --module=NAME   for what follows; it is made when first used, with the next two
//   --mapped, --data=FILE
//   --method=NAME   it is loaded when first used, with the next two
//   --threads=N, --private
//   --unload        unloads it
//   --pool=N        resizes stock's pool
//   --alone         from now on, has the pool run its jobs one by one on this thread
//   --feed          the next call takes the last one's outputs as they lie, in place of files
//   --buffer=BYTES  gives the first output a buffer, and prints whether each result is there
//   --scribble      overwrites the last call's outputs
//   --report        prints the threads, the most jobs that the pool got since the last report, the
//                   private bytes, and the pool's loops since then
#include <dlfcn.h>
#include <executorch/extension/threadpool/threadpool_guard.h>
#include <executorch/runtime/platform/platform.h>

#include <cstring>
#include <filesystem>
#include <iostream>
#include <map>
#include <utility>

#include "base/os/memory.h"
#include "benchmarks/stock_app.h"
#include "converter/import/arrays/npy.h"
#include "cord/atomic_file.h"

namespace {

size_t most_jobs = 0;
int loops = 0;
std::string logged;

}  // namespace

// Stock's pool calls this, in its own library, for each loop.
extern "C" void pthreadpool_parallelize_1d(void* pool, void (*task)(void*, size_t), void* context,
                                           size_t jobs, uint32_t flags) {
  static const auto real = reinterpret_cast<decltype(&pthreadpool_parallelize_1d)>(
      dlsym(RTLD_NEXT, "pthreadpool_parallelize_1d"));
  most_jobs = std::max(most_jobs, jobs);
  ++loops;
  real(pool, task, context, jobs, flags);
}

namespace pteron {
namespace {

namespace et = executorch::runtime;
using executorch::extension::Module;

class App {
 public:
  explicit App(std::string path) : path_(std::move(path)) {}

  absl::Status Follow(const std::string& word) {
    if (!word.starts_with("--")) {
      logged.clear();
      if (Call(word).ok()) return absl::OkStatus();
      return WriteFile(word + "/error.txt", Rope::Copy(AsBytes(logged)));
    }
    const std::string flag = word.substr(2, word.find('=') - 2);
    const std::string value = word.substr(std::min(word.size(), flag.size() + 3));
    const std::map<std::string, std::function<void()>> actions = {
        {"module", [&] { module_ = value; }},
        {"mapped", [&] { mode_ = Module::LoadMode::Mmap; }},
        {"data", [&] { data_.push_back(value); }},
        {"method", [&] { method_ = value; }},
        {"threads", [&] { options_.set_option("threads", std::stoi(value)); }},
        {"private", [&] { options_.set_option("share_state", false); }},
        {"unload", [&] { Current().unload_method(method_); }},
        {"pool", [&] { ResizeStockPool(std::stoi(value)); }},
        {"alone", [] { executorch::extension::threadpool::NoThreadPoolGuard::set_enabled(true); }},
        {"feed", [&] { feeds_ = true; }},
        {"buffer", [&] { buffer_.resize(std::stoll(value)); }},
        {"scribble", [&] { Scribble(); }},
        {"report", Report}};
    PTERON_REQUIRE(actions.contains(flag), "unknown flag ", word);
    actions.at(flag)();
    return absl::OkStatus();
  }

 private:
  Module& Current() { return modules_.try_emplace(module_, path_, data_, mode_).first->second; }

  void Scribble() {
    for (const et::EValue& output : outputs_)
      std::memset(output.toTensor().mutable_data_ptr(), 0x55, output.toTensor().nbytes());
  }

  static void Report() {
    const std::filesystem::directory_iterator threads("/proc/self/task");
    std::cout << std::distance(begin(threads), end(threads)) << " " << std::exchange(most_jobs, 0)
              << " " << os::AnonymousBytes().value_or(0) << " " << std::exchange(loops, 0) << "\n";
  }

  absl::Status Call(const std::string& folder) {
    et::LoadBackendOptionsMap options;
    PTERON_RETURN_IF_ERROR(StatusOf(options.set_options("PteronBackend", options_.view())));
    PTERON_RETURN_IF_ERROR(StatusOf(Current().load_method(method_, nullptr, nullptr, &options)));
    std::vector<converter::Array> arrays(Current().method_meta(method_)->num_inputs());
    std::vector<executorch::extension::TensorPtr> tensors;
    std::vector<et::EValue> inputs;
    if (std::exchange(feeds_, false)) inputs = outputs_;
    for (size_t i = inputs.size(); i < arrays.size(); ++i) {
      PTERON_ASSIGN_OR_RETURN(arrays[i], converter::ReadNpy(Text(folder, "/i_", i, ".npy")));
      inputs.emplace_back(tensors.emplace_back(ToStock(arrays[i].view())));
    }
    if (!buffer_.empty()) {
      const int64_t size[] = {std::ssize(buffer_)};
      const auto buffer = ToStock({DType::kUInt8, size, buffer_.data()});
      PTERON_RETURN_IF_ERROR(StatusOf(Current().set_output(method_, buffer, 0)));
    }
    const auto outputs = Current().execute(method_, inputs);
    PTERON_RETURN_IF_ERROR(StatusOf(outputs.error()));
    outputs_ = *outputs;
    // No output may depend on these any longer.
    for (converter::Array& array : arrays) std::ranges::fill(array.bytes, std::byte{0x55});
    if (!buffer_.empty())
      std::cout << (outputs_[0].toTensor().const_data_ptr() == buffer_.data()) << "\n";
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor output = FromStock(outputs_[i].toTensor());
      const Rope elements = Rope::Borrow({{output.as<std::byte>(), output.view().byte_size()}});
      PTERON_RETURN_IF_ERROR(
          WriteFile(Text(folder, "/output_", i, ".npy"),
                    converter::EncodeNpy(output.dtype, output.shape.span(), elements)));
    }
    return absl::OkStatus();
  }

  std::string path_;
  std::vector<std::string> data_;
  Module::LoadMode mode_ = Module::LoadMode::File;
  std::string module_;
  std::string method_ = "forward";
  et::BackendOptions<2> options_;
  std::vector<std::byte> buffer_;
  std::map<std::string, Module> modules_;
  std::vector<et::EValue> outputs_;
  bool feeds_ = false;
};

absl::Status RunCalls(const char* path, std::span<char*> words) {
  et::register_pal(et::PalImpl::create(
      [](et_timestamp_t, et_pal_log_level_t, const char*, const char*, size_t, const char* message,
         size_t length) { logged.append(message, length).append("\n"); },
      __FILE__));
  App app(path);
  for (const char* word : words) PTERON_RETURN_IF_ERROR(app.Follow(word));
  return absl::OkStatus();
}

}  // namespace
}  // namespace pteron

int main(int argc, char** argv) {
  const absl::Status status = argc < 2 ? pteron::Invalid("usage: PROGRAM [FLAG | FOLDER]...")
                                       : pteron::RunCalls(argv[1], {argv + 2, argv + argc});
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
