// The fields of a Node that Davit reads.
#pragma once

#include "api/object_meta.hpp"
#include "api/resources.hpp"

namespace davit::api {

struct Node {
  struct Spec {
    bool unschedulable = false;
  };
  struct Address {
    std::string type;
    std::string address;
  };
  struct Status {
    Conditions conditions;
    ResourceList allocatable;
    std::vector<Address> addresses;
  };

  ObjectMeta metadata;
  Spec spec;
  Status status;

  static Node read(const Json& object);

  [[nodiscard]] bool is_ready() const { return status.conditions.is_true("Ready"); }
};

using NodePtr = std::shared_ptr<const Node>;

}  // namespace davit::api
