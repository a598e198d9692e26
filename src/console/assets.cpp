#include "console/assets.hpp"

// The assembler reads each file in, so that no script has to be spelled as a literal.
asm(".pushsection .rodata\n"
    "console_page: .incbin \"" DAVIT_WEB
    "/index.html\"\n.byte 0\n"
    "console_script: .incbin \"" DAVIT_WEB
    "/console.js\"\n.byte 0\n"
    "console_style: .incbin \"" DAVIT_WEB
    "/console.css\"\n.byte 0\n"
    ".popsection");

// NOLINTNEXTLINE(modernize-avoid-c-arrays): their lengths are known only to the assembler.
extern "C" const char console_page[], console_script[], console_style[];

namespace davit::console {

std::string_view page() { return console_page; }
std::string_view script() { return console_script; }
std::string_view style() { return console_style; }

}  // namespace davit::console
