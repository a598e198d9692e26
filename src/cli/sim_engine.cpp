#include "base/log.hpp"
#include "cli/commands.hpp"
#include "cli/daemon.hpp"
#include "sim/server.hpp"

namespace davit::cli {
namespace {

struct SimEngine {
  http::Address address{"127.0.0.1", 8000};
  std::string host;
  int port = -1;
  sim::ServerOptions options;

  Result<> run() {
    const StopSignals signals = become_daemon();
    if (!host.empty()) address.host = host;
    if (port >= 0) address.port = static_cast<std::uint16_t>(port);
    http::Listener listener = TRY(listen_for("--listen", address));
    log::info("simulating {}, serving on {}", options.model, listener.url());
    const sim::Server server(std::move(listener), options);
    signals.wait();
    return {};
  }
};

}  // namespace

void add_sim_engine(Command& davit) {
  constexpr std::int64_t many = 1'000'000'000;
  Command command = davit.add("sim-engine", "Stand in for an engine, in tests and trials",
                              "davit sim-engine --listen 127.0.0.1:8001 --model chat");
  auto& engine = command.runs<SimEngine>();
  sim::Profile& profile = engine.options.profile;
  command.option("--listen", engine.address, "Where to serve");
  command.option("--host", engine.host, "The host alone, as real engines take it").shown_as("HOST");
  command.number("--port", engine.port, 0, UINT16_MAX, "The port alone");
  command.option("--model", engine.options.model, "The name that it serves").shown_as("NAME");
  command.option("--load-time", engine.options.load_time, "How long it is unready after starting");
  command.number("--output-tokens", engine.options.output_tokens, 1, 1'000'000,
                 "An answer's length, for requests that set none");
  command.option("--step-time", profile.step_time, "The time for each token");
  command.option("--time-per-sequence", profile.time_per_sequence, "What each request in the batch adds to that");
  command.number("--prefill-rate", profile.prefill_tokens_per_second, 1, many, "Uncached prompt tokens a second");
  command.number("--max-batch", profile.max_batch, 1, many, "Requests that run at once");
  command.number("--cache-tokens", profile.cache_tokens, 1, many, "The size of the prefix cache");
}

}  // namespace davit::cli
