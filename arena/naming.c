/* Settings in messages, by the names that the program's users know. */
#include <stdbool.h>
#include <string.h>

#include "takt_settings.h"
#include "takt_status.h"

/* Weak, so that a program's own definition takes its place. */
__attribute__((weak)) takt_naming takt_program_naming(void)
{
    return TAKT_NAMING_FIELDS;
}

/* clang-format off */
#define TEXT_OF(path) #path
#define EXPANDED(path) TEXT_OF(path)
#define ROW(flag, value, macro, owner, field, type, initial, use, help) \
    flag " " #macro " " EXPANDED(TAKT_PATH_##owner(field)) " "
/* clang-format on */

/* Three words for each setting: its flag, its macro in quotes or NULL, and its field. */
__extension__ static const char names[] = TAKT_SETTINGS(TAKT_NO_GROUP, ROW);

/* Leaves *length and the word as they are, unless that is a setting's flag. */
static const char *name_of(const char *word, size_t *length)
{
    for (const char *flag = strstr(names, "--"); flag; flag = strstr(flag + 2, "--")) {
        if (strncmp(flag, word, *length) == 0 && flag[*length] == ' ') {
            const char *macro = flag + *length + 1;
            bool names_macro = *macro == '"' && takt_program_naming() == TAKT_NAMING_MACROS;
            const char *name = names_macro ? macro + 1 : strchr(macro, ' ') + 1;
            *length = strcspn(name, "\" ");
            return name;
        }
    }
    return word;
}

const char *takt_name_settings(char *named, size_t bytes, const char *text)
{
    if (takt_program_naming() == TAKT_NAMING_FLAGS || !strstr(text, "--")) {
        return text;
    }
    size_t used = 0;
    for (const char *at = text; *at;) {
        size_t length = at[0] == '-' ? strspn(at, "-abcdefghijklmnopqrstuvwxyz0123456789") : 1;
        size_t piece = length;
        const char *name = length > 2 ? name_of(at, &piece) : at;
        /* Cutting a format could leave half a conversion. */
        if (used + piece >= bytes) {
            return text;
        }
        memcpy(named + used, name, piece);
        used += piece;
        at += length;
    }
    named[used] = '\0';
    return named;
}
