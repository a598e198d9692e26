// How each engine is told that it spans several nodes, and which of them it is on.
#pragma once

#include <cstdint>
#include <optional>

#include "base/result.hpp"
#include "base/text.hpp"

namespace davit::engines {

struct RankLayout {
  std::int64_t nodes = 1;
  // Zero for an engine on processors, which takes a rank on each node. Empty if the devices cannot be counted.
  std::optional<std::int64_t> gpus_per_node;
  // These three go into flags as they are, so each can refer to a variable.
  std::string rank;
  std::string leader_host;
  std::string leader_port;
  bool is_ipv6 = false;
  // Whether it sends KV cache to the other role of a split model, or receives it.
  bool sends_cache = false;
  bool receives_cache = false;
};

// Whether the command line starts vLLM or SGLang itself, and not a script.
bool knows_rank_flags(const Strings& command_line);
// Those that the first node lacks. Fails, with the numbers, if the ones that it has do not fit the layout.
Result<Strings> missing_rank_flags(const Strings& command_line, const RankLayout& layout);
// Turns the first node's arguments into those of the others, which know the first by name.
Strings worker_arguments(const Strings& command_line, const Strings& arguments);
// The variable that tells the engine its own address; empty if it is not known.
std::string_view host_variable_of(const Strings& command_line);

// Where the ranks meet, if the command line says, even inside a script.
std::optional<std::uint16_t> rendezvous_port_of(const Strings& command_line);
// Whether every node is known to keep a connection to that port for as long as the first one lives.
bool stays_at_rendezvous(const Strings& command_line);

}  // namespace davit::engines
