#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "cli/commands/commands.hpp"
#include "cli/support/admin.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

struct TrafficSnapshot {
  // By gateway.
  StringMap pages;
  TimePoint time = Clock::now();

  // Totals can be compared only if they are of the same gateways.
  [[nodiscard]] api::Traffic shared_with(const TrafficSnapshot& other) const {
    api::Traffic traffic;
    for (const auto& [gateway, page] : pages) {
      if (other.pages.contains(gateway)) traffic.add(page);
    }
    return traffic;
  }
};

// A pod's address is seldom in reach from outside its cluster, so the API server is asked to call it.
Result<std::string> read_page(const kube::Client& client, const std::string& ns, const api::GatewayAddress& gateway) {
  static const http::Client direct({.use_proxy = false});
  const http::Headers headers{{std::string(api::gateway_token_header), gateway.token}};
  if (gateway.pod.empty()) {
    return TRY(direct.send({.url = gateway.admin_url + std::string(api::traffic_path), .headers = headers})).body;
  }
  return client.read(fmt::format("/api/v1/namespaces/{}/pods/{}:{}/proxy{}", ns, gateway.pod,
                                 TRY(http::parse_url(gateway.admin_url)).address.port, api::traffic_path),
                     headers);
}

// It fails only if none answers.
Result<TrafficSnapshot> read_gateways(const kube::Client& client, const std::string& ns) {
  TrafficSnapshot snapshot;
  Result<std::string> page;
  for (const api::GatewayAddress& gateway : TRY(find_gateways(client, ns))) {
    page = read_page(client, ns, gateway);
    if (page) snapshot.pages[gateway.admin_url] = *page;
  }
  if (snapshot.pages.empty()) TRY(page);
  return snapshot;
}

// The busiest first.
Json compare(const TrafficSnapshot& first, const TrafficSnapshot& second) {
  const double seconds = to_seconds(second.time - first.time);
  api::Traffic before = first.shared_with(second);
  api::Traffic after = second.shared_with(first);
  Json::array_t rows;
  for (auto& [name, counts] : after.endpoints) {
    const auto gain = [&now = counts, &earlier = before.endpoints[name]](const char* measure) {
      return static_cast<double>(now[measure] - std::min(now[measure], earlier[measure]));
    };
    const auto ratio = [&](const char* part, const char* whole, double scale) {
      return gain(whole) > 0 ? Json(scale * gain(part) / gain(whole)) : Json();
    };
    rows.push_back({{"endpoint", name},
                    {"replicas", counts["replicas"]},
                    {"inFlight", counts["inFlight"]},
                    {"waiting", counts["waiting"]},
                    {"requestsPerSecond", gain("requests") / seconds},
                    {"errorsPerSecond", gain("errors") / seconds},
                    {"outputTokensPerSecond", gain("outputTokens") / seconds},
                    {"firstTokenMilliseconds", ratio("firstTokenMicroseconds", "answers", 1e-3)},
                    {"cachedPercent", ratio("cachedTokens", "cacheQueriedTokens", 100)}});
    if (!counts.contains("prefillReplicas")) continue;
    rows.back()["prefill"] = {{"replicas", counts["prefillReplicas"]},
                              {"inFlight", counts["prefillInFlight"]},
                              {"waiting", counts["prefillWaiting"]},
                              {"requestsPerSecond", gain("prefillRequests") / seconds}};
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const Json& row) { return std::pair(row["requestsPerSecond"], row["inFlight"]); });
  return rows;
}

Strings traffic_row(std::string name, const Json& measures) {
  Strings row{std::move(name)};
  for (const char* column : {"replicas", "inFlight", "waiting", "requestsPerSecond", "errorsPerSecond",
                             "outputTokensPerSecond", "firstTokenMilliseconds", "cachedPercent"}) {
    const Json& cell = at(measures, column);
    row.push_back(cell.is_number_float() ? fmt::format("{:.1f}", cell.get<double>())
                                         : plain_text(cell.is_null() ? "-" : cell));
  }
  return row;
}

// Every request is decoded, so the line of a split model's decoders has the figures of the whole.
std::string traffic_table(const Json& report, std::optional<size_t> most_rows = {}) {
  std::vector<Strings> rows{{"ENDPOINT", "REPLICAS", "RUNNING", "WAITING", "REQUESTS/S", "ERRORS/S", "TOKENS/S",
                             "FIRST TOKEN MS", "CACHED %"}};
  for (const Json& endpoint : report) {
    const std::string& name = text_at(endpoint, "endpoint");
    const Json& prefill = at(endpoint, "prefill");
    rows.push_back(traffic_row(prefill.is_null() ? name : name + ":decode", endpoint));
    if (!prefill.is_null()) rows.push_back(traffic_row(name + ":prefill", prefill));
  }
  if (most_rows) rows.resize(std::min(rows.size(), *most_rows + 1));
  return highlight(format_table(rows));
}

struct Top {
  ApiOptions connection;
  Duration interval = 2s;
  std::string format;

  [[nodiscard]] Result<> run() const {
    const std::string ns = connection.own_namespace(TRY(connection.load()));
    return connection.with_client([&](const kube::Client& client) -> Result<> {
      TrafficSnapshot before = TRY(read_gateways(client, ns));
      while (sleep_for(std::max<Duration>(interval, 100ms), {})) {
        TrafficSnapshot after = TRY(read_gateways(client, ns));
        const Json report = compare(std::exchange(before, after), after);
        winsize window{};
        if (!format.empty() || ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0) {
          print(format.empty() ? traffic_table(report) : format_object(report, format));
          break;
        }
        print("\x1b[H\x1b[J" + traffic_table(report, std::max(window.ws_row - 2, 1)));
      }
      return {};
    });
  }
};

}  // namespace

void add_top(Command& davit) {
  Command command = davit.add("top", "Show each endpoint's traffic: live on a terminal, and otherwise once",
                              "davit top --interval 5s");
  auto& top = command.runs<Top>();
  command.option("--interval", top.interval, "The time that rates are taken over");
  command.option("-o,--output", top.format, "Print one reading").one_of({"json", "yaml"});
  top.connection.add_options(command);
}

}  // namespace davit::cli
