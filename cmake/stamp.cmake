cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND git rev-parse --short=12 HEAD OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#define DAVIT_VERSION \"@VERSION@\"\n#define DAVIT_COMMIT \"@commit@\"\n" @ONLY)
