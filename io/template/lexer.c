#include "io/template/lexer.h"

#include <utf8proc.h>

#include "arena/text.h"
#include "io/format/json.h"

static char peek(const takt_lexer *lexer, uint32_t ahead)
{
    return (char)(lexer->at + ahead < lexer->source.count ? lexer->source.text[lexer->at + ahead]
                                                          : '\0');
}

static void count_lines(takt_lexer *lexer)
{
    for (; lexer->counted < lexer->at; lexer->counted++) {
        lexer->line += lexer->source.text[lexer->counted] == '\n';
    }
}

takt_lexer takt_lexer_start(takt_render *render, const char *source, size_t bytes)
{
    takt_lexer lexer = {.render = render, .source = takt_value_text(""), .line = 1};
    char *copy = takt_render_take(render, bytes + 1);
    if (!copy) {
        return lexer;
    }
    size_t used = 0;
    for (size_t i = 0; i < bytes; i++) {
        copy[used++] = (char)(source[i] == '\r' ? '\n' : source[i]);
        i += source[i] == '\r' && i + 1 < bytes && source[i + 1] == '\n';
    }
    used -= used > 0 && copy[used - 1] == '\n';
    copy[used] = '\0';
    lexer.source = takt_value_bytes(copy, used, 0);
    for (uint32_t at = 0, length = 0; at < used; at += length) {
        length = (uint32_t)takt_character_bytes(copy + at);
        if (length == 0 || copy[at] == '\0') {
            lexer.at = at;
            count_lines(&lexer);
            takt_render_refuse(render, "it is not text in UTF-8");
            break;
        }
    }
    return lexer;
}

static void skip_space(takt_lexer *lexer)
{
    for (uint32_t at = lexer->at;
         at < lexer->source.count && takt_point_is_space(takt_string_next(lexer->source, &at));) {
        lexer->at = at;
    }
}

/* Passes a tag's end of two characters, and the white space that goes with it. */
static void close_tag(takt_lexer *lexer, char sign)
{
    lexer->at += 2;
    lexer->kind = TAKT_WORD_END;
    if (sign == '-') {
        skip_space(lexer);
    } else if (sign != '+' && lexer->tag != '{' && peek(lexer, 0) == '\n') {
        lexer->at++;
    }
}

/* Opens the tag at `start`, and returns the text before it without the tag's white space. */
static takt_value open_tag(takt_lexer *lexer, uint32_t start)
{
    takt_value text = takt_string_part(lexer->source, lexer->at, start);
    lexer->at = start;
    count_lines(lexer);
    lexer->tag = peek(lexer, 1);
    lexer->kind = TAKT_WORD_END;
    if (!lexer->tag) {
        return text;
    }
    char sign = peek(lexer, 2);
    lexer->at += sign == '-' || sign == '+' ? 3 : 2;
    uint32_t end = text.count;
    for (uint32_t at = end; at > 0; end = at) {
        int32_t point = takt_string_previous(text, &at);
        if (!takt_point_is_space(point) || (point == '\n' && sign != '-')) {
            break;
        }
    }
    bool starts_line = text.text + end == lexer->source.text || *(text.text + end - 1) == '\n';
    if (sign == '-' || (sign != '+' && lexer->tag != '{' && starts_line)) {
        text.count = end;
    }
    if (lexer->tag != '#') {
        lexer->kind = TAKT_WORD_SYMBOL;
        lexer->open_braces = 0;
        takt_lexer_next(lexer);
        return text;
    }
    const char *close = strstr(lexer->source.text + lexer->at, "#}");
    if (!close) {
        takt_render_refuse(lexer->render, "the comment has no end");
        return text;
    }
    sign = (char)(close > lexer->source.text + lexer->at ? close[-1] : '\0');
    lexer->at = (uint32_t)(close - lexer->source.text);
    close_tag(lexer, sign);
    return text;
}

takt_value takt_lexer_text(takt_lexer *lexer)
{
    const char *text = lexer->source.text;
    uint32_t at = lexer->at;
    while (text[at] && !(text[at] == '{' && text[at + 1] && strchr("{%#", text[at + 1]))) {
        at++;
    }
    return open_tag(lexer, at);
}

takt_value takt_lexer_raw_text(takt_lexer *lexer)
{
    const char *text = lexer->source.text;
    /* `raw` alone among tags keeps the newline after it. */
    lexer->at -=
        text[lexer->at - 1] == '\n' && text[lexer->at - 2] == '}' && text[lexer->at - 4] != '-';
    for (const char *tag = text + lexer->at; (tag = strstr(tag, "{%")); tag += 2) {
        if (strncmp(tag + 2 + strspn(tag + 2, "-+ \t\n"), "endraw", 6) == 0) {
            return open_tag(lexer, (uint32_t)(tag - text));
        }
    }
    takt_render_refuse(lexer->render, "`raw` has no `endraw`");
    return takt_value_text("");
}

static int digit_value(char digit)
{
    int letter = digit | 0x20;
    return digit >= '0' && digit <= '9'     ? digit - '0'
           : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10
                                            : 16;
}

/* From after the backslash, as Python reads it. */
static int32_t read_escape(takt_lexer *lexer)
{
    static const char letters[] = "\\'\"abfnrtv";
    char letter = peek(lexer, 0);
    const char *named = letter ? strchr(letters, letter) : NULL;
    if (named) {
        lexer->at++;
        return "\\'\"\a\b\f\n\r\t\v"[named - letters];
    }
    int wanted = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    int base = wanted ? 16 : 8;
    lexer->at += wanted > 0;
    int64_t point = 0;
    int count = 0;
    for (; count < (wanted ? wanted : 3) && digit_value(peek(lexer, 0)) < base; count++) {
        point = point * base + digit_value(lexer->source.text[lexer->at++]);
    }
    if (count < wanted || letter == 'N' || point > 0x10ffff || point >> 11 == 0xd800 >> 11) {
        takt_render_refuse(lexer->render, "takt cannot read this \\%c in a string", letter);
        return '?';
    }
    return count > 0 ? (int32_t)point : '\\';
}

/* Strings that follow one another are one. */
static takt_value read_strings(takt_lexer *lexer)
{
    takt_value string = takt_value_text("");
    while (peek(lexer, 0) == '\'' || peek(lexer, 0) == '"') {
        const char *start = lexer->source.text + ++lexer->at;
        size_t bytes = 0;
        while (start[bytes] && start[bytes] != start[-1]) {
            bytes += start[bytes] == '\\' && start[bytes + 1] ? 2 : 1;
        }
        if (!start[bytes]) {
            takt_render_refuse(lexer->render, "the string has no end");
        }
        char *text = takt_render_take(lexer->render, string.count + bytes);
        if (!text) {
            break;
        }
        memcpy(text, string.text, string.count);
        string.text = text;
        for (uint32_t end = lexer->at + (uint32_t)bytes; lexer->at < end;) {
            char letter = lexer->source.text[lexer->at++];
            if (letter != '\\') {
                text[string.count++] = letter;
            } else if (peek(lexer, 0) == '\n') {
                lexer->at++;
            } else {
                string.count += (uint32_t)utf8proc_encode_char(read_escape(lexer),
                                                               (uint8_t *)text + string.count);
            }
        }
        lexer->at++;
        skip_space(lexer);
    }
    return string;
}

static uint32_t digits_at(const takt_lexer *lexer, uint32_t ahead)
{
    return (uint32_t)strspn(lexer->source.text + lexer->at + ahead, "0123456789");
}

/* Its digits are also a number of JSON. */
static takt_value read_number(takt_lexer *lexer)
{
    uint32_t bytes = digits_at(lexer, 0);
    bool is_index = lexer->source.text[lexer->at - 1] == '.';
    if (!is_index && peek(lexer, bytes) == '.' && digits_at(lexer, bytes + 1) > 0) {
        bytes += 1 + digits_at(lexer, bytes + 1);
    }
    if ((peek(lexer, bytes) | 0x20) == 'e') {
        uint32_t first =
            bytes + 1 + (peek(lexer, bytes + 1) == '-' || peek(lexer, bytes + 1) == '+');
        bytes = digits_at(lexer, first) > 0 ? first + digits_at(lexer, first) : bytes;
    }
    takt_json_token token = {.text = lexer->source.text + lexer->at, .bytes = bytes};
    lexer->at += bytes;
    return takt_value_of_json(lexer->render, (takt_json){TAKT_JSON_NUMBER, 0, &token}, 0);
}

static bool is_in_name(char letter)
{
    return ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || letter == '_' ||
           (letter >= '0' && letter <= '9') || (letter & 0x80);
}

void takt_lexer_next(takt_lexer *lexer)
{
    if (lexer->kind == TAKT_WORD_END || lexer->render->status != TAKT_OK) {
        lexer->kind = TAKT_WORD_END;
        return;
    }
    skip_space(lexer);
    char first = peek(lexer, 0);
    if (!first) {
        lexer->kind = TAKT_WORD_END;
        takt_render_refuse(lexer->render, "the tag has no end");
        return;
    }
    count_lines(lexer);
    uint32_t has_sign = first == '-' || (first == '+' && lexer->tag == '%');
    if (lexer->open_braces == 0 && peek(lexer, has_sign) == (lexer->tag == '{' ? '}' : '%') &&
        peek(lexer, has_sign + 1) == '}') {
        lexer->at += has_sign;
        close_tag(lexer, first);
        return;
    }
    if (first == '\'' || first == '"' || digit_value(first) < 10) {
        lexer->kind = TAKT_WORD_LITERAL;
        lexer->word = digit_value(first) < 10 ? read_number(lexer) : read_strings(lexer);
        return;
    }
    uint32_t bytes = 1;
    lexer->kind = is_in_name(first) ? TAKT_WORD_NAME : TAKT_WORD_SYMBOL;
    if (lexer->kind == TAKT_WORD_NAME) {
        while (is_in_name(peek(lexer, bytes))) {
            bytes++;
        }
    } else if (peek(lexer, 1) == (strchr("=!<>", first) ? '=' : first)) {
        bytes += strchr("=!<>*/", first) != NULL;
    }
    lexer->open_braces += first == '{';
    lexer->open_braces -= first == '}' && lexer->open_braces > 0;
    lexer->word = takt_string_part(lexer->source, lexer->at, lexer->at + bytes);
    lexer->at += bytes;
}

bool takt_lexer_sees(const takt_lexer *lexer, const char *word)
{
    return (lexer->kind == TAKT_WORD_NAME || lexer->kind == TAKT_WORD_SYMBOL) &&
           takt_value_spells(lexer->word, word);
}

bool takt_lexer_take(takt_lexer *lexer, const char *word)
{
    bool sees = takt_lexer_sees(lexer, word);
    if (sees) {
        takt_lexer_next(lexer);
    }
    return sees;
}

takt_value takt_lexer_name(takt_lexer *lexer)
{
    takt_value name = lexer->word;
    if (lexer->kind != TAKT_WORD_NAME) {
        takt_lexer_expected(lexer, "a name");
        name = takt_value_text("");
    }
    takt_lexer_next(lexer);
    return name;
}

void takt_lexer_expected(takt_lexer *lexer, const char *what)
{
    if (lexer->kind == TAKT_WORD_END || lexer->kind == TAKT_WORD_LITERAL) {
        takt_render_refuse(lexer->render, "expected %s before %s", what,
                           lexer->kind == TAKT_WORD_END ? "the tag's end" : "a string or number");
    } else {
        takt_render_refuse(lexer->render, "expected %s before `%.*s`", what,
                           takt_string_shown(lexer->word, 60), lexer->word.text);
    }
    lexer->kind = TAKT_WORD_END;
}
