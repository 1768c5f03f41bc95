// Two sessions at once on one pool, whose threads the app is told about.
// Usage: shared_pool digits.pte
#include <pteron/session.h>

#include <atomic>
#include <future>
#include <iostream>

namespace {

bool RunBatch(const pteron::Program& program, const std::shared_ptr<pteron::ThreadPool>& pool) {
  auto session = pteron::Session::Create(program, {.executor = pool});
  const int64_t shape[] = {256, 1, 8, 8};
  const std::vector<float> images(256 * 8 * 8);
  return session.ok() && session->Run({{pteron::DType::kFloat32, shape, images.data()}}).ok();
}

}  // namespace

int main(int argc, char** argv) {
  // With JNI, these would call AttachCurrentThread and DetachCurrentThread.
  std::atomic<int> attached = 0;
  std::atomic<int> detached = 0;
  auto pool = pteron::ThreadPool::Create(
      {.threads = 3, .on_start = [&](int) { ++attached; }, .on_stop = [&](int) { ++detached; }});
  const auto program = pteron::Program::Open(argc > 1 ? argv[1] : "digits.pte");
  if (!pool.ok() || !program.ok()) {
    std::cerr << (pool.ok() ? program.status() : pool.status()).message() << "\n";
    return 1;
  }

  std::future<bool> other =
      std::async(std::launch::async, [&] { return RunBatch(*program, *pool); });
  const int ran = int{RunBatch(*program, *pool)} + int{other.get()};
  pool->reset();
  std::cout << "attached " << attached << ", ran " << ran << ", detached " << detached << "\n";
}
