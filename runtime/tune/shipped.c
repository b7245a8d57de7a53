#include "runtime/tune/shipped.h"

#include <string.h>

/* The file as a string, in a section that the linker drops if nothing uses it. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata." #name ", \"a\"\n"                                              \
            ".globl " #name "\n.hidden " #name "\n" #name ":\n"                                    \
            ".incbin \"" path "\"\n.byte 0\n.popsection");                                         \
    extern const char(name)[]

EMBED(takt_general_jsonl, "runtime/tune/general.jsonl");
EMBED(takt_guard_jsonl, "runtime/tune/guard.jsonl");

const char *takt_night_general_text(size_t *bytes)
{
    *bytes = strlen(takt_general_jsonl);
    return takt_general_jsonl;
}

const char *takt_night_guard_text(size_t *bytes)
{
    *bytes = strlen(takt_guard_jsonl);
    return takt_guard_jsonl;
}
