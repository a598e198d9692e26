#include "engines/flags.hpp"
#include "engines/metrics.hpp"
#include "support.hpp"

namespace davit::engines {
namespace {

TEST(Metrics, AddsSeriesButNeverAliases) {
  EXPECT_EQ(read_metrics("vllm:num_requests_running{a=\"} 9\"} 2\nvllm:num_requests_running{a=\"b\"} 3 170\n").running,
            5);
  EXPECT_EQ(read_metrics("sglang:num_running_reqs 2\nsglang_num_running_reqs 2\n").running, 2);
}

TEST(Metrics, WhatIsMissingOrNotANumberIsUnknown) {
  for (const char* page : {"", "vllm:num_requests_running NaN", "vllm:num_requests_running_max 3"}) {
    EXPECT_FALSE(read_metrics(page).running) << page;
  }
}

TEST(Flags, TheMemoryShareIsPassedOnlyWhereItIsUnderstoodAndMissing) {
  EXPECT_EQ(missing_memory_flag({"/opt/bin/vllm", "serve"}), "--gpu-memory-utilization");
  EXPECT_EQ(missing_memory_flag({"python3", "-m", "sglang.launch_server"}), "--mem-fraction-static");
  EXPECT_EQ(missing_memory_flag({"vllm", "serve", "--gpu_memory_utilization=0.2"}), "");
  EXPECT_EQ(missing_memory_flag({"sh", "-c", "vllm serve"}), "");
}

}  // namespace
}  // namespace davit::engines
