// The certificates that a listener serves, chosen by the name that a client asks for. Their files are read again when
// they change; connections that are open keep the certificate they began with.
#pragma once

#include <map>
#include <thread>

#include "base/atomic_value.hpp"
#include "base/files.hpp"
#include "http/tls.hpp"

struct ssl_st;

namespace davit::http {

struct IdentityFiles {
  fs::path certificate;
  fs::path key;
};

class Certificates {
 public:
  // The first serves clients that ask for no name, or for one that none of them has. With no files, TLS is up to the
  // client, and only for the names of `set_named`.
  static Result<std::unique_ptr<Certificates>> load(std::vector<IdentityFiles> files);
  explicit Certificates(std::vector<IdentityFiles> files) : files_(std::move(files)) {}

  // For a new connection. The object must outlive it.
  [[nodiscard]] DownstreamTls for_connection() const;
  [[nodiscard]] bool is_required() const { return !files_.empty(); }

  // Certificates for the patterns of host_names.hpp, in lower case, which come before those from files. For one thread.
  void set_named(const std::map<std::string, Identity>& identities);

 private:
  struct Named {
    // Null if files come first.
    TlsContext first;
    std::map<std::string, std::pair<std::string, TlsContext>, std::less<>> certificate_and_context;
  };

  void prepare(const TlsContext& context);
  Result<> reload();
  static int choose(ssl_st* session, int* alert, void* self);

  std::vector<IdentityFiles> files_;
  // What was last tried, so that a fault is reported once.
  std::string fingerprint_;
  AtomicValue<std::vector<TlsContext>> contexts_;
  AtomicValue<Named> named_;
  std::jthread watcher_;
};

}  // namespace davit::http
