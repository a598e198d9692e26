// The messages in which vLLM and SGLang announce what their prefix caches gain and lose.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace davit::engines {

struct CacheEvent {
  enum class Type : std::uint8_t { stored, removed, cleared };

  Type type = Type::cleared;
  // The engine's names for the blocks.
  std::vector<std::uint64_t> blocks;
  // The rest is for stored blocks. They have no parent if they begin a prompt.
  std::optional<std::uint64_t> parent;
  std::vector<std::uint32_t> tokens;
  std::uint32_t block_size = 0;
  // The cache_salt of the prompt that they begin; empty if it has none.
  std::string salt;
  // How many leading blocks depend on nothing else but their tokens: on no adapter or image.
  size_t plain_blocks = 0;
};

// One message's MessagePack payload, in either encoding. Events of unknown types are left out.
Result<std::vector<CacheEvent>> decode_cache_events(std::string_view payload);

}  // namespace davit::engines
