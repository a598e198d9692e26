#include "standalone/pods/volumes.hpp"

#include <algorithm>

#include "standalone/pods/pod_files.hpp"
#include "standalone/pods/references.hpp"

namespace davit::standalone {
namespace {

using fs::perms;

Result<> set_mode(const fs::path& path, perms mode) {
  std::error_code error;
  fs::permissions(path, mode, error);
  if (error) return fail_system(error.value(), "set the mode of", path.native());
  return {};
}

// One that exists keeps its mode, which a container may have chosen.
Result<> make_folder(const fs::path& folder, perms mode) {
  if (path_exists(folder)) return {};
  TRY(make_folders(folder));
  return set_mode(folder, mode);
}

// An image may run as any user, so its volume has the mode that it would have on a cluster. The folder above, which
// no container sees, keeps the machine's other users out.
Result<fs::path> make_volume(const PodSandbox& sandbox, fs::path folder, perms mode) {
  TRY(make_folders(folder.parent_path()));
  if (sandbox.container_tool.empty()) {
    TRY(make_folders(folder));
    return folder;
  }
  TRY(set_mode(folder.parent_path(), perms::owner_all));
  TRY(make_folder(folder, mode));
  return folder;
}

Result<fs::path> host_path(const Volume::HostPath& source) {
  fs::path path = source.path;
  if (!path.is_absolute()) {
    return fail(Code::invalid, "the hostPath {} is relative", path.native()).next_step("begin it with /");
  }
  if (source.type == "FileOrCreate" && !path_exists(path)) TRY(write_file(path, ""));
  if (source.type == "DirectoryOrCreate") TRY(make_folders(path));
  if (!path_exists(path)) {
    return fail(Code::not_found, "the hostPath {} does not exist", path.native())
        .next_step("create it, or correct the path");
  }
  return path;
}

Result<> write_item(const PodSandbox& sandbox, const fs::path& folder, const Volume::File& file,
                    std::string_view content) {
  if (!stays_inside(file.path)) return fail(Code::invalid, "the path \"{}\" leaves its volume", file.path);
  TRY(make_sub_path(folder, fs::path(file.path).parent_path()));
  TRY(write_file(folder / file.path, content, 0600));
  // The files may hold secrets, and a plain process needs only the owner's bits.
  const perms allowed = sandbox.container_tool.empty() ? perms::owner_all : perms::all;
  return set_mode(folder / file.path, static_cast<perms>(file.mode) & allowed);
}

Result<> project(const PodSandbox& sandbox, const Volume::DownwardFiles& files, const fs::path& folder) {
  for (const auto& [reference, file] : files.items) {
    TRY(write_item(sandbox, folder, file, TRY(read_downward_value(sandbox, reference, nullptr))));
  }
  return {};
}

Result<> project(const PodSandbox& sandbox, const Volume::DataFiles& files, const fs::path& folder) {
  const StringMap entries = TRY(read_entries(sandbox, files.source));
  if (files.items.empty()) {
    for (const auto& [key, value] : entries) TRY(write_item(sandbox, folder, {key, files.default_mode}, value));
  }
  for (const auto& [key, file] : files.items) {
    if (const auto entry = entries.find(key); entry != entries.end()) {
      TRY(write_item(sandbox, folder, file, entry->second));
    } else if (!files.source.optional) {
      return fail(Code::not_found, "{} has no key \"{}\"", files.source.name, key);
    }
  }
  return {};
}

Result<> project(const PodSandbox& /*sandbox*/, UnsupportedSource /*source*/, const fs::path& /*folder*/) {
  return fail(Code::invalid, "its type needs a cluster")
      .next_step(
          "on one machine use hostPath, emptyDir, persistentVolumeClaim, configMap, secret, downwardAPI or projected");
}

Result<fs::path> prepare(const PodSandbox& sandbox, const Volume& volume) {
  if (const auto* source = std::get_if<Volume::HostPath>(&volume.source)) return host_path(*source);
  if (const auto* claim = std::get_if<Volume::PersistentVolumeClaim>(&volume.source)) {
    const ObjectKey key =
        key_of(TRY(sandbox.client.get(kube::volume_claims, {sandbox.pod.metadata.key.ns, claim->claim_name})));
    return make_volume(sandbox, sandbox.folders.claim(key.ns, key.name), perms::all);
  }

  fs::path folder = sandbox.folder() / "volumes" / volume.name;
  if (const auto* empty = std::get_if<Volume::EmptyDir>(&volume.source)) {
    if (!empty->is_in_memory) return make_volume(sandbox, folder, perms::all);
    fs::path outer = TRY(memory_folder(folder));
    return sandbox.container_tool.empty() ? outer
                                          : make_volume(sandbox, outer / "files", perms::all | perms::sticky_bit);
  }

  TRY(make_volume(sandbox, folder, perms::all & ~(perms::group_write | perms::others_write)));
  for (const Volume::Projection& source : std::get<Volume::Projected>(volume.source).sources) {
    TRY(std::visit([&](const auto& files) { return project(sandbox, files, folder); }, source));
  }
  return folder;
}

}  // namespace

Result<fs::path> prepare_volume(const PodSandbox& sandbox, const std::string& name) {
  const auto volume = std::ranges::find(sandbox.pod.spec.volumes, name, &Volume::name);
  if (volume == sandbox.pod.spec.volumes.end()) return fail(Code::invalid, "there is no volume \"{}\"", name);
  Result<fs::path> folder = prepare(sandbox, *volume);
  if (!folder) return fail(folder.error()).within("the volume " + name);
  return folder;
}

Result<> make_sub_path(const fs::path& volume, const fs::path& inner) {
  std::error_code error;
  const perms mode = fs::status(volume, error).permissions();
  if (error) return fail_system(error.value(), "read", volume.native());
  fs::path folder = volume;
  for (const fs::path& part : inner) TRY(make_folder(folder /= part, mode));
  return {};
}

}  // namespace davit::standalone
