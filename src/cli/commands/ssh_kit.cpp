#include <sys/stat.h>

#include "api/instance_rules.hpp"
#include "base/process.hpp"
#include "cli/commands/commands.hpp"

namespace davit::cli {
namespace {

// Both scripts follow an opening that sets $kit, $keys, $host and $state. They run in an image that may have no program
// at all. The container's variables are set aside, so that they reach sessions and do not disturb the server.
constexpr std::string_view start_script = R"(
set -e
$kit/busybox mkdir -p -m 700 $state $state/.ssh /etc
export DAVIT_WORKSPACE="$1"
export -p >$state/environment
for file in $keys/authorized-keys $keys/authorized_keys; do
  # A link follows changes, but Dropbear trusts only a file that is root's.
  if [ -O $file ]; then $kit/busybox ln -sf $file $state/.ssh/authorized_keys
  elif [ -f $file ]; then $kit/busybox cp $file $state/.ssh/authorized_keys; fi
done
[ -f $state/.ssh/authorized_keys ] || { echo 'the Secret of sshPublicKey has no authorized_keys' >&2; exit 1; }
[ -f /etc/shells ] || echo /bin/sh >/etc/shells
$kit/busybox grep -q $kit/login /etc/shells || echo $kit/login >>/etc/shells
exec $kit/busybox env -i $own/dropbear -r $host/key -s -m -P /dev/null </dev/null >/dev/null 2>$state/log
)";

constexpr std::string_view login_script = R"(
term=${TERM-} agent=${SSH_AUTH_SOCK-}
. $state/environment
export TERM="${term:-dumb}"
[ -z "$agent" ] || export SSH_AUTH_SOCK="$agent"
cd "$DAVIT_WORKSPACE"
[ "$HOME" != $state ] || HOME=$PWD
unset DAVIT_WORKSPACE
case ${2-} in /usr/lib*/sftp-server) exec $kit/busybox env $own/sftp-server ;; esac
for SHELL in /bin/bash /bin/sh $kit/sh; do [ ! -x $SHELL ] || break; done
exec $SHELL "$@"
)";

Result<> install(const fs::path& from, const fs::path& to) { return write_file(to, TRY(read_file(from)), 0755); }

// The loader lists what a program needs, itself included, when it is told to trace.
Result<> install_libraries(const fs::path& program, const fs::path& folder) {
  const ProcessSpec trace{.arguments = {program},
                          .environment = {{"LD_TRACE_LOADED_OBJECTS", "1"}, {"LD_PRELOAD", "libnss_wrapper.so"}}};
  const std::string listing = TRY(run(trace, 10s)).output;
  for (const std::string_view line : split(listing, '\n')) {
    if (!line.contains('/')) continue;
    const fs::path library = cut(line.substr(line.find('/')), ' ').first;
    const fs::path copy = folder / (line.contains("=>") ? library.filename() : "loader");
    if (!path_exists(copy)) TRY(install(library, copy));
  }
  if (!path_exists(folder / "libnss_wrapper.so")) return fail(Code::not_found, "libnss_wrapper.so is missing");
  return {};
}

struct SshKit {
  std::string folder;

  [[nodiscard]] Result<> run() const {
    const Result<> made = make();
    if (!failed_with(made, Code::not_found)) return made;
    return fail(made.error()).next_step("install dropbear-bin, openssh-sftp-server, libnss-wrapper and busybox-static");
  }

  [[nodiscard]] Result<> make() const {
    ::umask(022);
    const fs::path kit = folder;
    TRY(make_folders(kit / "lib"));
    const StringMap search{{"PATH", environment("PATH") + ":/usr/sbin:/usr/lib/openssh"}};
    for (const std::string name : {"busybox", "dropbear", "sftp-server"}) {
      const fs::path program = TRY(find_program({.arguments = {name}, .environment = search}));
      TRY(install(program, kit / name));
      if (name != "busybox") TRY(install_libraries(program, kit / "lib"));
    }
    std::error_code exists;
    fs::create_symlink("busybox", kit / "sh", exists);

    // The server has a loader, libraries and accounts of its own. Without its true name, it cannot run itself anew
    // with the image's loader.
    const std::string state = "/dev/.davit-ssh";
    const std::string opening = fmt::format(
        "#!{0}/busybox sh\nkit={0} keys={1} host={2} state={3}\n"
        "own=\"NSS_WRAPPER_PASSWD=$kit/passwd NSS_WRAPPER_GROUP=$kit/group $kit/lib/loader --library-path $kit/lib "
        "--preload $kit/lib/libnss_wrapper.so --argv0 /davit-ssh $kit\"",
        api::ssh_kit_path, api::ssh_keys_path, api::ssh_host_key_path, state);
    TRY(write_file(kit / "passwd", fmt::format("root:x:0:0::{}:{}/login\n", state, api::ssh_kit_path)));
    TRY(write_file(kit / "group", "root:x:0:\ntty:x:5:\n"));
    TRY(write_file(kit / "login", opening + std::string(login_script), 0755));
    return write_file(kit / "start", opening + std::string(start_script), 0755);
  }
};

}  // namespace

void add_ssh_kit(Command& davit) {
  Command command =
      davit.add("ssh-kit", "Copy an SSH server that runs in any image; an Instance's init container does this",
                "davit ssh-kit /.davit/ssh");
  command.option("DIR", command.runs<SshKit>().folder, "The folder to fill").shown_as("").required();
}

}  // namespace davit::cli
