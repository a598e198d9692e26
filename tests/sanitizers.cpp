// The sanitizers' settings. They are compiled in, so that they reach every process that a test starts, however its
// environment is sealed. Each writes its findings to a file, since most tests neither read a server's log nor wait for
// its exit.

#define COMMON "log_path=" DAVIT_REPORTS "/report:"

extern "C" {

const char* __asan_default_options() { return COMMON "detect_stack_use_after_return=1"; }
const char* __ubsan_default_options() { return COMMON "print_stacktrace=1"; }
const char* __tsan_default_options() { return COMMON "exitcode=0"; }

// gRPC and ZeroMQ are not instrumented, so the order that their own atomics give cannot be seen: in themselves, in the
// libraries that gRPC calls, or in its callbacks, where Davit only posts to a loop.
const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libzmq.so\n"
         "race:libabsl_\n"
         "race:libupb.so\n"
         "race:libssl.so\n"
         "race:libcrypto.so\n"
         "race:libgrpc++.so\n"
         "race:libzmq.so\n"
         // It calls recv with MSG_TRUNC and no buffer, which the sanitizer takes for a write at address 0.
         "race:discard_unread_input\n";
}
}
