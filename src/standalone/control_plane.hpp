// The API of one machine, with its data folder. Only one can be open on a folder at a time.
#pragma once

#include <memory>
#include <thread>

#include "http/address.hpp"
#include "kube/config.hpp"
#include "standalone/folders.hpp"
#include "standalone/server/disk_reserve.hpp"

namespace davit::standalone {

class Store;
class Registry;
class ApiServer;

class ControlPlane {
 public:
  // For its owner alone, unless it exists.
  static Result<> create(const Folders& folders);
  // Creates the folder if need be. Fails with Code::conflict while another process has it.
  static Result<FileLock> lock(const Folders& folders);
  // Serves until it is destroyed, and writes the folder's kubeconfig. The caller holds the lock.
  // `namespaces` are created if they are missing. `disabled_kinds` says, by kind, why none can be made.
  static Result<std::unique_ptr<ControlPlane>> start(const Folders& folders, http::Listener listener,
                                                     const Strings& namespaces,
                                                     std::map<std::string, Error> disabled_kinds);

  ControlPlane();
  ~ControlPlane();

  // For this process.
  [[nodiscard]] const kube::Config& config() const { return config_; }
  // Fails while the disk is too full for new objects.
  [[nodiscard]] Result<> check_disk() const { return reserve_->check(); }

 private:
  kube::Config config_;
  std::optional<DiskReserve> reserve_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Registry> registry_;
  std::jthread collector_;
  std::unique_ptr<ApiServer> server_;
};

}  // namespace davit::standalone
