#include <yaml.h>

#include "base/clock.hpp"
#include "base/yaml.hpp"

namespace davit::yaml {
namespace {

class Writer {
 public:
  explicit Writer(std::string& output) {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_output(&emitter_, append, &output);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { yaml_emitter_delete(&emitter_); }

  void write_document(const Json& value) {
    emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 1);
    write_node(value);
    emit(yaml_document_end_event_initialize, 1);
    emit(yaml_stream_end_event_initialize);
  }

 private:
  static int append(void* output, unsigned char* bytes, size_t size) {
    static_cast<std::string*>(output)->append(reinterpret_cast<const char*>(bytes), size);
    return 1;
  }

  template <class Initialize, class... Args>
  void emit(Initialize initialize, Args... args) {
    yaml_event_t event;
    if (initialize(&event, args...) != 0) yaml_emitter_emit(&emitter_, &event);
  }

  void write_scalar(const std::string& text, yaml_scalar_style_t style) {
    emit(yaml_scalar_event_initialize, nullptr, nullptr, reinterpret_cast<const yaml_char_t*>(text.data()),
         static_cast<int>(text.size()), 1, 1, style);
  }

  void write_string(const std::string& text) {
    if (!resolve_scalar(text).is_string() || parse_time(text)) {
      write_scalar(text, YAML_DOUBLE_QUOTED_SCALAR_STYLE);
    } else {
      write_scalar(text, text.contains('\n') ? YAML_LITERAL_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
    }
  }

  void write_node(const Json& value) {
    if (value.is_object()) {
      emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE);
      for (const auto& [key, child] : members_at(value)) {
        write_string(key);
        write_node(child);
      }
      emit(yaml_mapping_end_event_initialize);
    } else if (value.is_array()) {
      emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_SEQUENCE_STYLE);
      for (const Json& item : value) write_node(item);
      emit(yaml_sequence_end_event_initialize);
    } else if (value.is_string()) {
      write_string(text_at(value));
    } else {
      write_scalar(to_text(value), YAML_PLAIN_SCALAR_STYLE);
    }
  }

  yaml_emitter_t emitter_{};
};

}  // namespace

std::string write(const Json& value) {
  std::string output;
  Writer(output).write_document(value);
  return output;
}

}  // namespace davit::yaml
