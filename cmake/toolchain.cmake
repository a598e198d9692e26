# Designated initialisers leave members to their defaults on purpose, hence the one exception.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror -fstack-protector-strong -pthread)
add_link_options(-Wl,--as-needed -Wl,-z,relro)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 raises these two inside libstdc++'s own string and optional code (GCC bugs 105329 and 80635).
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
  # In a unity build, GCC takes every source file for a header, where a private type in a class would be a mistake.
  add_compile_options(-Wno-subobject-linkage)
else()
  # libstdc++ 12 offers <expected> only to compilers that claim this much of concepts.
  add_compile_options(-D__cpp_concepts=202002L -Wno-builtin-macro-redefined)
endif()

if(DAVIT_SANITIZE)
  # Instrumented code draws warnings that are false; the release build is the one that is held to them.
  add_compile_options(-fsanitize=${DAVIT_SANITIZE} -fno-sanitize-recover=undefined -fno-omit-frame-pointer -w)
  add_link_options(-fsanitize=${DAVIT_SANITIZE})
  # As shared libraries, GCC's two runtimes do not both heed log_path.
  add_link_options("$<$<CXX_COMPILER_ID:GNU>:-static-libasan;-static-libubsan>")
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
