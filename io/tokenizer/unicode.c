#include "io/tokenizer/unicode.h"

#include <utf8proc.h>

#include "io/tokenizer/versions.h"

size_t takt_utf8_valid_bytes(const char *text, size_t bytes)
{
    const uint8_t *units = (const uint8_t *)text;
    size_t at = 0;
    while (at < bytes) {
        int32_t point = 0;
        utf8proc_ssize_t length =
            units[at] < 0x80 ? 1 : utf8proc_iterate(units + at, (ptrdiff_t)(bytes - at), &point);
        if (length < 0) {
            break;
        }
        at += (size_t)length;
    }
    return at;
}

uint32_t takt_utf8_write(uint32_t point, char *bytes)
{
    return (uint32_t)utf8proc_encode_char((int32_t)point, (uint8_t *)bytes);
}

static bool is_among(uint32_t point, utf8proc_category_t first, utf8proc_category_t last)
{
    utf8proc_category_t category = utf8proc_category((int32_t)takt_unicode_stand_in(point));
    return category >= first && category <= last;
}

bool takt_unicode_is_space(uint32_t point)
{
    return (point >= '\t' && point <= '\r') || point == 0x85 ||
           is_among(point, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool takt_unicode_is_number(uint32_t point)
{
    if (point < 0x80) {
        return point >= '0' && point <= '9';
    }
    /* Here the tokenizers package has those of Unicode 17 too. */
    return (point >= 0x11de0 && point <= 0x11de9) || (point >= 0x16ff4 && point <= 0x16ff6) ||
           is_among(point, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool takt_unicode_is_word(uint32_t point)
{
    bool is_joiner = point == 0x200c || point == 0x200d;
    bool is_enclosed_letter = (point >= 0x24b6 && point <= 0x24e9) ||
                              (point >= 0x1f130 && point <= 0x1f189 && (point - 0x1f130) % 32 < 26);
    return is_joiner || is_enclosed_letter ||
           is_among(point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           is_among(point, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC);
}
