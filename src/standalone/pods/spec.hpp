// A pod as this machine runs it: every field of its spec that takes effect here, with Kubernetes's defaults.
#pragma once

#include <variant>

#include "api/engine_access.hpp"
#include "api/object_meta.hpp"
#include "api/resources.hpp"
#include "http/message.hpp"

namespace davit::standalone {

// A source that is of no type that works on one machine.
struct UnsupportedSource {};

// A Secret or a ConfigMap in the pod's namespace.
struct DataRef {
  bool is_secret = false;
  std::string name;
  bool optional = false;
};

struct FieldRef {
  std::string path;
};

struct ResourceFieldRef {
  std::string container_name;
  // Such as "limits.cpu".
  std::string resource;
  double divisor = 1;
};

using DownwardRef = std::variant<FieldRef, ResourceFieldRef>;

struct EnvVar {
  struct KeyRef {
    DataRef source;
    std::string key;
  };
  struct FileKeyRef {
    std::string volume_name;
    std::string path;
    std::string key;
    bool optional = false;
  };
  using Source = std::variant<UnsupportedSource, DownwardRef, KeyRef, FileKeyRef>;

  std::string name;
  std::string value;
  std::optional<Source> value_from;
};

struct EnvFromSource {
  DataRef source;
  std::string prefix;
};

// What a probe or a lifecycle hook does.
struct Handler {
  struct Address {
    // Empty for the pod's own.
    std::string host;
    // A name has been looked up among the container's ports. Zero if there is none of that name.
    std::int64_t port = 0;
    bool is_named = false;
    // For errors.
    std::string written_port;
  };
  struct Sleep {
    Duration duration;
  };
  struct Exec {
    Strings command;
  };
  struct HttpGet {
    Address address;
    std::string scheme;
    std::string path;
    http::Headers headers;
  };
  struct TcpSocket {
    Address address;
  };
  struct Grpc {
    Address address;
    std::string service;
  };

  // One that is not set sleeps for no time.
  std::variant<Sleep, Exec, HttpGet, TcpSocket, Grpc> action;

  // Null unless it calls the container.
  [[nodiscard]] const Address* address() const;
};

struct Probe {
  Handler handler;
  Duration initial_delay{};
  Duration period = 10s;
  Duration timeout = 1s;
  std::int64_t success_threshold = 1;
  std::int64_t failure_threshold = 3;
  // Zero for the pod's own.
  Duration termination_grace_period{};
};

struct ContainerPort {
  std::string name;
  std::int64_t container_port = 0;
  std::optional<std::int64_t> host_port;
  // In lower case.
  std::string protocol;
};

struct VolumeMount {
  std::string name;
  std::string mount_path;
  std::string sub_path;
  bool read_only = false;
};

enum class RestartPolicy : std::uint8_t { always, on_failure, never };
enum class PullPolicy : std::uint8_t { if_not_present, always, never };

struct ContainerSpec {
  std::string name;
  std::string image;
  PullPolicy image_pull_policy = PullPolicy::if_not_present;
  Strings command;
  Strings args;
  std::string working_dir;
  std::vector<EnvFromSource> env_from;
  std::vector<EnvVar> env;
  std::vector<ContainerPort> ports;
  std::vector<VolumeMount> volume_mounts;
  api::ResourceList requests;
  api::ResourceList limits;
  std::optional<Probe> startup_probe;
  std::optional<Probe> readiness_probe;
  std::optional<Probe> liveness_probe;
  Handler post_start;
  Handler pre_stop;
  // Its own or else its pod's, except that an init container which has succeeded is not run again.
  RestartPolicy restart_policy = RestartPolicy::always;
  bool privileged = false;
  std::optional<std::string> run_as_user;
  bool tty = false;

  // With what its image is known to run, if it has no command.
  [[nodiscard]] Strings command_line() const;

  // `restart` holds unless the container has a policy of its own.
  static ContainerSpec read(const Json& container, RestartPolicy restart = RestartPolicy::always);
};

struct Volume {
  struct HostPath {
    std::string path;
    std::string type;
  };
  struct EmptyDir {
    bool is_in_memory = false;
  };
  struct PersistentVolumeClaim {
    std::string claim_name;
  };
  struct File {
    std::string path;
    std::int64_t mode = 0;
  };
  struct DownwardFiles {
    std::vector<std::pair<DownwardRef, File>> items;
  };
  struct DataFiles {
    DataRef source;
    std::int64_t default_mode = 0;
    // By key. With none, each key is a file of that name.
    std::vector<std::pair<std::string, File>> items;
  };
  using Projection = std::variant<UnsupportedSource, DownwardFiles, DataFiles>;
  // A secret, configMap or downwardAPI volume is one of these with a single source.
  struct Projected {
    std::vector<Projection> sources;
  };

  std::string name;
  std::variant<EmptyDir, HostPath, PersistentVolumeClaim, Projected> source;
};

struct PodSpec {
  std::vector<ContainerSpec> init_containers;
  std::vector<ContainerSpec> containers;
  std::vector<ContainerSpec> ephemeral_containers;
  std::vector<Volume> volumes;
  Strings image_pull_secrets;
  std::string service_account_name;
  Duration termination_grace_period{};
  bool share_process_namespace = false;
  bool has_scheduling_gates = false;
  // The types of the conditions that must hold for the pod to be ready.
  Strings readiness_gates;

  // Takes a pod or a pod template.
  static PodSpec read(const Json& pod);
};

struct LocalPod {
  api::ObjectMeta metadata;
  PodSpec spec;
  api::Conditions conditions;
  bool has_ended = false;
  // Only ever compared whole.
  Json status;
  api::EngineSecurity engine;

  static LocalPod read(const Json& object);
};

}  // namespace davit::standalone
