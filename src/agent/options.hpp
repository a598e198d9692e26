// Where an agent runs, and its timeouts.
#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"

namespace davit::agent {

struct Options {
  std::string node;
  // The folder for caches. Pods and the agent see it at the same path.
  fs::path root = "/mnt/models";
  // Where download credentials and resolved listings are kept.
  std::string ns;
  // On one machine every pod is this node's, and `root` stands for every group's folder.
  bool is_only_node = false;
  // Holds what agents show each other. Without one, there is no sharing.
  fs::path token_file;
  // How long a peer may give nothing before it is passed over.
  Duration peer_timeout = 20s;
  // Between looks at a copy's sizes and modification times, and between readings of all its bytes.
  Duration check_interval = 10s;
  Duration scrub_interval = 24h * 7;
};

}  // namespace davit::agent
