#include "standalone/pods/bind_address.hpp"

#include "support.hpp"

namespace davit::standalone {
namespace {

std::string confined(Strings words) {
  ProcessSpec command{.arguments = std::move(words)};
  bind_to_address("127.1.2.3", command);
  return join(command.arguments, "|");
}

TEST(BindAddress, EveryAddressBecomesThePods) {
  EXPECT_EQ(confined({"serve", "--host", "0.0.0.0", "--bind=0.0.0.0:80"}),
            "serve|--host|127.1.2.3|--bind=127.1.2.3:80");
  EXPECT_EQ(confined({"serve", "--host", "::", "--host=[::]"}), "serve|--host|127.1.2.3|--host=127.1.2.3");
  EXPECT_EQ(confined({"sh", "-c", "vllm serve m --host '0.0.0.0'"}), "sh|-c|vllm serve m --host '127.1.2.3'");
  EXPECT_EQ(confined({"serve", R"({"endpoint":"tcp://*:5557"})"}),
            R"(serve|{"endpoint":"tcp://[::ffff:127.1.2.3]:5557"})");
  EXPECT_EQ(confined({"serve", "10.0.0.0", "0.0.0.0/0", "1.0.0.0.0"}), "serve|10.0.0.0|0.0.0.0/0|1.0.0.0.0");
}

TEST(BindAddress, AnEngineThatNamesNoHostIsGivenOne) {
  EXPECT_EQ(confined({"vllm", "serve", "m"}), "vllm|serve|m|--host=127.1.2.3");
  EXPECT_EQ(confined({"python3", "-m", "sglang.launch_server"}), "python3|-m|sglang.launch_server|--host=127.1.2.3");
  EXPECT_EQ(confined({"sh", "-c", "cd / && vllm serve m | tee log"}),
            "sh|-c|cd / && vllm serve --host=127.1.2.3 m | tee log");
  EXPECT_EQ(confined({"vllm", "bench", "serve"}), "vllm|bench|serve");
}

}  // namespace
}  // namespace davit::standalone
