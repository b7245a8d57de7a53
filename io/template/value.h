/* The values of a template, which behave as Python's. Every byte of a string knows where it came
 * from, whatever a template does to it.
 *
 * A rendering keeps its first failure. After one, every function here does nothing and gives a
 * harmless value, so callers test only now and then. Nothing is freed before the rendering ends. */
#ifndef TAKT_IO_TEMPLATE_VALUE_H
#define TAKT_IO_TEMPLATE_VALUE_H

#include <string.h>

#include "arena/arena.h"
#include "takt_json.h"

enum {
    TAKT_VALUE_MAX_DEPTH = 64,
    TAKT_VALUE_MAX_BYTES = 16 << 20,
    TAKT_VALUE_MAX_ITEMS = 1 << 20,
    TAKT_RENDER_MAX_STEPS = 1 << 26
};

/* The origin of a byte or a value. */
enum {
    TAKT_ORIGIN_TURN = 0x1FFF,      /* the number of its message, from 1; or 0 */
    TAKT_ORIGIN_GENERATED = 0x2000, /* written between `generation` marks */
    TAKT_ORIGIN_BORROWED = 0x4000,  /* users' text, written for a message that it is not from */
    TAKT_ORIGIN_USERS = 0x8000
};

typedef enum takt_value_kind {
    TAKT_VALUE_UNDEFINED, /* `text` may be its name */
    TAKT_VALUE_NONE,
    TAKT_VALUE_BOOLEAN,
    TAKT_VALUE_INTEGER,
    TAKT_VALUE_REAL,
    TAKT_VALUE_DIGITS, /* an integer past 64 bits, which can only be written */
    TAKT_VALUE_STRING,
    TAKT_VALUE_LIST,
    TAKT_VALUE_TUPLE,
    TAKT_VALUE_GENERATOR, /* a list that is true even when it is empty */
    TAKT_VALUE_DICT,      /* `items` has `count` keys, each before its value */
    TAKT_VALUE_NAMESPACE, /* `items` is one dict, which all copies share */
    TAKT_VALUE_LOOP,
    TAKT_VALUE_BUILTIN,
    TAKT_VALUE_MACRO,
    TAKT_VALUE_KEYWORD /* among arguments: `text` names the next one */
} takt_value_kind;

/* Strings share a buffer. One that ends where its bytes end may grow in place. */
typedef struct takt_buffer {
    char *text;
    uint16_t *origins;
    uint32_t used, capacity;
} takt_buffer;

typedef struct takt_loop {
    const struct takt_value *items;
    uint32_t count;
    uint32_t number; /* of the current item, from 1 */
} takt_loop;

typedef struct takt_value {
    uint8_t kind;
    bool is_markup;  /* it went through `safe`, so what is added to it is escaped */
    uint16_t origin; /* of a string's bytes too, unless it has a buffer */
    uint32_t count;
    union {
        int64_t integer;
        double real;
        const char *text;
        struct takt_value *items;
        const takt_loop *loop;
        const struct takt_builtin *builtin;
    };
    takt_buffer *buffer;
} takt_value;

typedef struct takt_render {
    takt_arena *scratch;
    takt_error *error;
    takt_status status;
    uint64_t steps;
    uint16_t turn; /* that the template's loop is on */
    uint32_t day;  /* since 1970, for strftime_now */
} takt_render;

/* Fails the rendering with TAKT_INVALID. */
takt_value takt_render_refuse(takt_render *render, const char *format, ...) TAKT_PRINTF(2);

/* "cannot <action> <what the value is>". */
takt_value takt_render_misuse(takt_render *render, const char *action, takt_value value);

/* False once the rendering has failed, as it does past TAKT_RENDER_MAX_STEPS. */
bool takt_render_spend(takt_render *render, uint64_t steps);

/* Not cleared; null after a failure. */
void *takt_render_take(takt_render *render, uint64_t bytes);

static inline takt_value takt_value_integer(int64_t integer)
{
    return (takt_value){.kind = TAKT_VALUE_INTEGER, .integer = integer};
}

static inline takt_value takt_value_boolean(bool truth)
{
    return (takt_value){.kind = TAKT_VALUE_BOOLEAN, .integer = truth};
}

static inline takt_value takt_value_real(double real)
{
    return (takt_value){.kind = TAKT_VALUE_REAL, .real = real};
}

static inline takt_value takt_value_bytes(const char *text, size_t bytes, uint16_t origin)
{
    return (takt_value){
        .kind = TAKT_VALUE_STRING, .origin = origin, .count = (uint32_t)bytes, .text = text};
}

static inline takt_value takt_value_text(const char *text)
{
    return takt_value_bytes(text, strlen(text), 0);
}

static inline bool takt_value_is_set(takt_value value)
{
    return value.kind > TAKT_VALUE_NONE;
}

static inline bool takt_value_is_whole(takt_value value)
{
    return value.kind == TAKT_VALUE_BOOLEAN || value.kind == TAKT_VALUE_INTEGER;
}

static inline bool takt_value_is_number(takt_value value)
{
    return takt_value_is_whole(value) || value.kind == TAKT_VALUE_REAL;
}

static inline double takt_value_as_real(takt_value number)
{
    return number.kind == TAKT_VALUE_REAL ? number.real : (double)number.integer;
}

static inline bool takt_value_is_list(takt_value value)
{
    return value.kind >= TAKT_VALUE_LIST && value.kind <= TAKT_VALUE_GENERATOR;
}

static inline bool takt_value_spells(takt_value value, const char *text)
{
    return value.kind == TAKT_VALUE_STRING && value.count == strlen(text) &&
           memcmp(value.text, text, value.count) == 0;
}

/* How much of a string a message shows, for "%.*s". */
int takt_string_shown(takt_value string, uint32_t most_bytes);

static inline uint16_t takt_string_origin(takt_value string, uint32_t at)
{
    return string.buffer ? string.buffer->origins[string.text - string.buffer->text + at]
                         : string.origin;
}

static inline takt_value takt_string_part(takt_value string, uint32_t from, uint32_t to)
{
    string.text += from;
    string.count = to - from;
    return string;
}

/* The character at byte *at, which moves past it; and the one before *at, which moves to it. */
int32_t takt_string_next(takt_value string, uint32_t *at);
int32_t takt_string_previous(takt_value string, uint32_t *at);
bool takt_point_is_space(int32_t point);
bool takt_string_is_blank(takt_value string, uint32_t from, uint32_t to);

/* Copies the piece. Its bytes that no user wrote and no turn has go to the current turn. */
void takt_string_append(takt_render *render, takt_value *string, takt_value piece);
void takt_string_append_text(takt_render *render, takt_value *string, const char *text,
                             uint16_t origin);
void takt_string_append_point(takt_render *render, takt_value *string, int32_t point,
                              uint16_t origin);

/* An empty list, tuple, generator or dict with room for so many items or members. Adding to it
 * does nothing after a failure. */
takt_value takt_value_reserve(takt_render *render, takt_value_kind kind, uint64_t capacity);
void takt_list_add(takt_render *render, takt_value *list, takt_value item);
void takt_dict_set(takt_render *render, takt_value *dict, takt_value key, takt_value value);

/* With room for `spare` more members. */
takt_value takt_dict_copy(takt_render *render, takt_value dict, uint32_t spare);

/* Null where the key is missing. */
takt_value *takt_dict_find(takt_render *render, takt_value dict, takt_value key);

/* Undefined where the key is missing, or this is no dict. */
takt_value takt_dict_get(takt_render *render, takt_value dict, const char *key);

/* What a loop over the value would see. */
takt_value takt_value_items(takt_render *render, takt_value value);

bool takt_value_truth(takt_value value);
bool takt_value_equal(takt_render *render, takt_value a, takt_value b);
bool takt_value_less(takt_render *render, takt_value a, takt_value b);

/* A list of `items` in the stable order of `keys`, which has as many. */
takt_value takt_list_sort(takt_render *render, takt_value items, takt_value keys, bool falls);

/* It may point into the JSON's text. */
takt_value takt_value_of_json(takt_render *render, takt_json json, uint16_t origin);

#endif
