// What the fuzzers have found, and the sample files cut at every byte.
#include <algorithm>
#include <filesystem>

#include "tests/fuzz/targets.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

// The other targets may take any bytes.
bool IsAcceptedAsFile(Bytes bytes) {
  return std::ranges::count_if(FuzzTargets(), [&](const FuzzTarget& target) {
           return target.name != "shape" && target.name != "kernel" && target.name != "rule" &&
                  target.run(bytes);
         }) > 0;
}

// These fail by crashing, above all under the sanitizers.
TEST(Fuzz, NoFindingCrashes) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("tests/data/findings"))) {
    for (const FuzzTarget& target : FuzzTargets()) target.run(AsBytes(ReadAll(entry.path())));
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Fuzz, ASampleOfEachKindIsAcceptedWholeAndRefusedWhenCutAtAnyByte) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("tests/data/samples"))) {
    const std::string file = ReadAll(entry.path());
    ASSERT_TRUE(IsAcceptedAsFile(AsBytes(file))) << entry.path();
    for (size_t size = 0; size < file.size(); ++size)
      ASSERT_FALSE(IsAcceptedAsFile(AsBytes(file).first(size)))
          << entry.path() << " cut to " << size;
    ++count;
  }
  EXPECT_GE(count, 8);
}

}  // namespace
}  // namespace pteron::test
