// The layout of the data folder.
#pragma once

#include "base/files.hpp"

namespace davit::standalone {

struct Folders {
  fs::path root;

  [[nodiscard]] fs::path kubeconfig() const { return root / "kubeconfig"; }
  [[nodiscard]] fs::path lock() const { return root / "lock"; }
  // For a server that `davit run` started.
  [[nodiscard]] fs::path server_log() const { return root / "up.log"; }
  [[nodiscard]] fs::path database() const { return root / "objects.db"; }
  [[nodiscard]] fs::path reserve() const { return root / "reserve"; }
  // The API's certificate, key and token.
  [[nodiscard]] fs::path identity() const { return root / "identity.json"; }
  [[nodiscard]] fs::path models() const { return root / "models"; }
  [[nodiscard]] fs::path caches() const { return root / "caches"; }
  [[nodiscard]] fs::path captures() const { return root / "captures"; }
  [[nodiscard]] fs::path spool() const { return root / "spool"; }
  [[nodiscard]] fs::path claim(const std::string& ns, const std::string& name) const {
    return root / "claims" / ns / name;
  }
  [[nodiscard]] fs::path pods() const { return root / "pods"; }
  [[nodiscard]] fs::path pod(const std::string& uid) const { return pods() / uid; }
  [[nodiscard]] fs::path log(const std::string& uid, const std::string& container, bool previous = false) const {
    return pod(uid) / "logs" / (container + (previous ? ".previous" : ".log"));
  }
};

}  // namespace davit::standalone
