// What the fuzzers have found, and the sample files cut at every byte.
#include <algorithm>
#include <random>

#include "kernels/core/kernel.h"
#include "tests/fuzz/targets.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

// The other targets may take any bytes.
bool IsAcceptedAsFile(Bytes bytes) {
  return std::ranges::count_if(FuzzTargets(), [&](const FuzzTarget& target) {
           return target.name != "shape" && target.name != "kernel" && target.name != "rule" &&
                  target.name != "literal" && target.name != "formula" && target.run(bytes);
         }) > 0;
}

// These fail by crashing, above all under the sanitizers.
TEST(Fuzz, NoFindingCrashes) {
  int count = 0;
  for (const std::string& path : FilesIn(SourcePath("tests/data/findings"))) {
    for (const FuzzTarget& target : FuzzTargets()) target.run(AsBytes(ReadAll(path)));
    ++count;
  }
  EXPECT_GT(count, 0);
}

// These take so many arguments that must agree that the fuzzer would otherwise only see refusals.
TEST(Fuzz, RandomBytesRunTheKernelsOfTransformers) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto all = kernels::AllKernels();
  for (const char* name : {"pteron::attention", "pteron::masked_attention",
                           "pteron::windowed_attention", "pteron::rotary", "pteron::write_cache"}) {
    const auto index = std::ranges::find(all, kernels::FindKernel(name)) - all.begin();
    std::string bytes = {static_cast<char>(2 + index / 256), static_cast<char>(index)};
    bytes.resize(200);
    int runs = 0;
    for (int i = 0; i < 100000 && runs < 5; ++i) {
      for (size_t at = 2; at < bytes.size(); ++at) bytes[at] = static_cast<char>(random());
      runs += CallKernel(AsBytes(bytes)) ? 1 : 0;
    }
    EXPECT_EQ(runs, 5) << name;
  }
}

TEST(Fuzz, ASampleOfEachKindIsAcceptedWholeAndRefusedWhenCutAtAnyByte) {
  int count = 0;
  for (const std::string& path : FilesIn(SourcePath("tests/data/samples"))) {
    const std::string file = ReadAll(path);
    ASSERT_TRUE(IsAcceptedAsFile(AsBytes(file))) << path;
    for (size_t size = 0; size < file.size(); ++size)
      ASSERT_FALSE(IsAcceptedAsFile(AsBytes(file).first(size))) << path << " cut to " << size;
    ++count;
  }
  EXPECT_GE(count, 8);
}

}  // namespace
}  // namespace pteron::test
