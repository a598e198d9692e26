# The parsers are named one by one, so that the rest of their folders need not be built.
set(parsers gateway/peers/peer_message_reader.cpp gateway/peers/peer_message_writer.cpp
            gateway/protocols/event_stream.cpp gateway/protocols/kv_transfer.cpp gateway/protocols/response_editor.cpp
            gateway/protocols/token_counter.cpp gateway/protocols/usage_reader.cpp gateway/request/body.cpp
            gateway/request/edited_body.cpp gateway/request/json_scanner.cpp http/buffer.cpp http/parser.cpp
            kube/selector.cpp sim/captured.cpp sim/trace.cpp standalone/server/protobuf.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(davit_fuzz ${sources})
davit_unity(davit_fuzz ${sources} ${parsers})
target_precompile_headers(davit_fuzz REUSE_FROM davit_base)
# The linter's build has no sanitizer, and meets the parsers in their own libraries.
if(DAVIT_SANITIZE)
  target_sources(davit_fuzz PRIVATE ${parsers})
endif()
target_link_libraries(davit_fuzz PRIVATE davit_api davit_engines davit_peer_message davit_routing Boost::headers)
target_link_options(davit_fuzz PRIVATE -fsanitize=fuzzer)
