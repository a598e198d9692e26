#include "gateway/meters.hpp"

#include "support.hpp"

namespace davit::gateway {
namespace {

class MetersOfBackends : public testing::Test {
 protected:
  void ask(std::string_view model) {
    meters_.add({.status = 200,
                 .model = model,
                 .is_model_listed = directory_.serves(*route_.pool, model),
                 .endpoint = route_.endpoint});
  }
  void list(const std::string& model) { directory_.by_model[model] = {route_}; }
  void wait() { meters_.forget(directory_, Clock::now() + Meters::forgotten_after); }
  double requests() { return meters_.invocations().at({}).count; }
  bool shows(std::string_view model) {
    metrics::Page page;
    meters_.write(directory_, page);
    return page.text().contains(fmt::format(R"(model="{}")", model));
  }

 private:
  Route route_{std::make_shared<Pool>(), std::make_shared<api::Endpoint>()};
  Directory directory_{.fixed = route_};
  Meters meters_;
};

TEST_F(MetersOfBackends, ForgetsNamesThatAreGoneAndKeepsTheirTotals) {
  for (size_t i = 0; i <= Meters::max_unlisted_models; ++i) ask(fmt::format("old-{}", i));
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
