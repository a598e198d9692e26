#include "sim/nixl_connector.hpp"

#include <numeric>

#include "base/encoding.hpp"

namespace davit::sim {

Result<NixlOptions> read_nixl_options(std::string_view config, const RankOptions& ranks, const StringMap& environment) {
  const Json settings = TRY(parse_json(config));
  if (text_at(settings, "kv_connector") != "NixlConnector") {
    return fail(Code::misuse, "kv_connector must be NixlConnector, the only one that is simulated");
  }
  const std::string& role = text_at(settings, "kv_role");
  if (role != "kv_producer" && role != "kv_consumer" && role != "kv_both") {
    return fail(Code::misuse, "kv_role must be kv_producer, kv_consumer or kv_both");
  }
  if (role == "kv_consumer" && ranks.pipeline_parallel_size > 1) {
    return fail(Code::misuse, "a kv_consumer cannot have a --pipeline-parallel-size above 1");
  }
  const std::string policy = text_at_or(settings, "kv_load_failure_policy", "fail");
  if (policy != "fail" && policy != "recompute") {
    return fail(Code::misuse, "kv_load_failure_policy must be fail or recompute");
  }
  NixlOptions options{.recomputes = policy == "recompute",
                      .tensor_parallel_size = ranks.tensor_parallel_size,
                      .pipeline_parallel_size = ranks.pipeline_parallel_size};
  if (const Json& lease = at(settings, "kv_connector_extra_config.kv_lease_duration"); !lease.is_null()) {
    if (!lease.is_number() || lease <= 0 || lease > 1e6) {
      return fail(Code::misuse, "kv_lease_duration must be a number of seconds, above 0 and up to a million");
    }
    options.lease = from_seconds(lease.get<double>());
  }
  if (const std::string& host = value_of(environment, "VLLM_NIXL_SIDE_CHANNEL_HOST"); !host.empty()) {
    options.side_channel.host = host;
  }
  if (const std::string& port = value_of(environment, "VLLM_NIXL_SIDE_CHANNEL_PORT"); !port.empty()) {
    const std::optional number = parse_number<std::uint16_t>(port);
    if (!number) return fail(Code::misuse, "VLLM_NIXL_SIDE_CHANNEL_PORT must be a port, and is \"{}\"", port);
    options.side_channel.port = *number;
  }
  return options;
}

class NixlConnector::Prefill final : public Transfer {
 public:
  explicit Prefill(NixlConnector& connector) : connector_(connector) {}

  Result<> prepare(Completion& completion, const http::Responder& /*caller*/) override {
    // vLLM leaves it to the caller to ask for one token, and otherwise gives the whole answer first.
    if (completion.job.output_tokens == 1) completion.job.part = Part::prefill;
    return {};
  }

  Result<Json> finish(std::unique_ptr<LiveEngine::Generation> generation, const http::Responder& /*caller*/) override {
    return Json{{"kv_transfer_params", connector_.lease(std::move(generation))}};
  }

 private:
  NixlConnector& connector_;
};

class NixlConnector::Decode final : public Transfer {
 public:
  Decode(NixlConnector& connector, const Json& params)
      : connector_(connector),
        prefill_{text_at(params, "remote_host"), static_cast<std::uint16_t>(integer_at(params, "remote_port"))},
        params_(params) {}

  ~Decode() override {
    if (!has_called_) std::ignore = connector_.peers_.call(prefill_, "/release", params_);
  }

  Result<> prepare(Completion& completion, const http::Responder& caller) override {
    if (const Json& cached = member(params_, "remote_prefill_cached_tokens"); cached.is_number_unsigned()) {
      completion.reported_cached_tokens = cached.get<std::uint64_t>();
    }
    Job& job = completion.job;
    params_["tokens"] = job.prompt_tokens - connector_.engine_.cached_tokens(job);
    has_called_ = true;
    if (connector_.fetch(prefill_, params_, caller)) {
      job.part = Part::decode;
    } else if (!connector_.options_.recomputes) {
      return fail(Code::internal, "Internal server error");
    }
    return {};
  }

 private:
  NixlConnector& connector_;
  http::Address prefill_;
  Json params_;
  bool has_called_ = false;
};

NixlConnector::NixlConnector(LiveEngine& engine, http::Listener side_channel, NixlOptions options)
    : Connector(engine),
      options_(std::move(options)),
      engine_id_(random_uuid()),
      expirer_(std::bind_front(&NixlConnector::expire_leases, this)),
      side_channel_(std::move(side_channel), std::bind_front(&NixlConnector::answer, this)) {}

Result<std::unique_ptr<Transfer>> NixlConnector::begin(const Json& body) {
  const Json& params = member(body, "kv_transfer_params");
  if (flag_at(params, "do_remote_prefill")) {
    for (const char* name :
         {"remote_block_ids", "remote_engine_id", "remote_request_id", "remote_host", "remote_port"}) {
      if (member(params, name).is_null()) return fail(Code::invalid, "kv_transfer_params lacks {}", name);
    }
    return std::make_unique<Decode>(*this, params);
  }
  if (flag_at(params, "do_remote_decode")) return std::make_unique<Prefill>(*this);
  return std::make_unique<Transfer>();
}

Json NixlConnector::lease(std::unique_ptr<LiveEngine::Generation> generation) {
  const std::uint64_t tokens = generation->prompt_tokens();
  const std::uint64_t block_tokens = engine_.profile().block_tokens;
  std::vector<std::uint64_t> blocks((tokens + block_tokens - 1) / block_tokens);
  std::iota(blocks.begin(), blocks.end(), 1);
  const std::string id = random_uuid();
  Json params{{"do_remote_prefill", true},
              {"do_remote_decode", false},
              {"remote_block_ids", Json::array({blocks})},
              {"remote_engine_id", engine_id_},
              {"remote_request_id", id},
              {"remote_host", options_.side_channel.host},
              {"remote_port", options_.side_channel.port},
              {"tp_size", options_.tensor_parallel_size},
              {"dcp_size", 1},
              {"pp_size", options_.pipeline_parallel_size},
              {"remote_num_tokens", tokens},
              {"remote_blocks_expiry_time", nullptr},
              {"transfer_mode", "pull"},
              {"remote_prefill_cached_tokens", generation->cached_tokens()}};
  const std::scoped_lock lock(mutex_);
  leases_[id] = {std::move(generation), Clock::now() + options_.lease};
  return params;
}

Result<Json> NixlConnector::answer(PeerCall& decoder) {
  if (text_at(decoder.arguments, "remote_engine_id") != engine_id_) {
    return fail(Code::not_found, "the engine here is not the one that did the prefill");
  }
  std::unique_lock lock(mutex_);
  const auto held = leases_.extract(text_at(decoder.arguments, "remote_request_id"));
  lock.unlock();
  // NIXL reads memory without asking its owner. A decoder that is late gets whatever the blocks hold by then, and no
  // error.
  if (held.empty()) ++late_notifications_;
  if (decoder.path == "/fetch") TRY(decoder.hold_for(time_to_send(decoder, integer_at(decoder.arguments, "tokens"))));
  return Json();
}

void NixlConnector::expire_leases(const std::stop_token& stop) {
  for (Duration until_next = options_.lease; sleep_for(until_next, stop);) {
    const std::scoped_lock lock(mutex_);
    const TimePoint now = Clock::now();
    expired_leases_ += std::erase_if(leases_, [&](const auto& entry) { return entry.second.expires <= now; });
    until_next = options_.lease;
    for (const auto& [id, held] : leases_) until_next = std::min(until_next, held.expires - now);
  }
}

}  // namespace davit::sim
