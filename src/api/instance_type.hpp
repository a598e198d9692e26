// An InstanceType, a kind of node and the share of it that an Instance gets, as typed values.
#pragma once

#include "api/object_meta.hpp"
#include "api/raw_object.hpp"

namespace davit::api {

struct InstanceType {
  struct Spec {
    std::string os;
    std::string arch;
    bool acceleratable = false;
    std::string accelerator_group;
    bool inactive = false;
    // For each card, or without cards for each core.
    double unit_cpu = 0;
    double unit_ram = 0;
    // In bytes, and as it was written.
    double local_storage = 0;
    std::string local_storage_text;

    bool operator==(const Spec&) const = default;
  };

  ObjectMeta metadata;
  Spec spec;
  RawObject stored;

  static InstanceType read(const Json& object);
};

}  // namespace davit::api
