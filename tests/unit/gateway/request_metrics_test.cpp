#include "gateway/telemetry/request_metrics.hpp"

#include "support.hpp"

namespace davit::gateway {
namespace {

class MetersOfBackends : public testing::Test {
 protected:
  void ask(std::string_view model) {
    metrics_.on_finished({}, {.status = 200,
                              .model = model,
                              .is_model_listed = directory_.serves(*route_.pool, model),
                              .endpoint = route_.endpoint});
  }
  void list(const std::string& model) { directory_.by_model[model] = {route_}; }
  void wait() { metrics_.forget(directory_, Clock::now() + RequestMetrics::forgotten_after); }
  double requests() { return metrics_.invocations().at({}).count; }
  bool shows(std::string_view model) {
    metrics::TextEncoder page;
    metrics_.write(directory_, page);
    return page.text().contains(fmt::format(R"(model="{}")", model));
  }

 private:
  PeerOutbox outbox_;
  Backend route_{std::make_shared<Pool>(1, outbox_), std::make_shared<api::Endpoint>()};
  RouteTable directory_{.static_backend = route_};
  RequestMetrics metrics_;
};

TEST_F(MetersOfBackends, ForgetsNamesThatAreGoneAndKeepsTheirTotals) {
  for (size_t i = 0; i <= RequestMetrics::max_unlisted_models; ++i) ask(fmt::format("old-{}", i));
  list("listed");
  ask("listed");
  EXPECT_TRUE(shows("old-99") && !shows("old-100") && shows("listed"));
  wait();
  ask("new");
  EXPECT_TRUE(!shows("old-99") && shows("listed") && shows("new"));
  EXPECT_EQ(requests(), 103);
}

}  // namespace
}  // namespace davit::gateway
