// What an engine's /v1/models says, without the parts that change from one call to the next.
#pragma once

#include "base/json.hpp"

namespace davit::gateway {

enum class EngineKind : std::uint8_t {
  // It has yet to answer.
  unknown,
  // Or SGLang. Both take a cache_salt, and can report usage in every event of a stream.
  vllm,
  // It ends each stream with its counts, unasked.
  llama_cpp,
  other,
};

// One that is not known may turn out to keep a cache that teams must not share.
inline bool takes_cache_salt(EngineKind kind) { return kind == EngineKind::vllm || kind == EngineKind::unknown; }

// One that Davit has loaded, which callers know by a name without the version.
struct LoadedAdapter {
  std::string name;
  std::string id;
  // What the engine must be sent as a request's model.
  std::string model;

  bool operator==(const LoadedAdapter&) const = default;
};

struct ModelList {
  // With the adapters.
  Strings models;
  Strings adapters;
  // Oldest first. The lists above have their names.
  std::vector<LoadedAdapter> loaded;
  // By model: the engine's own fields, such as max_model_len.
  Json::object_t details;
  EngineKind engine = EngineKind::unknown;
  // Whether the answer was that of a server that has no models to list.
  bool is_ordinary = false;

  static ModelList read(const Json& listing);
  // Takes in another replica's. Where their limits differ, the lower holds, since a request may go to either.
  void add(const ModelList& other);
  // The first that is no adapter; empty if there are no models.
  [[nodiscard]] std::string base_model() const;

  bool operator==(const ModelList&) const = default;
};

}  // namespace davit::gateway
