#include <filesystem>
#include <fstream>

#include "base/bytes.h"
#include "base/os/files.h"
#include "base/pages.h"
#include "pteron/session.h"
#include "tests/support.h"

#if PTERON_HAS_UNIX_PROCESSES
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace pteron::test {
namespace {

using testing::HasSubstr;

std::vector<float> Classify(const Program& program) {
  Session session = Must(Session::Create(program));
  return FloatsOf(Must(session.Run({Images(1).view()}))[0]);
}

TEST(Program, OpensFromEverySourceInEveryModeAtAnyOffset) {
  const std::string file = ReadAll(DigitsProgram());
  const std::vector<float> expected = Classify(Must(Program::Open(DigitsProgram())));
  const TempFolder folder;
  for (const size_t offset : {0, 1, 4, 16, 4096, 5003, 70000}) {
    const std::string archive = std::string(offset, 'x') + file + "trailer";
    WriteAll(folder / "archive", archive);
    for (const LoadMode mode :
         {LoadMode::kMap, LoadMode::kPrefetch, LoadMode::kLock, LoadMode::kRead}) {
      const int descriptor = os::OpenToRead(folder / "archive");
      const auto program = Program::Open(Source::Descriptor(descriptor, offset, file.size()),
                                         {.mode = mode, .verify_checksums = true});
      os::Close(descriptor);
#ifdef __EMSCRIPTEN__
      if (mode == LoadMode::kLock) {
        EXPECT_THAT(ErrorOf(program), HasSubstr("cannot lock"));
        continue;
      }
#endif
      EXPECT_EQ(Classify(Must(program)), expected);
      EXPECT_EQ(
          Classify(Must(Program::Open(Source::Memory(AsBytes(archive).subspan(offset, file.size())),
                                      {.mode = mode}))),
          expected);
    }
  }
}

TEST(Program, ABadFileGivesTheSameErrorByPathDescriptorAndMemory) {
  const std::string file = ReadAll(DigitsProgram());
  const TempFolder folder;
  for (const std::string& bad : {std::string(), std::string("hello, world"), file.substr(0, 20),
                                 file.substr(0, 300), file.substr(0, file.size() - 1)}) {
    WriteAll(folder / "bad", bad);
    const std::string expected = ErrorOf(Program::Open(folder / "bad"));
    ASSERT_THAT(expected, testing::StartsWith(folder / "bad: "));
    const int descriptor = os::OpenToRead(folder / "bad");
    for (Source source : {Source::Descriptor(descriptor), Source::Memory(AsBytes(bad))}) {
      source.path = folder / "bad";
      EXPECT_EQ(ErrorOf(Program::Open(source)), expected);
    }
    os::Close(descriptor);
  }
}

#if PTERON_HAS_UNIX_PROCESSES
TEST(Program, AFailedLockNamesTheLimit) {
  if (kSanitized) GTEST_SKIP() << "sanitizers make mlock do nothing";
  const auto lock_without_privilege = [] {
    const int descriptor = os::OpenToRead(DigitsProgram());
    const rlimit limit{4096, 4096};
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || (geteuid() == 0 && setuid(65534) != 0)) _exit(1);
    std::fputs(
        ErrorOf(Program::Open(Source::Descriptor(descriptor), {.mode = LoadMode::kLock})).c_str(),
        stderr);
    _exit(0);
  };
  EXPECT_EXIT(lock_without_privilege(), testing::ExitedWithCode(0), "RLIMIT_MEMLOCK");
}

TEST(Program, LoadingTouchesNoPageOfPackedWeights) {
  const std::string file = ReadAll(DigitsProgram());
  const size_t page = getpagesize();
  // The last 30 KiB are weights.
  const size_t readable = (file.size() - 30000 + page - 1) / page * page;
  if (readable >= file.size()) GTEST_SKIP() << "pages are larger than the model";
  auto* memory = static_cast<std::byte*>(
      mmap(nullptr, file.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memcpy(memory, file.data(), file.size());
  ASSERT_EQ(mprotect(memory + readable, file.size() - readable, PROT_NONE), 0);
  EXPECT_EQ(ErrorOf(Session::Create(Must(Program::Open(Source::Memory({memory, file.size()}))))),
            "ok");
  munmap(memory, file.size());
}
#endif

TEST(Program, WhatExceedsTheAddressSpaceIsRefused) {
  if (sizeof(void*) == 8) GTEST_SKIP() << "no file is that large";
  constexpr uint64_t kFar = uint64_t{5} << 30;
  const std::string program = ReadAll(DigitsProgram());
  const TempFolder folder;
  WriteAll(folder / "sparse", "");
  std::filesystem::resize_file(folder / "sparse", kFar);
  std::ofstream(folder / "sparse", std::ios::binary | std::ios::app) << program;
  const auto refusal = HasSubstr("5.0 GiB is too large for a 32-bit process");
  EXPECT_THAT(ErrorOf(Program::Open(folder / "sparse")), refusal);
  EXPECT_THAT(ErrorOf(Pages().Reserve(kFar)), refusal);
  EXPECT_THAT(ErrorOf(Pages().ReserveSparse(kFar, kFar)), refusal);
  // A part of it may still be loaded.
  const int descriptor = os::OpenToRead(folder / "sparse");
  // QEMU 7 cuts the offset of a mapping to 32 bits.
  const OpenOptions options{.mode = IsEmulated() ? LoadMode::kRead : LoadMode::kMap};
  EXPECT_EQ(Classify(Must(Program::Open(Source::Descriptor(descriptor, kFar), options))),
            Classify(Must(Program::Open(DigitsProgram()))));
  os::Close(descriptor);
}

TEST(Program, ChecksTheChecksumOnlyOnRequest) {
  std::string file = ReadAll(DigitsProgram());
  file.back() ^= 1;
  EXPECT_EQ(ErrorOf(Program::Open(Source::Memory(AsBytes(file)))), "ok");
  EXPECT_THAT(ErrorOf(Program::Open(Source::Memory(AsBytes(file)), {.verify_checksums = true})),
              HasSubstr("checksum"));
}

TEST(Program, ACopyThatWasReadInSurvivesTruncation) {
  const TempFolder folder;
  WriteAll(folder / "model", ReadAll(DigitsProgram()));
  const Program program = Must(Program::Open(folder / "model", {.mode = LoadMode::kRead}));
  WriteAll(folder / "model", "");
  EXPECT_EQ(Classify(program), Classify(Must(Program::Open(DigitsProgram()))));
}

TEST(Program, ListsItsMethodsAndSignature) {
  const Program program = Must(Program::Open(DigitsProgram()));
  EXPECT_THAT(program.method_names(), testing::ElementsAre("forward"));
  EXPECT_EQ(program.recorded_threads(), 0U);
  const Signature signature = Must(program.signature());
  EXPECT_EQ(signature.inputs.at(0).name, "image");
  EXPECT_EQ(signature.outputs.at(0).TypeText(), "float32[batch, 10]");
  EXPECT_THAT(ErrorOf(program.signature("other")),
              HasSubstr("no method 'other'; the program has 'forward'"));
}

}  // namespace
}  // namespace pteron::test
