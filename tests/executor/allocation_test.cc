#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "pteron/builder.h"
#include "pteron/c_api.h"
#include "pteron/session.h"
#include "tests/support.h"

namespace {
std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> first_failing = -1;
std::atomic<int64_t> last_failing = -1;

bool NextAllocationFails() {
  const int64_t number = allocations++;
  return number >= first_failing && number <= last_failing;
}
}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
  if (NextAllocationFails()) throw std::bad_alloc();
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* pointer) noexcept { std::free(pointer); }
[[gnu::noinline]] void operator delete(void* pointer, size_t /*size*/) noexcept {
  std::free(pointer);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void* mmap(void* address, size_t size, int protection, int flags, int file,
                      off_t offset) noexcept {
  static const auto kReal = reinterpret_cast<decltype(&mmap)>(dlsym(RTLD_NEXT, "mmap64"));
  if (!NextAllocationFails()) return kReal(address, size, protection, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}

namespace pteron::test {
namespace {

TEST(Allocation, ARunAtARepeatedShapeAllocatesNothing) {
  Session session = Must(Session::Create(Must(Program::Open(DigitsProgram())), {.threads = 2}));
  const Images images(30);
  Must(session.Run({images.view()}));
  const int64_t before = allocations;
  ASSERT_GT(before, 0);
  for (int run = 0; run < 3; ++run) Must(session.Run({images.view()}));
  EXPECT_EQ(allocations, before);
}

TEST(Allocation, RandomNumbersAllocateNothing) {
  const TempFolder folder;
  ProgramBuilder builder;
  const ProgramBuilder::Value noise = builder.AddTensor(DType::kFloat32, {5000});
  builder.CallOperator("aten::randn.out", {builder.AddIntegers({5000})}, {noise});
  builder.AddOutput(noise);
  Must(builder.Write(folder / "noise.pte"));
  Session session =
      Must(Session::Create(Must(Program::Open(folder / "noise.pte")), {.threads = 2}));
  const auto draw = [&] {
    return Must(session.Run(std::span<const TensorView>()))[0].elements<float>()[0];
  };
  const float first = draw();
  const int64_t before = allocations;
  EXPECT_NE(draw(), first);
  EXPECT_EQ(allocations, before);
}

// Calls `attempt` with each of its allocations failing in turn, first alone and then with all that
// follow. `prepare` comes before each attempt, and `check` after it.
void FailEachAllocation(absl::FunctionRef<void()> prepare,
                        absl::FunctionRef<absl::Status()> attempt,
                        absl::FunctionRef<void(const absl::Status&)> check) {
  int failures = 0;
  for (const int64_t further : {0, 1 << 30}) {
    for (int64_t number = 0, made = 1; number < made; ++number) {
      prepare();
      const int64_t start = allocations;
      first_failing = start + number;
      last_failing = start + number + further;
      const absl::Status status = attempt();
      last_failing = -1;
      made = allocations - start + (status.ok() ? 0 : 1);
      // A sort does without the buffer that it cannot have.
      ASSERT_TRUE(status.ok() || absl::IsResourceExhausted(status)) << number << ": " << status;
      failures += status.ok() ? 0 : 1;
      check(status);
    }
  }
  EXPECT_GT(failures, 0);
}

class FailingAllocations : public testing::TestWithParam<const char*> {
 protected:
  std::vector<float> Result() { return FloatsOf(Must(session.Run({input}))[0]); }

  const Source source{SourcePath(Text("tests/data/0.1/", GetParam(), ".pte"))};
  const SessionOptions options{.threads = 1};
  const std::vector<int64_t> shape = {2, 2, 4, 4};
  const std::vector<float> elements = RandomFloats(64);
  const TensorView input{DType::kFloat32, shape, elements.data()};
  Program program = Must(Program::Open(source));
  Session session = Must(Session::Create(program, options));
  const std::vector<float> expected = Result();
};

TEST_P(FailingAllocations, InOpeningGiveAStatus) {
  const OpenOptions open;
  FailEachAllocation([] {}, [&] { return Program::Open(source, open).status(); },
                     [](const absl::Status&) {});
  FailEachAllocation([] {}, [&] { return program.signature().status(); },
                     [](const absl::Status&) {});
}

TEST_P(FailingAllocations, InCreatingASessionLeaveTheProgramUsable) {
  FailEachAllocation([&] { program = Must(Program::Open(source)); },
                     [&] { return Session::Create(program, options).status(); },
                     [&](const absl::Status&) {
                       session = Must(Session::Create(program, options));
                       EXPECT_EQ(Result(), expected);
                     });
}

TEST_P(FailingAllocations, InARunLeaveTheSessionUsableAndItsStateAsItWas) {
  // At an odd address, the input is copied.
  std::vector<char> shifted(1 + input.byte_size());
  const TensorView odd{input.dtype, shape, std::memcpy(&shifted[1], input.data, input.byte_size())};
  FailEachAllocation([&] { session = Must(Session::Create(program, options)); },
                     [&] { return session.Run({odd}).status(); },
                     [&](const absl::Status& status) {
                       if (status.ok()) return;
                       EXPECT_EQ(Result(), expected);
                     });
}

TEST_P(FailingAllocations, InTheCApiLeaveItsHandlesUsable) {
  pteron_program* opened = nullptr;
  pteron_session* created = nullptr;
  const pteron_tensor given{PTERON_FLOAT32, shape.size(), shape.data(), elements.data()};
  pteron_tensor result{};
  const auto finish = [&] {
    pteron_error* error = nullptr;
    if (opened == nullptr) error = pteron_program_open(source.path.c_str(), nullptr, &opened);
    if (error == nullptr && created == nullptr)
      error = pteron_session_create(opened, nullptr, &created);
    if (error == nullptr) error = pteron_session_run(created, &given, 1, &result, 1, nullptr);
    const auto code = static_cast<absl::StatusCode>(pteron_error_code(error));
    pteron_error_free(error);
    return absl::Status(code, "");
  };
  FailEachAllocation(
      [] {}, finish,
      [&](const absl::Status& status) {
        if (!status.ok()) Must(finish());
        EXPECT_EQ(FloatsOf({DType::kFloat32, {result.shape, result.rank}, result.data}), expected);
        pteron_session_free(std::exchange(created, nullptr));
        pteron_program_free(std::exchange(opened, nullptr));
      });
}

INSTANTIATE_TEST_SUITE_P(EachRunner, FailingAllocations,
                         testing::Values("varied-native", "counter-native", "small-portable",
                                         "small-xnnpack"));

TEST(Allocation, APoolThatCannotStartGivesAStatus) {
  // The workers allocate too, to say that there is no such CPU.
  const ThreadPoolOptions options{.threads = 3, .cpus = {ThreadPool::kMaxThreads - 1}};
  FailEachAllocation([] {}, [&] { return ThreadPool::Create(options).status(); },
                     [](const absl::Status&) {});
}

TEST(Allocation, TheMessageNamesTheFile) {
  const Source source(DigitsProgram());
  const OpenOptions options;
  first_failing = last_failing = allocations.load();
  const absl::Status status = Program::Open(source, options).status();
  EXPECT_EQ(ErrorOf(status), source.path + ": out of memory");
}

TEST(Allocation, TenThousandCyclesLeakNoMemoryMappingDescriptorOrThread) {
  const Images images(1);
  const auto cycle = [&](int count) {
    for (int i = 0; i < count; ++i) {
      const Program program = Must(
          Program::Open(DigitsProgram(), {.mode = i % 2 == 0 ? LoadMode::kMap : LoadMode::kRead}));
      Must(Must(Session::Create(program, {.threads = 2})).Run({images.view()}));
    }
  };
  const auto mappings = [] { return std::ranges::count(ReadAll("/proc/self/maps"), '\n'); };
  cycle(100);
  const auto old_mappings = mappings();
  const int descriptors = CountFiles("/proc/self/fd");
  const int threads = CountFiles("/proc/self/task");
  const size_t heap = mallinfo2().uordblks;
  cycle(10000);
  // The allocator's caches vary a little; a leak of its smallest block would add 320,000 bytes.
  EXPECT_LT(mallinfo2().uordblks, heap + 100000);
  EXPECT_EQ(mappings(), old_mappings);
  EXPECT_EQ(CountFiles("/proc/self/fd"), descriptors);
  // The kernel may list the last thread for a moment after it was joined.
  EXPECT_LE(CountFiles("/proc/self/task"), threads + 1);
}

}  // namespace
}  // namespace pteron::test
