#include "engines/output.hpp"

#include "support.hpp"

namespace davit::engines {
namespace {

using testing::EndsWith;
using testing::StartsWith;

// What vLLM 0.32.0 and llama.cpp wrote, with other paths.
std::string log_of(const std::string& name) {
  return read_file(fs::path(DAVIT_TEST_DATA) / "engine-logs" / (name + ".log")).value();
}

std::string repeated(std::string_view line, size_t count) { return join(Strings(count, std::string(line)), ""); }

TEST(RootCause, OfAnEngineThatDiesWhileStarting) {
  EXPECT_EQ(root_cause(log_of("vllm-wrong-flag")), "vllm: error: unrecognized arguments: --no-such-flag");
  EXPECT_THAT(root_cause(log_of("vllm-too-little-memory")),
              testing::AllOf(StartsWith("ValueError: Available memory on node 0"), EndsWith("other processes.")));
  EXPECT_THAT(root_cause(log_of("vllm-long-context")),
              testing::AllOf(StartsWith("ValidationError: 1 validation error for ModelConfig: Value error, User-spec"),
                             EndsWith("out-of-bounds error.")));
  EXPECT_THAT(root_cause(log_of("llama-bad-file")), HasSubstr("invalid magic characters"));
}

TEST(RootCause, OfAKilledEngineIsNotAnEarlierRequestsError) {
  std::string log = log_of("vllm-killed");
  const std::string death = "[shutdown] MPClient: engine core exited unexpectedly; starting cleanup";
  EXPECT_EQ(root_cause(log), death);
  log.insert(log.find('\n', log.find("400 Bad Request")) + 1,
             "(APIServer pid=1) ERROR 12-30 06:41:00 [serving.py:1] ValueError: the prompt is too long\n");
  log += repeated("INFO:     127.0.0.1:1 - \"POST /v1/completions HTTP/1.1\" 500 Internal Server Error\n", 200);
  EXPECT_EQ(root_cause(log), death);
}

TEST(RootCause, OutlastsThePollsThatADyingServerAnswers) {
  const std::string polls = repeated(
      "INFO:     127.0.0.1:1 - \"GET /metrics HTTP/1.1\" 200 OK\n"
      "INFO:     127.0.0.1:1 - \"GET /v1/models HTTP/1.1\" 200 OK\n",
      100);
  EXPECT_THAT(root_cause(log_of("vllm-killed") + polls), HasSubstr("engine core exited unexpectedly"));
  EXPECT_EQ(root_cause("(Worker pid=1) OSError: no room\n" + polls + "Worker proc died unexpectedly\n" + polls),
            "OSError: no room");
}

TEST(RootCause, IsNoneWhereTheEngineWentOnAfterAnError) {
  EXPECT_EQ(root_cause("\x1b[1;36m(Worker pid=1)\x1b[0m OSError: no room\r\nbye"), "OSError: no room");
  EXPECT_EQ(root_cause("OSError: no room\n" + repeated("INFO:     a request\n", 100)), "");
  EXPECT_EQ(root_cause("OSError: no room\n" + repeated("INFO:     ::1:1 - \"GET /health HTTP/1.1\" 200 OK\n", 100)),
            "");
  EXPECT_EQ(root_cause("OSError: no room\nINFO:     Application startup complete.\n"), "");
  EXPECT_EQ(root_cause(""), "");
  EXPECT_EQ(root_cause("\xff\n\n\r"), "");
}

TEST(LastActivity, PassesOverPrefixesWarningsAndStackTraces) {
  const std::string log = log_of("vllm-too-little-memory");
  EXPECT_EQ(last_activity(log.substr(0, log.find("Process EngineCore:"))), "Using LBHNC KV cache layout.");
  EXPECT_EQ(last_activity(log.substr(0, log.find('\n'))), "");
  EXPECT_EQ(last_activity("Loading: 1%\rLoading: 2%\n"), "Loading: 2%");
}

}  // namespace
}  // namespace davit::engines
