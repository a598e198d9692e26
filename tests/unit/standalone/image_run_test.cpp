#include "standalone/pods/image_run.hpp"

#include "api/validation.hpp"
#include "standalone/pods/launch.hpp"
#include "support.hpp"

namespace davit::standalone {
namespace {

using testing::IsSupersetOf;

TEST(ImageRun, EachToolIsGivenGpusItsOwnWayAndNoValueAsAnArgument) {
  const ScratchFolder folder;
  const kube::Client client({.server = "http://127.0.0.1:9"});
  const ContainerSpec container = ContainerSpec::read(
      from_yaml("{name: a, image: a.example/engine, command: [serve, $(N)], args: [b], ports: [{containerPort: 80}]}"));
  const auto plan = [&](const std::string& tool) {
    const PodSandbox sandbox{client, {folder / "data"}, {.metadata = {.uid = "u"}}, "127.1.1.1", {{"0", "2"}}, tool};
    return plan_image_run(sandbox, container, {}, {{"N", "1"}, {"TOKEN", "hunter2"}, {"KEY", "hunter2\n"}})
        .value()
        .command.arguments;
  };
  EXPECT_THAT(plan("docker"), IsSupersetOf({R"(--gpus="device=0,2")", "--publish=127.1.1.1:80:80/tcp"}));
  EXPECT_THAT(plan("podman"), IsSupersetOf({"--device=nvidia.com/gpu=0", "--device=nvidia.com/gpu=2"}));
  const std::string line = join(plan("podman"), " ");
  EXPECT_TRUE(line.ends_with("--entrypoint=serve a.example/engine 1 b")) << line;
  EXPECT_FALSE(line.contains("hunter2"));
}

TEST(ImageRun, AnImageWithoutARegistryIsOnDockerHub) {
  EXPECT_EQ(qualify_image("vllm/vllm-openai:v0.1"), "docker.io/vllm/vllm-openai:v0.1");
  EXPECT_EQ(qualify_image("python:3.12"), "docker.io/library/python:3.12");
  EXPECT_EQ(qualify_image("redis@sha256:ab"), "docker.io/library/redis@sha256:ab");
  for (const std::string& image :
       Strings{"ghcr.io/a/b", "localhost/a", "registry:5000/a", "sha256:" + std::string(64, 'a')}) {
    EXPECT_EQ(qualify_image(image), image);
  }
}

TEST(ImageRun, AMountStaysReadOnlyAndInsideItsVolume) {
  const ScratchFolder folder;
  const kube::Client client({.server = "http://127.0.0.1:9"});
  fs::create_directories(folder / "volume/inner");
  fs::create_directory_symlink("..", folder / "volume/link");
  Json pod = from_yaml("{metadata: {uid: u}, spec: {volumes: [{name: v}]}}");
  pod["spec"]["volumes"][0]["hostPath"]["path"] = folder / "volume";
  const auto launch = [&](std::string_view inner) {
    const std::string mount = fmt::format("{{name: v, mountPath: /models/, readOnly: true, subPath: {}}}", inner);
    return prepare_launch(
        {client, {folder / "data"}, LocalPod::read(pod), {}, {}, "podman"},
        ContainerSpec::read(from_yaml(fmt::format("{{name: a, image: a.example/b, volumeMounts: [{}]}}", mount))));
  };
  EXPECT_THAT(join(launch("inner").value().command.arguments, " "), HasSubstr("/inner:/models:ro "));
  EXPECT_THAT(error_of(launch("link")), HasSubstr("leaves its volume"));
}

TEST(OneMachinesApi, KeepsAnInstanceAsImmutableAsAClusterDoes) {
  const auto refused = [](std::string_view before, std::string_view after) {
    Strings paths;
    for (const api::Problem& problem :
         api::validate_change(api::kind_called("Instance"), from_yaml(before), from_yaml(after))) {
      paths.push_back(problem.path);
    }
    return paths;
  };
  EXPECT_THAT(refused("spec: {image: a}", "spec: {image: a, nodeName: n, stop: true}"), ElementsAre("spec.nodeName"));
  EXPECT_THAT(refused("spec: {image: a, stop: true}", "spec: {image: b, nodeName: n}"), ElementsAre("spec.image"));
}

}  // namespace
}  // namespace davit::standalone
