#include "io/tokenizer/json_steps.h"

#include <string.h>

#include "io/tokenizer/unicode.h"

enum {
    MOST_NESTING = 8,
    NAME_BYTES = 20
};

bool takt_read_flag(takt_builder *builder, takt_json value, const char *key, bool otherwise)
{
    if (takt_json_is_set(value) && !takt_json_boolean(value, &otherwise)) {
        TAKT_BUILD_REFUSE(builder, "\"%s\" is %s, and not true or false", key,
                          takt_json_words(value).text);
    }
    return otherwise;
}

const char *takt_read_text(takt_builder *builder, takt_json value, const char *key)
{
    uint64_t mark = builder->scratch.used;
    char *text = takt_builder_take(builder, &builder->scratch, TAKT_MAX_SPELLING_BYTES + 1, 1);
    if (text && !takt_json_string(value, text, TAKT_MAX_SPELLING_BYTES + 1)) {
        TAKT_BUILD_REFUSE(builder, "\"%s\" is %s, and not a text of at most %d bytes", key,
                          takt_json_words(value).text, TAKT_MAX_SPELLING_BYTES);
    }
    const char *kept = text ? takt_builder_keep(builder, text, strlen(text)) : "";
    takt_arena_rewind(&builder->scratch, mark);
    return kept;
}

static bool flag_of(takt_builder *builder, takt_json step, const char *key, bool otherwise)
{
    return takt_read_flag(builder, takt_json_member(step, key), key, otherwise);
}

static const char *text_of(takt_builder *builder, takt_json step, const char *key)
{
    return takt_read_text(builder, takt_json_member(step, key), key);
}

static takt_pattern pattern_of(takt_builder *builder, takt_json step)
{
    takt_json pattern = takt_json_member(step, "pattern");
    return takt_json_member(pattern, "Regex").kind
               ? takt_builder_expression(builder, text_of(builder, pattern, "Regex"))
               : takt_builder_literal(builder, text_of(builder, pattern, "String"));
}

/* The index of a name among those that takt has, which an empty one ends. */
static int choose(takt_builder *builder, takt_json name, const char *what,
                  const char (*names)[NAME_BYTES])
{
    for (int i = 0; names[i][0]; i++) {
        if (takt_json_equals(name, names[i])) {
            return i;
        }
    }
    if (takt_builder_is_ok(builder)) {
        TAKT_BUILD_REFUSE(builder, "takt does not have the %s %s, only", what,
                          takt_json_words(name).text);
        for (int i = 0; names[i][0]; i++) {
            takt_error_append(builder->error, "%s %s", i ? "," : "", names[i]);
        }
    }
    return -1;
}

/* A walk over the steps of a part, in which sequences may be nested. */
typedef struct step_walk {
    const char *key; /* of a sequence's list */
    takt_json next[MOST_NESTING];
    uint32_t depth;
} step_walk;

static step_walk walk_steps(takt_json part, const char *key)
{
    return (step_walk){.key = key, .next = {part}, .depth = takt_json_is_set(part)};
}

static bool next_step(takt_builder *builder, step_walk *walk, takt_json *step)
{
    while (walk->depth > 0 && takt_builder_is_ok(builder)) {
        *step = walk->next[walk->depth - 1];
        walk->next[walk->depth - 1] = takt_json_next(*step);
        takt_json list = takt_json_member(*step, walk->key);
        if (!step->kind) {
            walk->depth--;
        } else if (!takt_json_equals(takt_json_member(*step, "type"), "Sequence")) {
            return true;
        } else if (list.kind == TAKT_JSON_ARRAY && walk->depth < MOST_NESTING) {
            walk->next[walk->depth++] = takt_json_first(list);
        } else {
            TAKT_BUILD_REFUSE(builder, "a Sequence lacks \"%s\", or is nested more than %d deep",
                              walk->key, MOST_NESTING - 1);
        }
    }
    return false;
}

void takt_read_normalizer(takt_builder *builder, takt_json normalizer)
{
    enum {
        NFC,
        NFD,
        NFKC,
        NFKD,
        PREPEND,
        REPLACE
    };
    static const char names[][NAME_BYTES] = {"NFC",     "NFD",     "NFKC", "NFKD",
                                             "Prepend", "Replace", ""};
    takt_builder_begin_normalizer(builder);
    step_walk walk = walk_steps(normalizer, "normalizers");
    for (takt_json step = {0}; next_step(builder, &walk, &step);) {
        int type = choose(builder, takt_json_member(step, "type"), "normalizer", names);
        takt_rewrite rewrite = {.kind = TAKT_REWRITE_NORMALIZE,
                                .composes = type == NFC || type == NFKC,
                                .is_compatible = type == NFKC || type == NFKD};
        if (type == PREPEND) {
            rewrite.kind = TAKT_REWRITE_PREPEND;
            rewrite.text = text_of(builder, step, "prepend");
        } else if (type == REPLACE) {
            rewrite.kind = TAKT_REWRITE_REPLACE;
            rewrite.pattern = pattern_of(builder, step);
            rewrite.text = text_of(builder, step, "content");
        }
        takt_builder_rewrite(builder, rewrite);
    }
    takt_builder_end_normalizer(builder);
}

static void read_byte_level(takt_builder *builder, takt_json step)
{
    if (flag_of(builder, step, "add_prefix_space", true)) {
        takt_builder_rewrite(
            builder,
            (takt_rewrite){.kind = TAKT_REWRITE_PREPEND, .text = " ", .unless_there = true});
    }
    if (flag_of(builder, step, "use_regex", true)) {
        takt_pattern words = takt_builder_expression(builder, TAKT_BYTE_LEVEL_WORDS);
        takt_builder_split(builder, (takt_split){.pattern = words});
    }
    if (builder->pipeline->bpe.vocabulary.is_byte_level) {
        TAKT_BUILD_REFUSE(builder, "takt does not have a second ByteLevel pre-tokenizer");
    }
    builder->pipeline->bpe.vocabulary.is_byte_level = true;
}

static void read_metaspace(takt_builder *builder, takt_json step)
{
    enum {
        ALWAYS,
        FIRST,
        NEVER
    };
    static const char names[][NAME_BYTES] = {"always", "first", "never", ""};
    takt_json named = takt_json_member(step, "prepend_scheme");
    int scheme = named.kind ? choose(builder, named, "prepend_scheme", names) : ALWAYS;
    const char *space = text_of(builder, step, "replacement");
    takt_split words = {takt_builder_literal(builder, space), TAKT_DELIMITER_WITH_NEXT, false};
    if (space[0] && takt_utf8_start(space, words.pattern.bytes - 1) > 0) {
        TAKT_BUILD_REFUSE(builder, "the replacement of Metaspace is more than one character");
    }
    takt_builder_rewrite(builder, (takt_rewrite){.kind = TAKT_REWRITE_REPLACE,
                                                 .pattern = takt_builder_literal(builder, " "),
                                                 .text = space});
    if (scheme != NEVER && flag_of(builder, step, "add_prefix_space", true)) {
        takt_builder_rewrite(builder, (takt_rewrite){.kind = TAKT_REWRITE_PREPEND,
                                                     .text = space,
                                                     .unless_there = true,
                                                     .only_first = scheme == FIRST});
    }
    if (flag_of(builder, step, "split", true)) {
        takt_builder_split(builder, words);
    }
}

static void read_split(takt_builder *builder, takt_json step)
{
    /* In the order of takt_delimiter. */
    static const char names[][NAME_BYTES] = {"Isolated",           "Removed",        "Contiguous",
                                             "MergedWithPrevious", "MergedWithNext", ""};
    int behavior = choose(builder, takt_json_member(step, "behavior"), "behavior", names);
    takt_split split = {.pattern = pattern_of(builder, step)};
    split.delimiter = behavior < 0 ? TAKT_DELIMITER_ISOLATED : (takt_delimiter)behavior;
    split.inverts = flag_of(builder, step, "invert", false);
    takt_builder_split(builder, split);
}

void takt_read_pre_tokenizer(takt_builder *builder, takt_json pre_tokenizer)
{
    enum {
        BYTE_LEVEL,
        METASPACE,
        SPLIT,
        DIGITS
    };
    static const char names[][NAME_BYTES] = {"ByteLevel", "Metaspace", "Split", "Digits", ""};
    step_walk walk = walk_steps(pre_tokenizer, "pretokenizers");
    for (takt_json step = {0}; next_step(builder, &walk, &step);) {
        int type = choose(builder, takt_json_member(step, "type"), "pre-tokenizer", names);
        if (type == BYTE_LEVEL) {
            read_byte_level(builder, step);
        } else if (type == METASPACE) {
            read_metaspace(builder, step);
        } else if (type == SPLIT) {
            read_split(builder, step);
        } else if (type == DIGITS) {
            bool is_each = flag_of(builder, step, "individual_digits", false);
            takt_delimiter digit = is_each ? TAKT_DELIMITER_ISOLATED : TAKT_DELIMITER_CONTIGUOUS;
            takt_builder_split(builder, (takt_split){.delimiter = digit});
        }
    }
}

static uint32_t id_of(takt_builder *builder, takt_json number)
{
    uint32_t id = 0;
    if (!takt_json_unsigned32(number, &id)) {
        TAKT_BUILD_REFUSE(builder, "an id of the post-processor is %s",
                          takt_json_words(number).text);
    }
    return id;
}

static void read_template(takt_builder *builder, takt_json step)
{
    uint32_t before[TAKT_MAX_AROUND + 1]; /* one too many is refused below */
    uint32_t before_count = 0;
    uint32_t text_count = 0;
    for (takt_json item = takt_json_first(takt_json_member(step, "single")); item.kind;
         item = takt_json_next(item)) {
        if (takt_json_equals(takt_json_member(takt_json_member(item, "Sequence"), "id"), "A")) {
            text_count++;
            continue;
        }
        const char *name = text_of(builder, takt_json_member(item, "SpecialToken"), "id");
        takt_json token = takt_json_member(takt_json_member(step, "special_tokens"), name);
        takt_json ids = takt_json_member(token, "ids");
        if (ids.kind != TAKT_JSON_ARRAY) {
            TAKT_BUILD_REFUSE(builder, "the post-processor has no ids for '%.60s'", name);
        }
        for (takt_json id = takt_json_first(ids); id.kind; id = takt_json_next(id)) {
            if (text_count > 0) {
                takt_builder_put_after(builder, id_of(builder, id));
            } else if (before_count < TAKT_COUNT_OF(before)) {
                before[before_count++] = id_of(builder, id);
            }
        }
    }
    while (before_count > 0) {
        takt_builder_put_before(builder, before[--before_count]);
    }
    if (text_count != 1) {
        TAKT_BUILD_REFUSE(builder, "the post-processor's template does not hold the text once");
    }
}

/* Of a pair such as ["<s>", 0]. */
static uint32_t paired_id(takt_builder *builder, takt_json step, const char *key)
{
    return id_of(builder, takt_json_next(takt_json_first(takt_json_member(step, key))));
}

void takt_read_post_processor(takt_builder *builder, takt_json post_processor)
{
    enum {
        BYTE_LEVEL,
        TEMPLATE,
        ROBERTA,
        BERT
    };
    static const char names[][NAME_BYTES] = {"ByteLevel", "TemplateProcessing", "RobertaProcessing",
                                             "BertProcessing", ""};
    step_walk walk = walk_steps(post_processor, "processors");
    for (takt_json step = {0}; next_step(builder, &walk, &step);) {
        int type = choose(builder, takt_json_member(step, "type"), "post-processor", names);
        const takt_pipeline *pipeline = builder->pipeline;
        if (type > BYTE_LEVEL && pipeline->before_count + pipeline->after_count > 0) {
            TAKT_BUILD_REFUSE(builder,
                              "takt does not have a second post-processor that adds tokens");
        } else if (type == TEMPLATE) {
            read_template(builder, step);
        } else if (type == ROBERTA || type == BERT) {
            takt_builder_put_before(builder, paired_id(builder, step, "cls"));
            takt_builder_put_after(builder, paired_id(builder, step, "sep"));
        }
    }
}
