#include "io/page/html.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define DASH "\u2013"
#define MINUS "\u2212"

enum {
    SHOWN_BYTES = 700
};

void takt_html(takt_text *text, const char *markup)
{
    takt_text_bytes(text, markup, strlen(markup));
}

/* Controls, marks of direction, separators of lines and paragraphs, and tags. */
static bool is_hidden(uint32_t code)
{
    return (code < ' ' && code != '\n' && code != '\t') || (code >= 0x7f && code < 0xa0) ||
           code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x206f) ||
           code == 0xfeff || code == 0xfffe || code == 0xffff || code >> 7 == 0xe0000 >> 7;
}

/* A NUL follows the bytes. */
static void escape(takt_text *text, const char *bytes, size_t count)
{
    size_t at = 0;
    while (at < takt_min(count, SHOWN_BYTES)) {
        size_t length = takt_character_bytes(bytes + at);
        uint32_t code = (unsigned char)bytes[at] & (length > 1 ? 0x7fU >> length : 0xffU);
        for (size_t i = 1; i < length; i++) {
            code = code << 6 | (bytes[at + i] & 0x3f);
        }
        if (length == 0) {
            takt_html(text, "\ufffd");
        } else if (code == '\r' && bytes[at + 1] == '\n') {
            /* The newline says it. */
        } else if (is_hidden(code)) {
            takt_text_format(text, "[U+%04" PRIX32 "]", code);
        } else if (length == 1 && strchr("<>&\"'", bytes[at])) {
            takt_text_format(text, "&#%" PRIu32 ";", code);
        } else {
            takt_text_bytes(text, bytes + at, length);
        }
        at += takt_max(length, 1);
    }
    takt_html(text, at < count ? "\u2026" : "");
}

void takt_html_text(takt_text *text, const char *string)
{
    escape(text, string, strlen(string));
}

void takt_html_string(takt_text *text, takt_json string)
{
    char decoded[SHOWN_BYTES + 8] = "";
    bool is_whole = takt_json_string(string, decoded, sizeof decoded);
    takt_html_text(text, decoded);
    bool is_cut = !is_whole && string.kind == TAKT_JSON_STRING && strlen(decoded) <= SHOWN_BYTES;
    takt_html(text, is_cut ? "\u2026" : "");
}

void takt_html_tile(takt_text *text, const char *label, const char *figure, const char *note)
{
    takt_text_format(text, "<div><dt>%s</dt><dd><b>%s</b>", label, figure);
    takt_html(text, note);
    takt_html(text, "</dd></div>");
}

takt_words takt_show_count(uint64_t count)
{
    char digits[24];
    takt_words words = {""};
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int i = 0, at = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0) {
            words.text[at++] = ',';
        }
        words.text[at++] = digits[i];
    }
    return words;
}

takt_words takt_show_fixed(double number, int decimals)
{
    if (!(fabs(number) < 1e9)) {
        return isfinite(number) ? takt_json_digits(number, 2) : (takt_words){DASH};
    }
    uint64_t unit = 1;
    for (int i = 0; i < decimals; i++) {
        unit *= 10;
    }
    uint64_t scaled = (uint64_t)llround(fabs(number) * (double)unit);
    takt_words words;
    (void)snprintf(words.text, sizeof words.text, "%s%.30s%s%.*" PRIu64,
                   number < 0 && scaled > 0 ? MINUS : "", takt_show_count(scaled / unit).text,
                   decimals > 0 ? "." : "", decimals % 10, scaled % unit);
    return words;
}

takt_words takt_show_short(double number)
{
    if (!isfinite(number)) {
        return (takt_words){DASH};
    }
    int exponent = 0;
    for (bool is_tiny = number != 0 && fabs(number) < 0.01; is_tiny && fabs(number) < 0.9995;) {
        number *= 10;
        exponent--;
    }
    for (bool is_large = fabs(number) < 1e15; is_large && fabs(number) >= 999.5;) {
        number /= 1000;
        exponent += 3;
    }
    takt_words words = takt_json_digits(number, 3);
    char *end = words.text + strlen(words.text);
    if (exponent < 0) {
        (void)snprintf(end, 16, "e%d", exponent);
    } else if (exponent > 0) {
        (void)snprintf(end, 16, "%c", "kMGTP"[exponent / 3 - 1]);
    }
    return words;
}

takt_words takt_show_loss(double loss)
{
    double size = fabs(loss);
    return size >= 1e4 || (size > 0 && size < 1e-3)
               ? takt_show_short(loss)
               : takt_show_fixed(loss, 1 + (size < 100) + (size < 10));
}

takt_words takt_show_change(double from, double to)
{
    double percent = (to - from) / fabs(from) * 100;
    takt_words words = {DASH};
    if (isfinite(percent) && percent >= 1000) {
        (void)snprintf(words.text, sizeof words.text, "\u00d7%.30s",
                       takt_show_short(percent / 100 + 1).text);
    } else if (isfinite(percent)) {
        bool is_close = fabs(percent) < 9.95 || (percent < -99 && percent > -100);
        (void)snprintf(words.text, sizeof words.text, "%s%.30s%%", percent > 0 ? "+" : "",
                       takt_show_fixed(percent, is_close).text);
    }
    return words;
}

takt_words takt_show_seconds(double seconds)
{
    takt_words words = {DASH};
    if (seconds >= 0 && seconds < 59.5) {
        (void)snprintf(words.text, sizeof words.text, "%.30s s",
                       takt_show_fixed(seconds, (seconds < 10) + (seconds < 1)).text);
    } else if (seconds > 0 && seconds < 1e9) {
        bool is_long = seconds >= 3599.5;
        unsigned count = (unsigned)llround(is_long ? seconds / 60 : seconds);
        (void)snprintf(words.text, sizeof words.text, "%u %s %u %s", count / 60,
                       is_long ? "h" : "min", count % 60, is_long ? "min" : "s");
    }
    return words;
}

/* gmtime may allocate. Counted from 1 March of the year 0, a leap day is the last of its year. */
takt_words takt_show_time(double seconds_since_1970)
{
    static const char months[][4] = {"Mar", "Apr", "May", "Jun", "Jul", "Aug",
                                     "Sep", "Oct", "Nov", "Dec", "Jan", "Feb"};
    takt_words words = {DASH};
    if (seconds_since_1970 >= 0 && seconds_since_1970 < 1e11) {
        unsigned minutes = (unsigned)(seconds_since_1970 / 60);
        unsigned quarters = 4 * (minutes / 1440 + 719468) + 3;
        unsigned of_century = quarters % 146097 / 4 * 4 + 3;
        unsigned fifths = 5 * (of_century % 1461 / 4) + 2;
        unsigned year = quarters / 146097 * 100 + of_century / 1461 + (fifths / 153 >= 10);
        (void)snprintf(words.text, sizeof words.text, "%u %s %u, %02u:%02u", fifths % 153 / 5 + 1,
                       months[fifths / 153], year, minutes / 60 % 24, minutes % 60);
    }
    return words;
}

takt_words takt_show_place(double share)
{
    return takt_json_digits(share > 0 ? (double)llround(share < 1 ? share * 1e4 : 1e4) / 100 : 0,
                            5);
}
