#include "standalone/control_plane.hpp"

#include "api/pod.hpp"
#include "base/encoding.hpp"
#include "standalone/server/api_server.hpp"
#include "standalone/server/garbage_collector.hpp"

namespace davit::standalone {
namespace {

constexpr Duration certificate_lifetime = 24h * 3650;
constexpr Duration renewal_margin = 24h * 365;

struct ApiCredentials {
  http::Identity identity;
  std::string token;
};

// They are kept, so that a copy of the kubeconfig works after a restart on the same --api-listen.
Result<ApiCredentials> load_credentials(const Folders& folders, const std::string& host) {
  const Json stored = parse_json(read_file(folders.identity()).value_or("")).value_or(Json());
  ApiCredentials credentials{{text_at(stored, "certificate"), text_at(stored, "key")}, text_at(stored, "token")};
  if (!credentials.token.empty() &&
      http::certifies(credentials.identity.certificate, host, WallClock::now() + renewal_margin)) {
    return credentials;
  }
  credentials.identity = TRY(http::make_self_signed({host}, certificate_lifetime));
  if (credentials.token.empty()) credentials.token = to_hex(random_bytes(32));
  TRY(write_file(folders.identity(),
                 to_text({{"certificate", credentials.identity.certificate},
                          {"key", credentials.identity.key},
                          {"token", credentials.token}}),
                 0600));
  return credentials;
}

// No process outlives the last run, whatever the stored pods say.
Result<> prepare(Registry& registry, const Strings& namespaces) {
  const api::Kind& pods = api::kind_called("Pod");
  for (const Stored& pod : registry.store().list(pods).objects) {
    if (api::Pod::read(pod->parse()).status.phase != "Running") continue;
    TRY(registry.update({pods, pod->key, "status"}, [](Json object) {
      object["status"] = {{"phase", "Pending"}};
      return object;
    }));
  }
  for (const std::string& name : namespaces) {
    const api::Kind& kind = api::kind_called("Namespace");
    if (!registry.store().get(kind, {.name = name})) TRY(registry.create(kind, {{"metadata", {{"name", name}}}}));
  }
  return {};
}

}  // namespace

ControlPlane::ControlPlane() = default;

ControlPlane::~ControlPlane() = default;

Result<> ControlPlane::create(const Folders& folders) {
  if (path_exists(folders.root)) return {};
  TRY(make_folders(folders.root));
  std::error_code ignored;
  fs::permissions(folders.root, fs::perms::owner_all, ignored);
  return {};
}

Result<FileLock> ControlPlane::lock(const Folders& folders) {
  TRY(create(folders));
  Result<FileLock> lock = FileLock::try_acquire(folders.lock());
  if (!failed_with(lock, Code::conflict)) return lock;
  return fail(Code::conflict, "another davit up is already running on {}", folders.root.native())
      .next_step("stop it, or give another --data-dir");
}

Result<std::unique_ptr<ControlPlane>> ControlPlane::start(const Folders& folders, http::Listener listener,
                                                          const Strings& namespaces,
                                                          std::map<std::string, Error> disabled_kinds) {
  auto plane = std::make_unique<ControlPlane>();
  plane->reserve_.emplace(folders.reserve());
  const ApiCredentials credentials = TRY(load_credentials(folders, listener.address.host));
  http::TlsContext tls = TRY(http::make_server_context(credentials.identity));
  http::Listener inner = TRY(http::listen_locally());
  const kube::Config outer{.server = listener.url("https"),
                           .transport = {.authority = credentials.identity.certificate},
                           .token = credentials.token};
  plane->config_ = {.server = "http://localhost",
                    .transport = {.use_proxy = false, .local_socket = inner.address.host},
                    .token = credentials.token};
  plane->store_ = TRY(Store::open(folders.database(), *plane->reserve_));
  plane->registry_ = std::make_unique<Registry>(*plane->store_, std::move(disabled_kinds));
  TRY(prepare(*plane->registry_, namespaces));

  plane->collector_ =
      std::jthread([&registry = *plane->registry_](const std::stop_token& stop) { collect_garbage(registry, stop); });
  plane->server_ = std::make_unique<ApiServer>(*plane->registry_, folders, std::move(listener), std::move(tls),
                                               std::move(inner), credentials.token);
  TRY(write_file(folders.kubeconfig(), kube::write_kubeconfig(outer), 0600));
  return plane;
}

}  // namespace davit::standalone
