// The certificates that a listener serves, chosen by the name that a client asks for. Their files are read again when
// they change; connections that are open keep the certificate they began with.
#pragma once

#include <thread>

#include "base/files.hpp"
#include "base/published.hpp"
#include "http/tls.hpp"

struct ssl_st;

namespace davit::http {

struct IdentityFiles {
  fs::path certificate;
  fs::path key;
};

class Certificates {
 public:
  // The first serves clients that ask for no name, or for one that none of them has.
  static Result<std::unique_ptr<Certificates>> load(std::vector<IdentityFiles> files);
  explicit Certificates(std::vector<IdentityFiles> files) : files_(std::move(files)) {}

  // For a new connection. The object must outlive it.
  [[nodiscard]] TlsContext context() const { return contexts_.get()->front(); }

 private:
  Result<> reload();
  static int choose(ssl_st* session, int* alert, void* self);

  std::vector<IdentityFiles> files_;
  // What was last tried, so that a fault is reported once.
  std::string fingerprint_;
  Published<std::vector<TlsContext>> contexts_;
  std::jthread watcher_;
};

}  // namespace davit::http
