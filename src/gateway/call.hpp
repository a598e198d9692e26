// A request that is ready to be forwarded, and the changes that each attempt makes to it.
#pragma once

#include "gateway/answer_editor.hpp"
#include "gateway/edited_body.hpp"
#include "gateway/heartbeat.hpp"
#include "gateway/request_reader.hpp"
#include "gateway/response_id.hpp"
#include "gateway/slot.hpp"
#include "gateway/worker.hpp"

namespace davit::gateway {

struct Call {
  Worker& worker;
  http::Channel& client;
  RequestReader& reader;
  Request& request;
  Record& record;
  Heartbeat& heartbeat;
  const BodyFacts& body;
  // The engine's path.
  std::string_view path;
  // Null for one without a key.
  const Caller* caller = nullptr;
  // The stored response that it asks about or continues; null if there is none.
  const StoredResponse* stored = nullptr;
  // Is set to the engine's id of a response that the engine is still working on when the answer ends.
  std::string& unfinished_response;

  [[nodiscard]] const ApiKey* key() const { return caller != nullptr ? &caller->key : nullptr; }
  [[nodiscard]] std::string_view team_secret() const {
    return caller != nullptr ? caller->team_secret : std::string_view();
  }
};

// What keeps the cached prompts of the caller's team apart from others' on this endpoint; empty if nothing is to. A
// salt of the caller's own divides them further.
std::string team_salt(const Call& call, const api::Endpoint& endpoint);

// The caller's adapter header, if it is to take the place of the body's model on this replica; otherwise empty.
std::string_view overriding_adapter(const Call& call, const Replica& replica);

struct Edits {
  EditedBody body;
  // Header lines to add.
  std::string fields;
  AnswerEdits answer;
};

// For an attempt on the slot's replica.
Edits plan_edits(const Call& call, const Slot& slot);

}  // namespace davit::gateway
