#include "engines/metrics.hpp"

#include "support.hpp"

namespace davit::engines {
namespace {

EngineMetrics read(std::string_view page) { return read_metrics(page).value(); }

TEST(Metrics, EveryEngineGivesTheSameReading) {
  for (const char* page : {
           "vllm:num_requests_running 2\nvllm:num_requests_waiting 3\nvllm:kv_cache_usage_perc 0.5\n"
           "vllm:gpu_cache_usage_perc 0.5\nvllm:cache_config_info{block_size=\"16\",num_gpu_blocks=\"10\"} 1.0\n",
           "vllm:num_requests_running 2\r\nvllm:num_requests_waiting 3e0\r\nvllm:gpu_cache_usage_perc .5\r\n"
           "vllm:cache_config_info{ hash_block_size=\"1\", num_gpu_blocks=\"10\", block_size=\"16\", } 1\r\n",
           "sglang:num_running_reqs{tp_rank=\"0\"} 2\nsglang:num_running_reqs{tp_rank=\"1\"} 2\n"
           "sglang:num_queue_reqs 3\nsglang:token_usage 0.5\nsglang:max_total_num_tokens 160",
           "sglang_num_running_reqs 2\nsglang_num_queue_reqs 3\nsglang_token_usage 0.5\n"
           "sglang_cache_config_info{page_size=\"1\",num_pages=\"160\"} 1",
           "trtllm_num_requests_running 2\ntrtllm_num_requests_waiting 3\ntrtllm_kv_cache_utilization 0.5\n"
           "trtllm_kv_cache_tokens_per_block 32\ntrtllm_kv_cache_max_blocks 5",
           "nv_trt_llm_request_metrics{request_type=\"max\"} "
           "64\nnv_trt_llm_request_metrics{request_type=\"scheduled\"} 2\n"
           "nv_trt_llm_request_metrics{request_type=\"waiting\"} 3\n"
           "nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type=\"fraction\"} 0.5\n"
           "nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type=\"tokens_per\"} 32\n"
           "nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type=\"max\"} 5",
       }) {
    const EngineMetrics reading = read(page);
    EXPECT_THAT((std::array{reading.running, reading.waiting, reading.cache_usage, reading.cache_tokens}),
                ElementsAre(2, 3, 0.5, 160))
        << page;
  }
  EXPECT_EQ(read("llamacpp:requests_processing 1\nllamacpp:requests_deferred 4").waiting, 4);
}

TEST(Metrics, TokensThatADecoderFetchedWereNotComputed) {
  const EngineMetrics reading = read(
      "vllm:prefix_cache_queries_total 1000\nvllm:prefix_cache_hits_total 100\n"
      "vllm:external_prefix_cache_hits_total 850\n");
  EXPECT_EQ(reading.computed_tokens, 50);
}

TEST(Metrics, RequestsThatAnSglangDecoderHasNoRoomForAreWaiting) {
  EXPECT_EQ(read("sglang:num_queue_reqs 1\nsglang:num_decode_prealloc_queue_reqs 4\n").waiting, 5);
}

TEST(Metrics, CountsAddUpOverRanksAndSharesDoNot) {
  const EngineMetrics reading = read(
      "vllm:num_requests_running{a=\"} 9\"} 2\nvllm:num_requests_running{a=\"b\"} 3 170\n"
      "vllm:kv_cache_usage_perc{engine=\"0\"} 0.25\nvllm:kv_cache_usage_perc{engine=\"1\"} 0.75\n");
  EXPECT_EQ(reading.running, 5);
  EXPECT_EQ(reading.ranks, 2);
  EXPECT_EQ(reading.cache_usage, 0.5);
}

TEST(Metrics, SglangsRepeatsForEachPriorityAndRankCountOnce) {
  std::string page;
  for (int rank = 0; rank < 4; ++rank) {
    const auto add = [&](std::string_view name, std::string_view priority, int value) {
      page += fmt::format("sglang:{}{{dp_rank=\"{}\",pp_rank=\"0\",priority=\"{}\",tp_rank=\"{}\"}} {}\n", name,
                          rank / 2, priority, rank, value);
    };
    for (const char* name : {"num_running_reqs", "num_queue_reqs"}) {
      add(name, "-1", 1);
      add(name, "", 3);
      add(name, "10", 2);
    }
    add("max_total_num_tokens", "", 100);
  }
  const EngineMetrics reading = read(page);
  EXPECT_THAT((std::array{reading.running, reading.waiting, reading.cache_tokens}), ElementsAre(6, 6, 200));
  EXPECT_EQ(reading.ranks, 2);
  // With no total beside it, the label is one of the user's own.
  EXPECT_EQ(read("sglang:num_queue_reqs{dp_rank=\"0\",priority=\"gold\"} 1\n"
                 "sglang:num_queue_reqs{dp_rank=\"1\",priority=\"gold\"} 2")
                .waiting,
            3);
}

TEST(Metrics, SglangsProgressIsWhatItCountsAtEachStep) {
  const std::string at_the_end = "sglang:generation_tokens_total 900\nsglang:prompt_tokens_total 900\n";
  EXPECT_FALSE(read(at_the_end).progress);
  EXPECT_EQ(read(at_the_end + "sglang:realtime_tokens_total{mode=\"prefill_compute\",tp_rank=\"0\"} 40\n"
                              "sglang:realtime_tokens_total{mode=\"decode\",tp_rank=\"0\"} 2\n")
                .progress,
            42);
}

TEST(Metrics, WhatIsMissingIsUnknownAndWhatIsMalformedIsNamed) {
  for (const char* page : {"", "<html>", "vllm:num_requests_running_max 3\nother NaN"}) {
    EXPECT_FALSE(read(page).running) << page;
  }
  for (const char* value : {" NaN", " -1", " +Inf", " many", "", "{a=\"b\" 1"}) {
    EXPECT_THAT(error_of(read_metrics(fmt::format("vllm:num_requests_waiting{}", value))),
                HasSubstr("vllm:num_requests_waiting has"));
  }
}

TEST(Metrics, TheLatestSeriesNamesTheAdapters) {
  const EngineMetrics reading = read(
      "vllm:lora_requests_info{max_lora=\"2\",running_lora_adapters=\"a\\\"b, c\",waiting_lora_adapters=\"c\"} 20\n"
      "vllm:lora_requests_info{max_lora=\"2\",running_lora_adapters=\"old\",waiting_lora_adapters=\"\"} 10\n");
  EXPECT_THAT(reading.active_adapters, ElementsAre("a\"b", "c"));
  EXPECT_EQ(reading.max_adapters, 2);
}

}  // namespace
}  // namespace davit::engines
