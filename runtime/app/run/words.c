#include "runtime/app/run/words.h"

#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

void explain(takt_error *error, const char *format, ...)
{
    char *end = strchr(error->message, '\0');
    char named[TAKT_MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(end, (size_t)(error->message + sizeof error->message - end),
                    takt_name_settings(named, sizeof named, format), values);
    va_end(values);
}

words as_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++) {
        bytes /= 1024;
    }
    words result;
    (void)snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 2 : 0, bytes, units[unit]);
    return result;
}

words as_count(double count)
{
    static const char *const units[] = {"", "k", "M", "B", "T"};
    size_t unit = 0;
    for (; count >= 999.5 && unit + 1 < COUNT_OF(units); unit++) {
        count /= 1000;
    }
    int decimals = unit == 0 ? 0 : (count < 99.95) + (count < 9.995);
    words result;
    (void)snprintf(result.text, sizeof result.text, "%.*f%s", decimals, count, units[unit]);
    return result;
}

words as_duration(double seconds)
{
    words result;
    unsigned whole = (unsigned)fmin(seconds, 4e9);
    if (seconds < 0.1) {
        (void)snprintf(result.text, sizeof result.text, "%.*f ms", seconds < 0.01 ? 2 : 0,
                       seconds * 1e3);
    } else if (whole < 60) {
        (void)snprintf(result.text, sizeof result.text, "%.1f s", seconds);
    } else if (whole < 3600) {
        (void)snprintf(result.text, sizeof result.text, "%um%02us", whole / 60, whole % 60);
    } else if (whole < 86400) {
        (void)snprintf(result.text, sizeof result.text, "%uh%02um", whole / 3600, whole / 60 % 60);
    } else {
        (void)snprintf(result.text, sizeof result.text, "%ud%02uh", whole / 86400,
                       whole / 3600 % 24);
    }
    return result;
}

words as_json_number(double value)
{
    words result = {"null"};
    if (isfinite(value)) {
        int length = snprintf(result.text, sizeof result.text, "%#.9g", value);
        if (result.text[length - 1] == '.') {
            result.text[length - 1] = '\0';
        }
    }
    return result;
}

/* The code point at *text, which moves past it; a byte that begins none gives U+FFFD. */
static uint32_t next_character(const unsigned char **text)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    uint32_t lead = *(*text)++;
    if (lead < 0x80) {
        return lead;
    }
    int followers = (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
    uint32_t code = lead & (0x3fU >> followers);
    bool valid = followers > 0 && lead < 0xf8;
    for (int i = 0; valid && i < followers; i++) {
        valid = ((*text)[i] & 0xc0) == 0x80;
        code = code << 6 | ((*text)[i] & 0x3fU);
    }
    if (!valid || code < least[followers] || code > 0x10ffff || code >> 11 == 0xd800 >> 11) {
        return 0xfffd;
    }
    *text += followers;
    return code;
}

void print_json_string(const char *text)
{
    (void)putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const unsigned char *start = at;
        uint32_t code = next_character(&at);
        if (code == '"' || code == '\\') {
            printf("\\%c", (int)code);
        } else if (code < ' ' || code == 0xfffd) {
            printf("\\u%04x", code);
        } else {
            (void)fwrite(start, 1, (size_t)(at - start), stdout);
        }
    }
    (void)putchar('"');
}

const char *dtype_name(takt_dtype dtype)
{
    return dtype == TAKT_DTYPE_FP32 ? "fp32" : dtype == TAKT_DTYPE_BF16 ? "bf16" : "int16";
}

void print_plain(const char *text)
{
    for (; *text; text++) {
        (void)putchar((unsigned char)*text < ' ' ? '?' : *text);
    }
}
