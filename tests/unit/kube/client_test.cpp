#include "kube/cache.hpp"
#include "support.hpp"

namespace davit::kube {
namespace {

Config config_for(const LocalServer& server) { return {.server = server.url(), .transport = {.use_proxy = false}}; }

std::string page(std::string_view name, std::string_view version, std::string_view next = "") {
  return to_text({{"metadata", {{"resourceVersion", version}, {"continue", next}}},
                  {"items", Json::array({pods.stub({"default", std::string(name)})})}});
}

TEST(Cache, ResumesFromABookmarkAndAfterA410ForgetsWhatWasDeletedMeanwhile) {
  std::atomic<int> lists = 0;
  std::atomic<bool> resumed_at_bookmark = false;
  const LocalServer api([&](const http::ServerRequest& request, http::Responder& responder) {
    if (request.parameter("continue") == "more") return responder.send(200, http::json_type, page("kept", "1"));
    if (request.parameter("watch").empty()) {
      return responder.send(200, http::json_type, ++lists == 1 ? page("dead", "1", "more") : page("kept", "9"));
    }
    responder.begin(http::json_type);
    const std::string_view version = request.parameter("resourceVersion");
    if (version == "1") {
      responder.write(R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"5"}}})"
                      "\n");
    }
    if (version == "5") {
      resumed_at_bookmark = responder.write(R"({"type":"ERROR","object":{"code":410}})"
                                            "\n");
    }
    if (version == "9") std::ignore = responder.caller_leaves_within(1min);
  });
  const Client client(config_for(api));
  std::atomic<int> reports_of_dead = 0;
  const Cache<Json> cache(client, pods,
                          {.on_change = [&](const Json& pod) { reports_of_dead += name_of(pod) == "dead" ? 1 : 0; }});

  ASSERT_TRUE(eventually([&] { return reports_of_dead == 2; }));
  EXPECT_TRUE(resumed_at_bookmark);
  EXPECT_FALSE(cache.get({"default", "dead"}));
  EXPECT_TRUE(cache.get({"default", "kept"}));
}

TEST(Client, RepeatsAThrottledCall) {
  std::atomic<int> calls = 0;
  const LocalServer api([&](const http::ServerRequest& /*request*/, http::Responder& responder) {
    responder.send(++calls == 1 ? 429 : 200, http::json_type, "{}");
  });
  EXPECT_TRUE(Client(config_for(api)).get(pods, {"default", "a"}));
  EXPECT_EQ(calls, 2);
}

TEST(Client, ReadsARotatedTokenAfterARefusal) {
  const ScratchFolder folder;
  const LocalServer api([&](const http::ServerRequest& request, http::Responder& responder) {
    responder.send(request.header("authorization") == "Bearer " + read_file(folder / "token").value() ? 200 : 401,
                   http::json_type, "{}");
  });
  Config config = config_for(api);
  config.token_file = folder / "token";
  const Client client(config);
  for (const char* token : {"first", "second"}) {
    ASSERT_TRUE(write_file(folder / "token", token));
    EXPECT_TRUE(client.get(pods, {"default", "a"})) << token;
  }
}

}  // namespace
}  // namespace davit::kube
