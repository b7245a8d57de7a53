#include "io/format/json_grammar.h"

#include <string.h>

typedef struct scanner {
    const char *text;
    size_t bytes;
    bool allows_non_finite;
    takt_json_scan scan;
    uint32_t depth;
    char closers[TAKT_JSON_MAX_DEPTH];
} scanner;

static char peek(const scanner *self)
{
    return (char)(self->scan.position < self->bytes ? self->text[self->scan.position] : '\0');
}

static bool take(scanner *self, char wanted)
{
    bool found = peek(self) == wanted;
    self->scan.position += found;
    return found;
}

static bool take_one_of(scanner *self, const char *choices)
{
    char next = peek(self);
    return next != '\0' && strchr(choices, next) && take(self, next);
}

static bool refuse(scanner *self, const char *problem)
{
    self->scan.problem = self->scan.position < self->bytes ? problem : "the text ends too soon";
    return false;
}

static void skip_space(scanner *self)
{
    while (take(self, ' ') || take(self, '\n') || take(self, '\r') || take(self, '\t')) {
    }
}

static bool scan_digits(scanner *self)
{
    size_t start = self->scan.position;
    while (peek(self) >= '0' && peek(self) <= '9') {
        self->scan.position++;
    }
    return self->scan.position > start || refuse(self, "expected a digit");
}

static bool scan_word(scanner *self, const char *word)
{
    while (*word && take(self, *word)) {
        word++;
    }
    return !*word || refuse(self, "expected a value");
}

static bool scan_number(scanner *self)
{
    (void)take(self, '-');
    if (self->allows_non_finite && peek(self) == 'I') {
        return scan_word(self, "Infinity");
    }
    if (!take(self, '0') && !scan_digits(self)) {
        return false;
    }
    if (take(self, '.') && !scan_digits(self)) {
        return false;
    }
    if (!take_one_of(self, "eE")) {
        return true;
    }
    (void)take_one_of(self, "+-");
    return scan_digits(self);
}

static bool scan_escape(scanner *self)
{
    if (!take(self, 'u')) {
        return take_one_of(self, "\"\\/bfnrt") || refuse(self, "write a backslash as \\\\");
    }
    for (int i = 0; i < 4; i++) {
        if (!take_one_of(self, "0123456789abcdefABCDEF")) {
            return refuse(self, "expected four hexadecimal digits after \\u");
        }
    }
    return true;
}

/* From after the opening quote. */
static bool scan_string(scanner *self)
{
    while (!take(self, '"')) {
        unsigned char next = (unsigned char)peek(self);
        if (next < 0x20) {
            return refuse(self, "a string lacks its closing quote, or holds a control character");
        }
        self->scan.position++;
        if (next == '\\' && !scan_escape(self)) {
            return false;
        }
    }
    return true;
}

static bool scan_scalar(scanner *self)
{
    char first = peek(self);
    if (take(self, '"')) {
        return scan_string(self);
    }
    if (first == '-' || (first >= '0' && first <= '9')) {
        return scan_number(self);
    }
    if (self->allows_non_finite && (first == 'I' || first == 'N')) {
        return scan_word(self, first == 'I' ? "Infinity" : "NaN");
    }
    return scan_word(self, first == 't' ? "true" : first == 'f' ? "false" : "null");
}

static bool count_token(scanner *self)
{
    return ++self->scan.tokens <= TAKT_JSON_MAX_TOKENS ||
           refuse(self, "it has more than 131072 keys and values");
}

static bool scan_key(scanner *self)
{
    if (!take(self, '"')) {
        return refuse(self, "expected a key in double quotes");
    }
    if (!count_token(self) || !scan_string(self)) {
        return false;
    }
    skip_space(self);
    return take(self, ':') || refuse(self, "expected ':'");
}

/* After a value: closes what ends there, and passes the comma before the next one. */
static bool scan_separator(scanner *self)
{
    while (self->depth > 0) {
        skip_space(self);
        char closer = self->closers[self->depth - 1];
        if (take(self, ',')) {
            if (self->depth == 1) {
                self->scan.last_comma = self->scan.position - 1;
                self->scan.tokens_before_comma = self->scan.tokens;
            }
            return true;
        }
        if (!take(self, closer)) {
            return refuse(self, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
        }
        self->depth--;
    }
    return true;
}

/* One member or item, or just its opening bracket if it holds others. */
static bool scan_entry(scanner *self)
{
    skip_space(self);
    if (self->depth > 0 && self->closers[self->depth - 1] == '}' && !scan_key(self)) {
        return false;
    }
    skip_space(self);
    char opener = peek(self);
    if (!count_token(self)) {
        return false;
    }
    if (opener != '{' && opener != '[') {
        return scan_scalar(self) && scan_separator(self);
    }
    if (self->depth == TAKT_JSON_MAX_DEPTH) {
        return refuse(self, "it is nested more than 32 deep");
    }
    char closer = opener == '{' ? '}' : ']';
    self->closers[self->depth++] = closer;
    self->scan.position++;
    skip_space(self);
    return peek(self) != closer || scan_separator(self);
}

takt_json_scan takt_json_check_first(const char *text, size_t bytes, bool allows_non_finite)
{
    _Static_assert(TAKT_JSON_MAX_DEPTH == 32 && TAKT_JSON_MAX_TOKENS == 131072, "see the messages");
    scanner self = {.text = text, .bytes = bytes, .allows_non_finite = allows_non_finite};
    skip_space(&self);
    if (peek(&self) != '{') {
        (void)refuse(&self, "expected '{'");
        return self.scan;
    }
    while (scan_entry(&self) && self.depth > 0) {
    }
    return self.scan;
}

takt_json_scan takt_json_check(const char *text, size_t bytes, bool allows_non_finite)
{
    scanner self = {text, bytes, .scan = takt_json_check_first(text, bytes, allows_non_finite)};
    if (!self.scan.problem) {
        skip_space(&self);
    }
    if (!self.scan.problem && self.scan.position < bytes) {
        (void)refuse(&self, "something follows the last '}'");
    }
    return self.scan;
}
