#include "engines/flags.hpp"

#include "support.hpp"

namespace davit::engines {
namespace {

TEST(Flags, CacheEventsAreAskedForInEachEnginesOwnWords) {
  EXPECT_EQ(missing_events_flag({"vllm", "serve"}, "", 1, 2),
            R"(--kv-events-config={"enable_kv_cache_events":true,"endpoint":"tcp://*:1","publisher":"zmq",)"
            R"("replay_endpoint":"tcp://*:2"})");
  EXPECT_EQ(missing_events_flag({"python", "-m", "sglang.launch_server"}, "", 1, 0),
            R"(--kv-events-config={"endpoint":"tcp://*:1","publisher":"zmq"})");
  EXPECT_EQ(missing_events_flag({"vllm", "--kv_events_config", "{}"}, "", 1, 2), "");
  EXPECT_EQ(missing_events_flag({"llama-server"}, "", 1, 2), "");
  EXPECT_EQ(missing_events_flag({"sglang", "serve"}, "127.1.2.3", 1, 2),
            R"(--kv-events-config={"endpoint":"tcp://[::ffff:127.1.2.3]:1","publisher":"zmq",)"
            R"("replay_endpoint":"tcp://[::ffff:127.1.2.3]:2"})");
  EXPECT_THAT(entrypoint_of("vllm/vllm-openai-cpu:v0.36.0"), ElementsAre("vllm"));
  EXPECT_THAT(entrypoint_of("lmcache/vllm-openai:latest"), ElementsAre("vllm"));
  EXPECT_THAT(entrypoint_of("vllm-openai.example.com/other"), ElementsAre());
}

TEST(Flags, TheMemoryShareIsPassedOnlyWhereItIsUnderstoodAndMissing) {
  EXPECT_EQ(missing_memory_flag({"/opt/bin/vllm", "serve"}), "--gpu-memory-utilization");
  EXPECT_EQ(missing_memory_flag({"python3", "-m", "sglang.launch_server"}), "--mem-fraction-static");
  EXPECT_EQ(missing_memory_flag({"vllm", "serve", "--gpu_memory_utilization=0.2"}), "");
  EXPECT_EQ(missing_memory_flag({"sh", "-c", "vllm serve"}), "");
}

}  // namespace
}  // namespace davit::engines
