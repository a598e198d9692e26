# Designated initialisers leave members to their defaults on purpose, hence the one exception.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror -fstack-protector-strong -pthread)
add_link_options(-Wl,--as-needed -Wl,-z,relro)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 raises these two inside libstdc++'s own string and optional code (GCC bugs 105329 and 80635).
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let every checkout share one cache; the sloppiness is what ccache needs for precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
