#include "engines/ranks.hpp"

#include "support.hpp"

namespace davit::engines {
namespace {

Strings rank_words(std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  return {words.begin(), words.end()};
}

std::string added_to(std::string_view line, std::optional<std::int64_t> gpus = 8, bool is_ipv6 = false) {
  const Result<Strings> flags = missing_rank_flags(rank_words(line), {2, gpus, "$(R)", "$(H)", "$(P)", is_ipv6});
  return flags ? join(*flags, " ") : flags.error().text();
}

TEST(RankFlags, VllmGetsAStageOnEachNode) {
  EXPECT_EQ(added_to("vllm serve m"),
            "--tensor-parallel-size=8 --pipeline-parallel-size=2 --nnodes=2 --node-rank=$(R) --master-addr=$(H) "
            "--master-port=$(P)");
}

TEST(RankFlags, SglangSharesEachLayerAmongAllGpus) {
  EXPECT_EQ(added_to("python3 -m sglang.launch_server"),
            "--tensor-parallel-size=16 --nnodes=2 --node-rank=$(R) --dist-init-addr=$(H):$(P)");
  EXPECT_THAT(added_to("sglang serve --tp 16 --dp 16 --enable-dp-attention"), testing::StartsWith("--nnodes"));
}

TEST(RankFlags, ASizeThatIsLeftOutMakesUpTheRest) {
  for (const auto& [given, rest] : {std::pair("-tp 4", "--pipeline-parallel-size=4 --nnodes"),
                                    {"--tensor_parallel_size=16", "--nnodes"},
                                    {"-pp 2", "--tensor-parallel-size=8 --nnodes"},
                                    {"-dp 16", "--tensor-parallel-size=1 --nnodes"},
                                    {"-tp $(TP)", "--nnodes"},
                                    {"--config c.yaml", "--nnodes"}}) {
    EXPECT_THAT(added_to(fmt::format("vllm serve {}", given)), testing::StartsWith(rest)) << given;
  }
}

TEST(RankFlags, WhatCannotWorkIsRefusedWithItsNumbers) {
  for (const auto& [line, saying] :
       {std::pair("vllm serve -tp 6", "(tensor 6) make 6 ranks, but 2 nodes with 8 GPUs each have 16"),
        {"sglang serve --tp-size 16 --pp-size 2", "(tensor 16 x pipeline 2) make 32 ranks"},
        {"vllm serve --nnodes 3", "a replica has 2 nodes, but --nnodes is 3"},
        {"vllm serve --node-rank 0", "rank is \"0\" for all 2 nodes"},
        {"sglang serve --dist-init-addr a:1", "first node is \"a:1\""},
        {"vllm serve --distributed-executor-backend=ray", "no Ray cluster"},
        {"python -m vllm.entrypoints.openai.api_server", "`vllm serve`"}}) {
    EXPECT_THAT(added_to(line), HasSubstr(saying));
  }
  EXPECT_THAT(added_to("vllm serve", std::nullopt), HasSubstr("make 1 rank, which 2 nodes cannot share"));
}

TEST(RankFlags, VllmHasNoPipelineWhereItTransfersCache) {
  const RankLayout prefill{.nodes = 2, .gpus_per_node = 8, .sends_cache = true};
  const RankLayout decoder{.nodes = 2, .gpus_per_node = 8, .receives_cache = true};
  EXPECT_THAT(join(missing_rank_flags({"vllm"}, decoder).value(), " "),
              testing::StartsWith("--tensor-parallel-size=16 --nnodes"));
  EXPECT_THAT(error_of(missing_rank_flags({"vllm", "-tp=8"}, prefill)), HasSubstr("tensor-parallel size to 16"));
  const Strings pushing{"vllm", "-pp=2", "--kv-transfer-config.kv_connector=NixlPushConnector"};
  EXPECT_TRUE(missing_rank_flags(pushing, prefill));
  EXPECT_FALSE(missing_rank_flags(pushing, decoder));
}

TEST(RankFlags, FlagsWrittenForLeaderWorkerSetStay) {
  const std::string line = "sglang serve --tp 16 --nnodes $(N) --node-rank $(I) --dist-init-addr $(A):20000";
  EXPECT_EQ(added_to(line), "");
  EXPECT_EQ(rendezvous_port_of(rank_words(line)), 20000);
  EXPECT_EQ(added_to("sh -c vllm"), "");
}

TEST(RankFlags, OnlyTheLeaderHasAnAddressToPutInBrackets) {
  const Strings flags = rank_words(added_to("sglang serve", 8, true));
  EXPECT_EQ(flags.back(), "--dist-init-addr=[$(H)]:$(P)");
  EXPECT_EQ(worker_arguments({"sglang"}, flags).back(), "--dist-init-addr=$(H):$(P)");
}

TEST(RankFlags, VllmsWorkersStartNoServer) {
  EXPECT_THAT(worker_arguments({"vllm", "--api-server-count=4"}, {"--api-server-count=4"}),
              ElementsAre("--api-server-count=4", "--headless", "--api-server-count=0"));
}

}  // namespace
}  // namespace davit::engines
