/* Characters. Text must be valid UTF-8, except for takt_utf8_valid_bytes. */
#ifndef TAKT_IO_TOKENIZER_UNICODE_H
#define TAKT_IO_TOKENIZER_UNICODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How many bytes at the start are whole, valid characters. */
size_t takt_utf8_valid_bytes(const char *text, size_t bytes);

static inline bool takt_utf8_is_inner(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The start of the character in which text[at] lies. */
static inline uint32_t takt_utf8_start(const char *text, uint32_t at)
{
    while (takt_utf8_is_inner(text[at])) {
        at--;
    }
    return at;
}

/* The character at *at, which moves past it. */
static inline uint32_t takt_utf8_next(const char *text, uint32_t *at)
{
    uint32_t point = (uint8_t)text[(*at)++];
    if (point >= 0x80) {
        uint32_t more = 1U + (point >= 0xe0) + (point >= 0xf0);
        for (point &= 0x3fU >> more; more > 0; more--) {
            point = point << 6 | (text[(*at)++] & 0x3f);
        }
    }
    return point;
}

static inline uint32_t takt_utf8_at(const char *text, uint32_t at)
{
    return takt_utf8_next(text, &at);
}

/* Returns how many bytes it wrote, at most 4. */
uint32_t takt_utf8_write(uint32_t point, char *bytes);

bool takt_unicode_is_space(uint32_t point);
bool takt_unicode_is_number(uint32_t point);
bool takt_unicode_is_word(uint32_t point); /* what \w matches */

#endif
