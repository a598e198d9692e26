// An Instance's status, from what its pod and its Service show.
#pragma once

#include "api/instance.hpp"
#include "api/pod.hpp"
#include "controllers/instance/hardware.hpp"

namespace davit::controllers::instance {

struct StatusInputs {
  // Each is null if there is none.
  api::PodPtr pod;
  Json service;
  api::NodePtr node;
  // Why it has no pod. Code::conflict is a wait, and any other a refusal.
  std::optional<Error> not_ready;
  // Fields that were ignored.
  std::string note;
  std::string static_address;
  std::string wildcard_domain;
};

Json render_status(const api::Instance& instance, const StatusInputs& inputs);

}  // namespace davit::controllers::instance
