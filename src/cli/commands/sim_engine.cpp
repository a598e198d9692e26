#include "base/log.hpp"
#include "cli/commands/commands.hpp"
#include "cli/daemons/daemon.hpp"
#include "cli/support/engine_options.hpp"
#include "sim/bootstrap_connector.hpp"
#include "sim/nixl_connector.hpp"
#include "sim/ranks.hpp"
#include "sim/server.hpp"

namespace davit::cli {
namespace {

struct SimEngine {
  http::Address address{"127.0.0.1", 8000};
  std::string host;
  int port = -1;
  sim::ServerOptions options;
  sim::Profile profile;
  std::string kv_transfer_config;
  std::string disaggregation_mode = "null";
  std::string transfer_backend = "mooncake";
  std::uint16_t bootstrap_port = sim::BootstrapOptions().port;
  sim::RankOptions ranks;
  http::Address dist_init_address;
  bool is_headless = false;

  [[nodiscard]] bool is_sglang() const { return options.adapters.owner == "sglang"; }

  // Neither real engine takes the other's flags.
  [[nodiscard]] Result<> check_flags() const {
    const bool has_vllm_flags = !kv_transfer_config.empty() || is_headless || ranks.master != sim::RankOptions().master;
    if (is_sglang() && has_vllm_flags) {
      return fail(Code::misuse, "SGLang has no --kv-transfer-config, --headless, --master-addr or --master-port");
    }
    if (!is_sglang() && (disaggregation_mode != "null" || !dist_init_address.host.empty())) {
      return fail(Code::misuse, "--disaggregation-mode and --dist-init-addr need --imitate sglang");
    }
    if (!is_sglang() && is_headless != (ranks.rank > 0)) {
      return fail(Code::misuse, "every rank but 0 needs --headless, and rank 0 must not have it");
    }
    return {};
  }

  // Null for an engine without a role.
  Result<std::unique_ptr<sim::Connector>> make_connector(sim::LiveEngine& engine) const {
    if (!kv_transfer_config.empty()) {
      const Result<sim::NixlOptions> nixl = sim::read_nixl_options(kv_transfer_config, ranks, current_environment());
      if (!nixl) return fail(nixl.error()).within("--kv-transfer-config");
      http::Listener side_channel = TRY(listen_for("VLLM_NIXL_SIDE_CHANNEL_PORT", nixl->side_channel));
      return std::make_unique<sim::NixlConnector>(engine, std::move(side_channel), *nixl);
    }
    if (disaggregation_mode == "null") return nullptr;
    const sim::BootstrapOptions bootstrap = TRY(sim::read_bootstrap_options(bootstrap_port, current_environment()));
    std::optional<http::Listener> listener;
    if (disaggregation_mode == "prefill") {
      listener = TRY(listen_for("--disaggregation-bootstrap-port", {address.host, bootstrap_port}));
    }
    return std::make_unique<sim::BootstrapConnector>(engine, std::move(listener), bootstrap);
  }

  Result<> serve_models(const StopSignals& signals) const {
    sim::LiveEngine engine(profile);
    const std::unique_ptr<sim::Connector> connector = TRY(make_connector(engine));
    std::optional<sim::Server> server;
    return sim::run_as_rank(ranks, signals, [&]() -> Result<> {
      http::Listener listener = TRY(listen_for("--listen", address));
      log::info("simulating {}, serving on {}", options.model, listener.url());
      server.emplace(std::move(listener), options, engine, connector.get());
      return {};
    });
  }

  Result<> assist_rank_0(const StopSignals& signals) const {
    std::optional<http::Server> health;
    return sim::run_as_rank(ranks, signals, [&]() -> Result<> {
      log::info("all {} ranks have joined", ranks.nodes);
      if (!is_headless) health.emplace(TRY(listen_for("--listen", address)), sim::answer_health_checks);
      return {};
    });
  }

  Result<> run() {
    TRY(check_flags());
    const StopSignals signals = become_daemon();
    if (!host.empty()) address.host = host;
    if (port >= 0) address.port = static_cast<std::uint16_t>(port);
    if (!dist_init_address.host.empty()) ranks.master = dist_init_address;
    return ranks.rank == 0 ? serve_models(signals) : assist_rank_0(signals);
  }
};

void add_role_options(Command& command, SimEngine& engine) {
  command.heading("Prefill and decode");
  command.option("--kv-transfer-config", engine.kv_transfer_config, "vLLM's settings for its NixlConnector")
      .shown_as("JSON");
  command.option("--disaggregation-mode", engine.disaggregation_mode, "SGLang's role")
      .one_of({"null", "prefill", "decode"});
  command.number("--disaggregation-bootstrap-port", engine.bootstrap_port, 1, UINT16_MAX,
                 "Where SGLang's prefill listens for decoders");
  command.option("--disaggregation-transfer-backend", engine.transfer_backend, "Accepted, and all behave alike")
      .shown_as("NAME");
  command.number("--transfer-rate", engine.profile.transfer_tokens_per_second, 1, 1'000'000'000,
                 "Tokens of KV cache a second; the slower engine's counts");
}

void add_rank_options(Command& command, SimEngine& engine) {
  constexpr std::int64_t most = 4096;
  sim::RankOptions& ranks = engine.ranks;
  command.heading("Several nodes");
  command.number("--nnodes", ranks.nodes, 1, most, "How many nodes the engine spans");
  command.number("--node-rank", ranks.rank, 0, most, "Which of them this is");
  command.number("--tensor-parallel-size,--tp-size,--tp", ranks.tensor_parallel_size, 1, most,
                 "GPUs that share each layer");
  command.number("--pipeline-parallel-size,--pp-size,--pp", ranks.pipeline_parallel_size, 1, most,
                 "Stages that the layers are cut into");
  command.option("--master-addr", ranks.master.host, "The host of vLLM's rank 0").shown_as("HOST");
  command.number("--master-port", ranks.master.port, 1, UINT16_MAX, "Where it listens for the others");
  command.flag("--headless", engine.is_headless, "Serve no HTTP, as vLLM's other ranks");
  command.option("--dist-init-addr,--nccl-init-addr", engine.dist_init_address, "Where SGLang's ranks meet");
}

}  // namespace

void add_sim_engine(Command& davit) {
  Command command = davit.add("sim-engine", "Stand in for an engine, in tests and trials",
                              "davit sim-engine --listen 127.0.0.1:8001 --model chat");
  auto& engine = command.runs<SimEngine>();
  command.option("--listen", engine.address, "Where to serve");
  command.option("--host", engine.host, "The host alone, as real engines take it").shown_as("HOST");
  command.number("--port", engine.port, 0, UINT16_MAX, "The port alone");
  command.option("--model", engine.options.model, "The name that it serves").shown_as("NAME");
  command.option("--load-time", engine.options.load_time, "How long it is unready after starting");
  command.number("--output-tokens", engine.options.lengths.output_tokens, 1, 1'000'000,
                 "An answer's length, for requests that set none");
  command.number("--max-model-len", engine.options.lengths.context_tokens, 2, 20'000'000,
                 "The most tokens in a prompt and its answer together");
  sim::AdapterOptions& adapters = engine.options.adapters;
  command.flag("--enable-lora", adapters.is_enabled, "Take LoRA adapters");
  command.number("--max-lora-rank", adapters.max_rank, 1, 512, "The highest rank that an adapter may have");
  command.option("--imitate", adapters.owner, "The engine whose name, adapters, roles and ranks it takes on")
      .one_of({"vllm", "sglang"});
  add_engine_options(command, engine.profile);
  add_role_options(command, engine);
  add_rank_options(command, engine);
}

}  // namespace davit::cli
