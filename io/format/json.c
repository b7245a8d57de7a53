#include "io/format/json.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JSMN_STATIC
#define JSMN_PARENT_LINKS
#include <jsmn.h>

#include "io/format/json_grammar.h"

typedef union slot {
    jsmntok_t jsmn;
    takt_json_token own;
} slot;
_Static_assert(sizeof(takt_json_token) == sizeof(jsmntok_t), "both index one array of slots");

enum {
    MAX_NUMBER_BYTES = 800 /* a double written out exactly has at most 767 digits */
};

static takt_json value_at(const takt_json_token *token)
{
    takt_json value = {.token = token};
    char first = token->text[0];
    switch (first) {
    case '{':
    case '[':
        value.kind = first == '{' ? TAKT_JSON_OBJECT : TAKT_JSON_ARRAY;
        value.count = token->child_count;
        break;
    case '"':
        value.kind = TAKT_JSON_STRING;
        break;
    case 't':
    case 'f':
        value.kind = TAKT_JSON_BOOLEAN;
        break;
    default:
        value.kind = first == 'n' ? TAKT_JSON_NULL : TAKT_JSON_NUMBER;
    }
    return value;
}

/* Turns jsmn's tokens into takt's. Going backwards, the sibling that follows a token is the one
 * with the same parent that was seen last. A key is its value's parent, so the chain of open
 * parents is at most twice the depth. */
static void link_siblings(const char *text, slot *slots, uint32_t count)
{
    struct {
        int parent;
        int child;
    } open[2 * TAKT_JSON_MAX_DEPTH + 2];
    size_t depth = 0;
    for (int index = (int)count - 1; index >= 0; index--) {
        depth -= depth > 0 && open[depth - 1].parent == index;
        jsmntok_t token = slots[index].jsmn;
        if (depth == 0 || open[depth - 1].parent != token.parent) {
            assert(depth < TAKT_COUNT_OF(open));
            open[depth].parent = token.parent;
            open[depth++].child = index;
        }
        int quotes = token.type == JSMN_STRING;
        slots[index].own = (takt_json_token){
            .text = text + token.start - quotes,
            .bytes = (uint32_t)(token.end - token.start + 2 * quotes),
            .child_count = (uint32_t)token.size,
            .next = (uint32_t)(open[depth - 1].child - index),
        };
        open[depth - 1].child = index;
    }
}

static takt_status tokenize(const char *text, size_t bytes, uint32_t count, takt_arena *scratch,
                            takt_json *object, takt_error *error)
{
    slot *slots = TAKT_SCRATCH(scratch, slot, count);
    if (!slots) {
        return takt_scratch_exhausted(scratch, error);
    }
    jsmn_parser parser;
    jsmn_init(&parser);
    if (jsmn_parse(&parser, text, bytes, &slots->jsmn, count) != (int)count) {
        return takt_fail(error, TAKT_INTERNAL, "jsmn and takt disagree about a JSON text");
    }
    link_siblings(text, slots, count);
    *object = value_at(&slots->own);
    return TAKT_OK;
}

static takt_status parse(const char *text, size_t bytes, bool allows_non_finite,
                         takt_arena *scratch, takt_json *object, takt_error *error)
{
    if (bytes > TAKT_JSON_MAX_BYTES) {
        return takt_fail(error, TAKT_INVALID, "it is longer than the %s that takt reads as JSON",
                         takt_words_bytes(TAKT_JSON_MAX_BYTES).text);
    }
    if (bytes >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0 ||
                       (text[0] == '\0') != (text[1] == '\0'))) {
        return takt_fail(error, TAKT_INVALID, "it looks like UTF-16, and JSON must be UTF-8");
    }
    if (bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        bytes -= 3;
    }
    takt_json_scan scan = takt_json_check(text, bytes, allows_non_finite);
    if (!scan.problem) {
        return tokenize(text, bytes, scan.tokens, scratch, object, error);
    }
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < scan.position; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + 1;
    }
    return takt_fail(error, TAKT_INVALID, "bad JSON at line %zu, column %zu: %s", line, column,
                     scan.problem);
}

takt_status takt_json_parse(const char *text, size_t bytes, takt_arena *scratch, takt_json *object,
                            takt_error *error)
{
    return parse(text, bytes, false, scratch, object, error);
}

takt_status takt_json_parse_python(const char *text, size_t bytes, takt_arena *scratch,
                                   takt_json *object, takt_error *error)
{
    return parse(text, bytes, true, scratch, object, error);
}

takt_status takt_json_read(const char *text, void *scratch, size_t scratch_bytes, takt_json *object,
                           takt_error *error)
{
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    return takt_json_parse_python(text, strlen(text), &arena, object, error);
}

takt_status takt_json_parse_part(char *text, size_t bytes, uint64_t offset, bool more_follows,
                                 takt_arena *scratch, takt_json *object, size_t *used_bytes,
                                 takt_error *error)
{
    assert(bytes <= TAKT_JSON_MAX_BYTES);
    takt_json_scan scan = takt_json_check(text, bytes, false);
    if (!scan.problem && offset > 0 && scan.tokens == 1) {
        scan.problem = "expected a key in double quotes"; /* the brace was a comma */
        scan.position = 0;
    }
    if (!scan.problem) {
        *used_bytes = bytes;
        return tokenize(text, bytes, scan.tokens, scratch, object, error);
    }
    if (!more_follows || scan.position < bytes) {
        return takt_fail(error, TAKT_INVALID, "bad JSON at byte %" PRIu64 ": %s",
                         offset + scan.position, scan.problem);
    }
    if (scan.last_comma == 0) {
        return takt_fail(error, TAKT_INVALID, "the entry at byte %" PRIu64 " is longer than %s",
                         offset, takt_words_bytes(bytes).text);
    }
    text[scan.last_comma] = '}';
    takt_status status =
        tokenize(text, scan.last_comma + 1, scan.tokens_before_comma, scratch, object, error);
    text[scan.last_comma] = '{';
    *used_bytes = scan.last_comma;
    return status == TAKT_OK ? TAKT_PENDING : status;
}

takt_json takt_json_first(takt_json parent)
{
    return parent.count > 0 ? value_at(parent.token + 1) : (takt_json){0};
}

takt_json takt_json_next(takt_json child)
{
    uint32_t next = child.kind ? child.token->next : 0;
    return next > 0 ? value_at(child.token + next) : (takt_json){0};
}

takt_json takt_json_value(takt_json key)
{
    bool is_key = key.kind == TAKT_JSON_STRING && key.token->child_count > 0;
    return is_key ? value_at(key.token + 1) : (takt_json){0};
}

takt_json takt_json_member(takt_json object, const char *key)
{
    takt_json found = {0};
    for (takt_json at = takt_json_first(object); at.kind; at = takt_json_next(at)) {
        if (takt_json_equals(at, key)) {
            found = takt_json_value(at);
        }
    }
    return found;
}

static uint32_t code_unit(const char *digits)
{
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = digits[i] <= '9' ? digits[i] - '0' : (digits[i] | 0x20) - 'a' + 10;
        unit = unit * 16 + (uint32_t)digit;
    }
    return unit;
}

/* From after `\u`. Half of a surrogate pair on its own becomes U+FFFD. */
static uint32_t code_point(const char **cursor)
{
    uint32_t high = code_unit(*cursor);
    *cursor += 4;
    if (high >> 11 != 0xd800 >> 11) {
        return high;
    }
    uint32_t low = (*cursor)[0] == '\\' && (*cursor)[1] == 'u' ? code_unit(*cursor + 2) : 0;
    if (high >= 0xdc00 || low >> 10 != 0xdc00 >> 10) {
        return 0xfffd;
    }
    *cursor += 6;
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

/* Decodes the byte or the escape at *cursor, and returns how many bytes that makes. */
static size_t decode(const char **cursor, char bytes[4])
{
    bytes[0] = *(*cursor)++;
    if (bytes[0] != '\\') {
        return 1;
    }
    char letter = *(*cursor)++;
    if (letter != 'u') {
        static const char letters[] = "\"\\/bfnrt";
        bytes[0] = "\"\\/\b\f\n\r\t"[strchr(letters, letter) - letters];
        return 1;
    }
    uint32_t point = code_point(cursor);
    size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, point >>= 6) {
        bytes[i] = (char)(0x80 | (point & 0x3f));
    }
    bytes[0] = (char)(length == 1 ? point : point | 0xff00U >> length);
    return length;
}

bool takt_json_equals(takt_json value, const char *string)
{
    if (value.kind != TAKT_JSON_STRING) {
        return false;
    }
    for (const char *cursor = value.token->text + 1; *cursor != '"';) {
        char bytes[4];
        size_t length = decode(&cursor, bytes);
        for (size_t i = 0; i < length; i++, string++) {
            if (*string == '\0' || *string != bytes[i]) {
                return false;
            }
        }
    }
    return *string == '\0';
}

bool takt_json_string(takt_json value, char *result, size_t capacity)
{
    assert(capacity > 0);
    result[0] = '\0';
    if (value.kind != TAKT_JSON_STRING) {
        return false;
    }
    size_t used = 0;
    for (const char *cursor = value.token->text + 1; *cursor != '"';) {
        char bytes[4];
        size_t length = decode(&cursor, bytes);
        if (bytes[0] == '\0' || used + length >= capacity) {
            return false;
        }
        memcpy(result + used, bytes, length);
        used += length;
        result[used] = '\0';
    }
    return true;
}

size_t takt_json_decode(takt_json string, char *result)
{
    size_t used = 0;
    for (const char *cursor = string.token->text + 1; *cursor != '"';) {
        used += decode(&cursor, result + used);
    }
    return used;
}

bool takt_json_boolean(takt_json value, bool *result)
{
    if (value.kind == TAKT_JSON_BOOLEAN) {
        *result = value.token->text[0] == 't';
    }
    return value.kind == TAKT_JSON_BOOLEAN;
}

bool takt_json_unsigned(takt_json value, uint64_t *result)
{
    if (value.kind != TAKT_JSON_NUMBER) {
        return false;
    }
    uint64_t number = 0;
    for (uint32_t i = 0; i < value.token->bytes; i++) {
        unsigned digit = (unsigned)(value.token->text[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, digit, &number)) {
            return false;
        }
    }
    *result = number;
    return true;
}

bool takt_json_unsigned32(takt_json value, uint32_t *result)
{
    uint64_t number = 0;
    if (!takt_json_unsigned(value, &number) || number > UINT32_MAX) {
        return false;
    }
    *result = (uint32_t)number;
    return true;
}

/* The locale only changes strtod's decimal mark, so the mark is moved into the exponent. The
 * number is followed by a character that is not part of it. */
static double to_double(const char *text, size_t bytes)
{
    char digits[MAX_NUMBER_BYTES + 16];
    size_t count = 0;
    long exponent = 0;
    bool in_fraction = false;
    size_t at = 0;
    for (; at < bytes && text[at] != 'e' && text[at] != 'E'; at++) {
        if (text[at] == '.') {
            in_fraction = true;
        } else {
            digits[count++] = text[at];
            exponent -= in_fraction;
        }
    }
    long written = at < bytes ? strtol(text + at + 1, NULL, 10) : 0;
    exponent += written > 9999 ? 9999 : written < -9999 ? -9999 : written;
    (void)snprintf(digits + count, sizeof digits - count, "e%ld", exponent);
    return strtod(digits, NULL);
}

bool takt_json_double(takt_json value, double *result)
{
    if (value.kind != TAKT_JSON_NUMBER || value.token->bytes > MAX_NUMBER_BYTES) {
        return false;
    }
    double number = to_double(value.token->text, value.token->bytes);
    if (isfinite(number)) {
        *result = number;
    }
    return isfinite(number);
}

takt_words takt_json_words(takt_json value)
{
    takt_words words = {"missing"};
    if (value.kind) {
        size_t length = takt_min(value.token->bytes, sizeof words.text - 4);
        while (length < value.token->bytes && length > 0 &&
               (value.token->text[length] & 0xc0) == 0x80) {
            length--; /* not within a character */
        }
        for (size_t i = 0; i < length; i++) {
            words.text[i] =
                (char)((unsigned char)value.token->text[i] < 0x20 ? ' ' : value.token->text[i]);
        }
        (void)snprintf(words.text + length, 4, "%s", length < value.token->bytes ? "..." : "");
    }
    return words;
}

/* The locale's decimal mark may be several bytes long. */
static void use_decimal_point(char *number)
{
    char *mark = number + strspn(number, "-0123456789");
    size_t length = strcspn(mark, "0123456789e");
    if (length > 0) {
        *mark = '.';
        memmove(mark + 1, mark + length, strlen(mark + length) + 1);
    }
}

takt_words takt_json_number(double number)
{
    takt_words words = {"null"};
    bool plain = number == 0 || (fabs(number) >= 1e-4 && fabs(number) < 1e16);
    /* 17 digits always do; a plain number has up to three zeros before them. */
    for (int decimals = plain; isfinite(number) && decimals <= 20; decimals++) {
        (void)snprintf(words.text, sizeof words.text, plain ? "%.*f" : "%.*e", decimals, number);
        use_decimal_point(words.text);
        if (to_double(words.text, strlen(words.text)) == number) {
            break;
        }
    }
    return words;
}

takt_words takt_json_digits(double number, int digits)
{
    takt_words words = {"null"};
    if (isfinite(number)) {
        (void)snprintf(words.text, sizeof words.text, "%.*g", digits, number);
        use_decimal_point(words.text);
    }
    return words;
}
