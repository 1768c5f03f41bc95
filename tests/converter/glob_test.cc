#include "converter/quantize/glob.h"

#include <random>

#include "tests/support.h"

#ifdef __GLIBC__
#include <fnmatch.h>
#endif

namespace pteron::test {
namespace {

using converter::MatchesGlob;

TEST(Glob, TakesTheUsualPatterns) {
  EXPECT_TRUE(MatchesGlob("*.attn.*", "/layers/0.attn.weight"));
  EXPECT_TRUE(MatchesGlob("layer[0-3].?", "layer2.w"));
  EXPECT_FALSE(MatchesGlob("layer[!0-3]*", "layer2.w"));
  EXPECT_TRUE(MatchesGlob("a\\[0]", "a[0]"));
  EXPECT_FALSE(MatchesGlob("*a*a*a*a*a*a*a*a*a*a*b", std::string(10000, 'a')));
}

#ifdef __GLIBC__
TEST(Glob, AgreesWithTheCLibrary) {
  std::mt19937 random(1);
  const auto draw = [&](const std::vector<std::string>& pieces) {
    std::string text;
    for (size_t count = random() % 6; count > 0; --count) text += pieces[random() % pieces.size()];
    return text;
  };
  int matches = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const std::string pattern =
        draw({"a", "b", "*", "*", "?", "\\*", "]", "[ab]", "[!a]", "[^b-c]", "[]a]", "[a-]"});
    const std::string name = draw({"a", "a", "b", "c", "*", "]", "-", "/"});
    const bool expected = fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    ASSERT_EQ(MatchesGlob(pattern, name), expected) << pattern << " on " << name;
    matches += expected ? 1 : 0;
  }
  EXPECT_GT(matches, 1000);
}
#endif

}  // namespace
}  // namespace pteron::test
