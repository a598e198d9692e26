#include "support.hpp"

namespace davit {
namespace {

TEST(Yaml, ReadsScalarsAsKubectlDoes) {
  EXPECT_EQ(to_text(from_yaml("[yes, 'yes', Off, ~, 0x10, 010, 1_000, 1.5, 1.2.3, '7', 10Gi]")),
            R"([true,"yes",false,null,16,8,1000,1.5,"1.2.3","7","10Gi"])");
}

TEST(Yaml, AMergeKeyYieldsToTheMapsOwnMembers) {
  EXPECT_EQ(from_yaml("a: &a {x: 1, z: 2}\nb: {x: 3, <<: *a}")["b"], from_yaml("{x: 3, z: 2}"));
}

TEST(Yaml, RefusesARepeatedKeyAtItsPlace) {
  EXPECT_THAT(error_of(yaml::parse("a: 1\nb: 2\na: 3", "f")), HasSubstr("f:3:1: "));
}

TEST(Yaml, NamesWhatPastingLeavesBehind) {
  EXPECT_THAT(error_of(yaml::parse("a:\u00A01\nb: 2", "f")), HasSubstr("line 1 has a non-breaking space"));
  EXPECT_THAT(error_of(yaml::parse("a:\n\tb: 2", "f")), HasSubstr("not tabs"));
  EXPECT_THAT(error_of(yaml::parse("```yaml\na: 1\n```", "f")), HasSubstr("backticks"));
}

TEST(Yaml, RefusesAliasesThatMultiplyAndNestingWithoutEnd) {
  std::string text = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 40; ++level) text += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  EXPECT_FALSE(yaml::parse(text, "f"));
  EXPECT_FALSE(yaml::parse(std::string(5000, '[') + std::string(5000, ']'), "f"));
}

TEST(Yaml, ReadsBackWhatItWrites) {
  for (const char* text :
       {"", " a", "no", "1e3", "null", "a: b", "- a", "#a", "a #b", "a\nb\n", "\n a", "\t", "é\x01", "'\"\\", "---"}) {
    const Json value{{text, Json::array({text, {{"key", text}}, Json::array(), Json::object()})}};
    EXPECT_EQ(from_yaml(yaml::write(value)), value) << yaml::write(value);
  }
}

}  // namespace
}  // namespace davit
