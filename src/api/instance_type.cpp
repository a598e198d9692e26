#include "api/instance_type.hpp"

namespace davit::api {

InstanceType InstanceType::read(const Json& object) {
  const Json& spec = at(object, "spec");
  return {.metadata = ObjectMeta::read(object),
          .spec = {.os = text_at(spec, "os"),
                   .arch = text_at(spec, "arch"),
                   .acceleratable = flag_at(spec, "acceleratable"),
                   .accelerator_group = text_at(spec, "acceleratorGroup"),
                   .inactive = flag_at(spec, "inactive"),
                   .unit_cpu = as_quantity(at(spec, "unitResources.cpu")).value_or(0),
                   .unit_ram = as_quantity(at(spec, "unitResources.ram")).value_or(0),
                   .local_storage = as_quantity(at(spec, "localStorage")).value_or(0),
                   .local_storage_text = text_at(spec, "localStorage")},
          .stored = RawObject::read(object)};
}

}  // namespace davit::api
