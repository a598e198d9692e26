#include "engines/vllm_memory.hpp"

#include "support.hpp"

namespace davit::engines {
namespace {

constexpr std::uint64_t gibibyte = 1 << 30;
// The shape of Qwen3-8B, whose cache takes 144 KiB for a token.
const std::string qwen =
    "{num_hidden_layers: 36, num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128, hidden_size: 4096, "
    "max_position_embeddings: 40960, torch_dtype: bfloat16}";
constexpr std::uint64_t token_bytes = 144 << 10;

VllmBudget on_gpu(const std::string& config, const Strings& flags = {}) {
  return budget_vllm({from_yaml(config), 16 * gibibyte, flags, true, 80 * gibibyte});
}

TEST(VllmMemory, TheFlagsHoldTheEngineToTheEstimate) {
  const VllmBudget budget = on_gpu(qwen);
  EXPECT_EQ(budget.memory.total(), 18 * gibibyte + 16384 * token_bytes);
  EXPECT_EQ(join(budget.flags, " "),
            "--max-model-len 8192 --max-num-seqs 16 --kv-cache-memory-bytes 2415919104 --gpu-memory-utilization 0.26");
  EXPECT_EQ(on_gpu("{text_config: " + qwen + "}").flags, budget.flags);
}

TEST(VllmMemory, TheEstimateFollowsTheUsersFlags) {
  EXPECT_EQ(on_gpu(qwen, {"--max_model_len=32K"}).memory.cache, 65536 * token_bytes);
  EXPECT_EQ(on_gpu(qwen, {"--kv-cache-dtype", "fp8"}).memory.cache, 8192 * token_bytes);
  EXPECT_EQ(on_gpu(qwen, {"--kv-cache-memory-bytes", "1g"}).memory.cache, 1'000'000'000);
  EXPECT_EQ(on_gpu(qwen, {"--dtype", "float32"}).memory.weights, 32 * gibibyte);
  EXPECT_EQ(on_gpu(qwen, {"-tp", "2", "--pipeline-parallel-size=2"}).memory.weights, 4 * gibibyte);
  const VllmBudget half = on_gpu(qwen, {"--gpu-memory-utilization", "0.5", "--max-model-len", "auto"});
  EXPECT_EQ(half.memory.total(), 40 * gibibyte);
  EXPECT_THAT(half.flags, ElementsAre("--max-num-seqs", "16"));
}

TEST(VllmMemory, AConfigIsReadAsPythonWritesIt) {
  const Json config = parse_model_config(R"({"time_step_limit": [0.0, Infinity], "a": NaN, "n_positions": 512.0,
                                             "n_layer": 1, "n_head": 1, "n_embd": 8})")
                          .value();
  EXPECT_EQ(budget_vllm({config, 1, {}}).flags.at(1), "512");
  EXPECT_THAT(error_of(parse_model_config("[]")), HasSubstr("not a JSON object"));
}

TEST(VllmMemory, OtherShapesOfModel) {
  EXPECT_EQ(on_gpu("{dtype: float32}").memory.weights, 8 * gibibyte);
  EXPECT_EQ(on_gpu("{dtype: float32, quantization_config: {}}").memory.weights, 16 * gibibyte);
  EXPECT_EQ(on_gpu("{n_layer: 12, n_head: 12, n_embd: 768, n_positions: 1024}").memory.cache, 2048 * 12 * 768 * 4);
  EXPECT_EQ(on_gpu("{num_hidden_layers: 27, kv_lora_rank: 512, qk_rope_head_dim: 64, max_position_embeddings: 163840}")
                .memory.cache,
            16384 * 27 * 576 * 2);
  EXPECT_EQ(on_gpu("{num_hidden_layers: -1, hidden_size: text}").flags.at(1), "auto");
}

}  // namespace
}  // namespace davit::engines
