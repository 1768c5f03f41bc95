#include <random>

#include "cord/atomic_file.h"
#include "cord/rope.h"
#include "cord/rope_set.h"
#include "tests/support.h"

namespace pteron::test {
namespace {

std::string Flatten(const Rope& rope, uint64_t block_size) {
  std::string flat;
  Must(rope.ForEachBlock(block_size, [&](Bytes block) {
    flat += AsText(block);
    return absl::OkStatus();
  }));
  return flat;
}

Producer ProducerOf(const std::string& text, int* calls = nullptr) {
  return [text, calls](uint64_t offset, MutableBytes out) {
    if (calls != nullptr) ++*calls;
    std::copy_n(AsBytes(text).data() + offset, out.size(), out.data());
    return absl::OkStatus();
  };
}

TEST(Rope, AgreesWithAFlatBuffer) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    Rope rope;
    std::string flat;
    for (int piece = 0; piece < 10; ++piece) {
      std::string text(random() % 1200, '\0');
      for (char& c : text) c = static_cast<char>(random());
      switch (random() % 5) {
        case 0:
          rope.AppendCopy(AsBytes(text));
          break;
        case 1:
          rope.AppendBorrowed(SharedBytes::Own(text));
          break;
        case 2:
          rope.AppendProduced(text.size(), ProducerOf(text));
          break;
        case 3:
          text = flat;
          rope.Append(Rope(rope));
          break;
        default:
          text.assign(-flat.size() % 64, '\0');
          rope.AlignTo(64);
      }
      flat += text;
    }
    ASSERT_EQ(Flatten(rope, 1 + random() % 999), flat);
    const size_t offset = random() % (flat.size() + 1);
    std::string part(random() % (flat.size() - offset + 1), '\0');
    Must(rope.Read(offset, std::as_writable_bytes(std::span(part))));
    ASSERT_EQ(part, flat.substr(offset, part.size()));
  }
}

TEST(Rope, ProducesNothingUntilItIsRead) {
  int calls = 0;
  Rope piece;
  piece.AppendProduced(3, ProducerOf("abc", &calls));
  Rope joined = piece;
  joined.Append(piece);
  EXPECT_EQ(calls, 0);
  EXPECT_EQ(Flatten(joined, 100), "abcabc");
}

TEST(RopeSet, StoresEqualRopesOnceAndTellsApartThoseThatDifferAtTheEnd) {
  const std::string start(100000, 'x');
  RopeSet set(16);
  const uint64_t first = Must(set.Add(Rope::Copy(AsBytes(start + "a"))));
  const uint64_t second = Must(set.Add(Rope::Copy(AsBytes(start + "b"))));
  EXPECT_EQ(second, first + 100016);
  EXPECT_EQ(Must(set.Add(Rope::Copy(AsBytes(start + "a")))), first);
  EXPECT_EQ(Must(set.Add(Rope::Copy(AsBytes(start + "b")))), second);
}

TEST(AtomicFile, KeepsTheOldFileAndLeavesNoOtherWhenAProducerFails) {
  const TempFolder folder;
  WriteAll(folder / "out", "old");
  Rope rope;
  rope.AppendZeros(5 << 20);
  rope.AppendProduced(1, [](uint64_t, MutableBytes) { return Invalid("no more"); });
  EXPECT_THAT(ErrorOf(WriteFile(folder / "out", rope)), testing::HasSubstr("no more"));
  EXPECT_EQ(ReadAll(folder / "out"), "old");
  EXPECT_EQ(CountFiles(folder.path()), 1);
}

TEST(AtomicFile, LeavesAMappingOfTheOldFileAsItWas) {
  const TempFolder folder;
  WriteAll(folder / "out", "old");
  const SharedBytes mapped = Must(MapFile(folder / "out"));
  Must(WriteFile(folder / "out", Rope::Copy(AsBytes("newer"))));
  EXPECT_EQ(AsText(mapped.bytes), "old");
  EXPECT_EQ(ReadAll(folder / "out"), "newer");
}

}  // namespace
}  // namespace pteron::test
