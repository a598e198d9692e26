#include "aws/credentials.hpp"

#include "support.hpp"

namespace davit::aws {
namespace {

TEST(CredentialChain, RenewsEarlyAndKeepsWhatItHasWhileTheAgentIsDown) {
  const WallTime start = WallClock::from_time_t(2'000'000'000);
  std::atomic<int> issued = 0;
  std::atomic<bool> is_down = false;
  const LocalServer agent([&](const http::ServerRequest& /*request*/, http::Responder& responder) {
    if (is_down) return responder.send(500, http::json_type, "{}");
    const int number = ++issued;
    responder.send(200, http::json_type,
                   to_text({{"AccessKeyId", std::to_string(number)},
                            {"SecretAccessKey", "secret"},
                            {"Expiration", format_time(start + number * 1h)}}));
  });
  CredentialChain chain(
      {.environment = {{"AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url()}, {"AWS_EC2_METADATA_DISABLED", "true"}}});
  const auto key_after = [&](Duration time) {
    return chain.get(start + time, {}).value_or(Credentials{"none"}).access_key;
  };

  EXPECT_THAT((Strings{key_after(0s), key_after(54min), key_after(56min)}), ElementsAre("1", "1", "2"));
  is_down = true;
  EXPECT_THAT((Strings{key_after(119min), key_after(121min)}), ElementsAre("2", "none"));
}

}  // namespace
}  // namespace davit::aws
