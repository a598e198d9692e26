#include "engines/ranks.hpp"

#include <algorithm>
#include <span>

#include "base/pattern.hpp"
#include "engines/flags.hpp"
#include "engines/transfer.hpp"

namespace davit::engines {
namespace {

using Spellings = std::span<const std::string_view>;

// vLLM's and SGLang's together. The first is the one that both take, where there is one.
constexpr std::array<std::string_view, 1> tensor_flags{"--tensor-parallel-size"};
constexpr std::array<std::string_view, 1> pipeline_flags{"--pipeline-parallel-size"};
constexpr std::array<std::string_view, 1> data_flags{"--data-parallel-size"};
constexpr std::array<std::string_view, 2> context_flags{"--prefill-context-parallel-size", "-pcp"};
constexpr std::array<std::string_view, 2> nodes_flags{"--nnodes", "-n"};
constexpr std::array<std::string_view, 2> rank_flags{"--node-rank", "-r"};
constexpr std::array<std::string_view, 3> leader_flags{"--master-addr", "--dist-init-addr", "--nccl-init-addr"};

// Neither a script's own flags nor those of an image's entry point can be read, so none can be added to them.
std::string ranked_engine_of(const Strings& command_line) {
  return find_script(command_line) ? "" : recipient_of_arguments("", command_line);
}

std::optional<std::string> value_of_any(const Strings& command_line, Spellings flags) {
  for (const std::string_view flag : flags) {
    if (std::optional<std::string> value = value_of_flag(command_line, flag)) return value;
  }
  return std::nullopt;
}

// Zero if it is not given. Empty if it is no number, as when it refers to a variable.
std::optional<std::int64_t> size_given(const Strings& command_line, Spellings flags) {
  const std::optional<std::string> value = value_of_any(command_line, flags);
  return value ? parse_number<std::uint16_t>(*value) : 0;
}

struct ParallelSizes {
  std::int64_t tensor = 0;
  std::int64_t pipeline = 0;
  // What else multiplies the number of ranks.
  std::int64_t data = 1;
  std::int64_t context = 1;

  [[nodiscard]] std::int64_t ranks() const {
    return std::max<std::int64_t>(tensor, 1) * std::max<std::int64_t>(pipeline, 1) * data * context;
  }

  [[nodiscard]] std::string text() const {
    Strings factors;
    for (const auto& [name, size] :
         {std::pair("tensor", tensor), {"pipeline", pipeline}, {"data", data}, {"context", context}}) {
      if (size > 1) factors.push_back(fmt::format("{} {}", name, size));
    }
    return fmt::format("the parallel sizes ({}) make {}", factors.empty() ? "all 1" : join(factors, " x "),
                       counted(ranks(), "rank"));
  }
};

// Empty if they are the user's business, being in variables or in a file.
std::optional<ParallelSizes> read_parallel_sizes(const Strings& command_line) {
  const auto tensor = size_given(command_line, tensor_flags);
  const auto pipeline = size_given(command_line, pipeline_flags);
  const auto data = size_given(command_line, data_flags);
  const auto context = size_given(command_line, context_flags);
  if (!tensor || !pipeline || !data || !context || value_of_flag(command_line, "--config")) return std::nullopt;
  // SGLang's data-parallel attention divides the tensor-parallel ranks, and adds none.
  const bool adds_ranks = *data > 0 && !mentions(command_line, "--enable-dp-attention");
  return ParallelSizes{*tensor, *pipeline, adds_ranks ? *data : 1, std::max<std::int64_t>(*context, 1)};
}

ParallelSizes complete_sizes(ParallelSizes sizes, bool prefers_stages, std::int64_t nodes, std::int64_t gpus) {
  if (gpus % sizes.ranks() != 0) return sizes;
  const std::int64_t rest = gpus / sizes.ranks();
  if (prefers_stages && sizes.tensor == 0 && sizes.pipeline == 0 && sizes.data == 1 && rest % nodes == 0) {
    sizes.pipeline = nodes;
    sizes.tensor = rest / nodes;
  } else if (sizes.tensor == 0) {
    sizes.tensor = rest;
  } else if (sizes.pipeline == 0) {
    sizes.pipeline = rest;
  }
  return sizes;
}

Result<Strings> missing_size_flags(const Strings& command_line, bool is_vllm, const RankLayout& layout) {
  const std::optional<ParallelSizes> given = read_parallel_sizes(command_line);
  if (!given) return Strings();
  const std::int64_t gpus = layout.gpus_per_node.value_or(0) * layout.nodes;
  // Each engine's manual has its own habit: vLLM puts a stage of a pipeline on each node, and SGLang shares every layer
  // among all the GPUs. So must vLLM where it transfers KV cache, since NIXL reads only from a pipeline's first stage.
  const bool uses_nixl = is_vllm && (layout.sends_cache || layout.receives_cache);
  const ParallelSizes sizes =
      layout.gpus_per_node ? complete_sizes(*given, is_vllm && !uses_nixl, layout.nodes, std::max(gpus, layout.nodes))
                           : *given;
  if (gpus > 0 && sizes.ranks() != gpus) {
    return fail(Code::invalid, "{}, but {} with {} each have {}", sizes.text(), counted(layout.nodes, "node"),
                counted(gpus / layout.nodes, "GPU"), gpus)
        .next_step("make them multiply to {}, or leave them out", gpus);
  }
  if (sizes.ranks() % layout.nodes != 0) {
    return fail(Code::invalid, "{}, which {} cannot share evenly", sizes.text(), counted(layout.nodes, "node"))
        .next_step("make them multiply to the number of devices on all the nodes");
  }
  if (uses_nixl && sizes.pipeline > 1 && (layout.receives_cache || !mentions(command_line, "NixlPushConnector"))) {
    return fail(Code::invalid, "{}, but vLLM cannot transfer the KV cache of a pipeline", sizes.text())
        .next_step("set the tensor-parallel size to {}, or leave the sizes out", sizes.tensor * sizes.pipeline);
  }
  Strings flags;
  if (sizes.tensor != given->tensor) flags.push_back(fmt::format("{}={}", tensor_flags[0], sizes.tensor));
  if (sizes.pipeline != given->pipeline && sizes.pipeline > 1) {
    flags.push_back(fmt::format("{}={}", pipeline_flags[0], sizes.pipeline));
  }
  return flags;
}

// A flag that differs from node to node can only be a reference to a variable.
Result<> check_given_rank_flags(const Strings& command_line, const RankLayout& layout) {
  if (const auto nodes = size_given(command_line, nodes_flags); nodes > 0 && nodes != layout.nodes) {
    return fail(Code::invalid, "a replica has {}, but --nnodes is {}", counted(layout.nodes, "node"), *nodes)
        .next_step("leave the flag out");
  }
  for (const Spellings flags : {Spellings(rank_flags), Spellings(leader_flags)}) {
    const std::optional<std::string> value = value_of_any(command_line, flags);
    if (!value || value->contains("$(")) continue;
    return fail(Code::invalid, "the engine's {} is \"{}\" for all {}",
                flags.front() == rank_flags.front() ? "rank" : "first node", shorten(*value, 80),
                counted(layout.nodes, "node"))
        .next_step("leave the flag out");
  }
  return {};
}

Result<> check_vllm_launch(const Strings& command_line) {
  if (command_line.size() > 2 && command_line[1] == "-m" && command_line[2].ends_with("api_server")) {
    return fail(Code::invalid, "{} cannot run without its HTTP server, as all nodes but the first must",
                command_line[2])
        .next_step("start it with `vllm serve`");
  }
  if (value_of_flag(command_line, "--distributed-executor-backend") == "ray") {
    return fail(Code::invalid, "Davit starts no Ray cluster, and vLLM needs none")
        .next_step("leave out --distributed-executor-backend");
  }
  if (!mentions(command_line, "--headless")) return {};
  return fail(Code::invalid, "with --headless, no node would serve").next_step("leave it out");
}

}  // namespace

bool knows_rank_flags(const Strings& command_line) { return !ranked_engine_of(command_line).empty(); }

Result<Strings> missing_rank_flags(const Strings& command_line, const RankLayout& layout) {
  if (!knows_rank_flags(command_line)) return Strings();
  const bool is_vllm = ranked_engine_of(command_line) == "vllm";
  if (is_vllm) TRY(check_vllm_launch(command_line));
  TRY(check_given_rank_flags(command_line, layout));
  Strings flags = TRY(missing_size_flags(command_line, is_vllm, layout));
  if (!value_of_any(command_line, nodes_flags)) flags.push_back(fmt::format("--nnodes={}", layout.nodes));
  if (!value_of_any(command_line, rank_flags)) flags.push_back("--node-rank=" + layout.rank);
  if (!value_of_any(command_line, leader_flags)) {
    const std::string host = layout.is_ipv6 ? fmt::format("[{}]", layout.leader_host) : layout.leader_host;
    flags.push_back(is_vllm ? "--master-addr=" + layout.leader_host
                            : fmt::format("--dist-init-addr={}:{}", host, layout.leader_port));
  }
  if (is_vllm && !value_of_flag(command_line, "--master-port")) flags.push_back("--master-port=" + layout.leader_port);
  return flags;
}

Strings worker_arguments(const Strings& command_line, const Strings& arguments) {
  if (!knows_rank_flags(command_line)) return arguments;
  Strings changed;
  for (const std::string& word : arguments) {
    changed.push_back(replace_pattern(word, R"(^(--dist-init-addr=)\[(\$\(\w+\))\])", R"(\1\2)"));
  }
  if (ranked_engine_of(command_line) != "vllm") return changed;
  changed.emplace_back("--headless");
  // vLLM refuses to be told of servers that it does not start, and takes the last of two equal flags.
  if (value_of_flag(command_line, "--api-server-count") || value_of_flag(command_line, "-asc")) {
    changed.emplace_back("--api-server-count=0");
  }
  return changed;
}

std::string_view host_variable_of(const Strings& command_line) {
  const std::string engine = ranked_engine_of(command_line);
  const auto runs = [&](std::string_view name) {
    return engine.empty() ? mentions(command_line, name) : engine == name;
  };
  if (runs("sglang")) return sglang_host_variable;
  return runs("vllm") ? "VLLM_HOST_IP" : "";
}

std::optional<std::uint16_t> rendezvous_port_of(const Strings& command_line) {
  constexpr std::string_view pattern = R"(--(?:master[-_]port[ =]["']?|(?:dist|nccl)-init-addr[ =]\S*:)(\d+))";
  return parse_number<std::uint16_t>(find_pattern(join(command_line, " "), pattern).value_or(""));
}

// Each of vLLM's data-parallel engines has a rendezvous of its own.
bool stays_at_rendezvous(const Strings& command_line) {
  const std::string engine = ranked_engine_of(command_line);
  return engine == "sglang" || (engine == "vllm" && size_given(command_line, data_flags).value_or(2) <= 1);
}

}  // namespace davit::engines
