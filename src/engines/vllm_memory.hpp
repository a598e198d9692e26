// How much memory vLLM takes for a model, and the flags that hold it to that. Left alone it takes nine tenths of the
// GPU's memory or of the RAM, whatever the model's size, and does not start if less is free.
#pragma once

#include <cstdint>

#include "base/json.hpp"

namespace davit::engines {

// In bytes, on each GPU or else in RAM.
struct MemoryUse {
  std::uint64_t weights = 0;
  std::uint64_t cache = 0;
  std::uint64_t overhead = 0;

  [[nodiscard]] std::uint64_t total() const { return weights + cache + overhead; }
};

struct VllmLoad {
  // The model's config.json, and the size of the files that are loaded.
  const Json& config;
  std::uint64_t file_bytes = 0;
  // The user's own, which hold.
  const Strings& flags;
  bool uses_gpu = false;
  // Of one GPU, or else all of the RAM.
  std::uint64_t device_memory = 0;
};

struct VllmBudget {
  MemoryUse memory;
  // Those to add to the user's.
  Strings flags;
};

// A config.json as Python writes it, with the NaN and Infinity that JSON lacks.
Result<Json> parse_model_config(std::string text);

VllmBudget budget_vllm(const VllmLoad& load);

// Over how many GPUs these flags spread a model.
std::int64_t vllm_gpu_count(const Strings& flags);

}  // namespace davit::engines
