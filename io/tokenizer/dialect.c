#include "io/tokenizer/dialect.h"

#include <stdio.h>
#include <string.h>

/* PCRE2's own \s also has U+180E. */
#define SPACES                                                                                     \
    "\\t-\\r \\x85\\xa0\\x{1680}\\x{2000}-\\x{200a}\\x{2028}\\x{2029}\\x{202f}\\x{205f}\\x{3000}"
#define OTHERS                                                                                     \
    "\\x00-\\x08\\x0e-\\x1f!-\\x84\\x86-\\x9f\\xa1-\\x{167f}\\x{1681}-\\x{1fff}"                   \
    "\\x{200b}-\\x{2027}\\x{202a}-\\x{202e}\\x{2030}-\\x{205e}\\x{2060}-\\x{2fff}"                 \
    "\\x{3001}-\\x{10ffff}"

typedef struct translator {
    const char *from;
    char *to;
    bool in_class;
} translator;

static bool is_one_of(char letter, const char *letters)
{
    return letter != '\0' && strchr(letters, letter);
}

static bool starts_with(const translator *self, const char *start)
{
    return strncmp(self->from, start, strlen(start)) == 0;
}

static bool keep(translator *self, size_t bytes)
{
    self->to = mempcpy(self->to, self->from, bytes);
    self->from += bytes;
    return true;
}

static bool replace(translator *self, size_t bytes, const char *text)
{
    self->to = stpcpy(self->to, text);
    self->from += bytes;
    return true;
}

/* Only general categories, such as \p{Lu}: the two disagree about the extent of a script. */
static bool translate_property(translator *self)
{
    const char *name = self->from + 2;
    if (name[0] != '{' || !is_one_of(name[1], "LMNPSZC") || name[2] == '\0') {
        return false;
    }
    size_t letters = name[2] == '}' ? 1 : 2;
    return name[1 + letters] == '}' && keep(self, 4 + letters);
}

static bool translate_escape(translator *self)
{
    char letter = self->from[1];
    char point[16];
    switch (letter) {
    case 's':
        return replace(self, 2, self->in_class ? SPACES : "[" SPACES "]");
    case 'S':
        return replace(self, 2, self->in_class ? OTHERS : "[^" SPACES "]");
    case 'v':
        return replace(self, 2, "\\x0b");
    case 'p':
    case 'P':
        return translate_property(self);
    case 'u':
        (void)snprintf(point, sizeof point, "\\x{%.4s}", self->from + 2);
        return strspn(self->from + 2, "0123456789abcdefABCDEF") >= 4 && replace(self, 6, point);
    case 'x': /* from \x80 on, Oniguruma means a byte */
        if (self->from[2] == '{') {
            const char *end = strchr(self->from, '}');
            return end && keep(self, (size_t)(end - self->from) + 1);
        }
        return is_one_of(self->from[2], "01234567") && keep(self, 2);
    default:
        return is_one_of(letter, "dDfnrt !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~") && keep(self, 2);
    }
}

static bool translate_group(translator *self)
{
    static const char openings[][5] = {"(?:", "(?i:", "(?=", "(?!", "(?>"};
    for (size_t i = 0; i < TAKT_COUNT_OF(openings); i++) {
        if (starts_with(self, openings[i])) {
            return keep(self, strlen(openings[i]));
        }
    }
    return !is_one_of(self->from[1], "?*") && keep(self, 1);
}

static bool translate_next(translator *self)
{
    char letter = *self->from;
    if (letter == '\\') {
        return translate_escape(self);
    }
    if (self->in_class) {
        self->in_class = letter != ']';
        return letter != '[' && !starts_with(self, "&&") && keep(self, 1);
    }
    if (letter == '[') {
        self->in_class = true;
        size_t bytes = self->from[1] == '^' ? 2 : 1;
        return keep(self, bytes + (self->from[bytes] == ']'));
    }
    if (letter == '(') {
        return translate_group(self);
    }
    return letter != '^' && !starts_with(self, "{,") && !starts_with(self, "}+") &&
           !starts_with(self, "}?") && keep(self, 1);
}

takt_status takt_dialect_translate(const char *pattern, takt_arena *scratch, const char **result,
                                   takt_error *error)
{
    size_t most_bytes = (strlen(pattern) / 2 + 1) * sizeof OTHERS;
    translator self = {pattern, takt_arena_take(scratch, TAKT_PURPOSE_PLAN, most_bytes, 1), false};
    if (!self.to) {
        return takt_scratch_exhausted(scratch, error);
    }
    *result = self.to;
    while (*self.from) {
        const char *place = self.from;
        if (!translate_next(&self)) {
            return takt_fail(error, TAKT_INVALID,
                             "takt does not have what starts at '%.12s' in the expression %.300s",
                             place, pattern);
        }
    }
    *self.to = '\0';
    return TAKT_OK;
}
