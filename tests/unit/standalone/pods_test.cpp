#include "standalone/pods/log_file.hpp"
#include "standalone/pods/substitution.hpp"
#include "support.hpp"

namespace davit::standalone {
namespace {

TEST(Substitution, ExpandsAsKubernetesDoes) {
  EXPECT_EQ(expand_variables("$(A) $$(A) $(B) $A $$ $(A", {{"A", "$(A)1"}}), "$(A)1 $(A) $(B) $A $ $(A");
}

TEST(Substitution, MapsOnlyWholeMountPaths) {
  const StringMap mounts{{"/model", "/X"}, {"/model/lora", "/Y"}};
  EXPECT_EQ(map_mounts("--a=/model/b /model/lora:/model file:///model", mounts), "--a=/X/b /Y:/X file:///X");
  for (const char* text : {"/models", "/opt/model", "org/model", "http://model/a", "$(HOME)/model"}) {
    EXPECT_EQ(map_mounts(text, mounts), text);
  }
}

TEST(Log, AReaderMissesNothingAcrossRotations) {
  const ScratchFolder folder;
  LogWriter writer(folder / "log");
  LogReader reader(folder / "log");
  const std::string filler(8000, 'x');
  for (int number = 0; number < 1500; ++number) {
    writer.write(std::to_string(number));
    writer.write(filler + '\n');
    ASSERT_EQ(without_stamps(reader.read()), fmt::format("{}{}\n", number, filler));
  }
  EXPECT_TRUE(path_exists(folder / "log.1"));
}

}  // namespace
}  // namespace davit::standalone
