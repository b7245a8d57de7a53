/* test/tokenizer/make_fixtures.py made the tokenizers, and asked the peers for their ids. */
#include <stdio.h>
#include <string.h>

#include "io/format/json.h"
#include "io/tokenizer/tokenizer.h"
#include "test/support/saving.h"
#include "test/support/test.h"

#define FIXTURES "test/data/tokenizers/"
#define SPACE "\xe2\x96\x81"
#define SMALL_MODEL                                                                                \
    "\"model\":{\"vocab\":{\"a\":0,\"b\":1,\"ab\":2,\"c\":3,\"abc\":4},"                           \
    "\"merges\":[\"a b\",\"ab c\"]"

static const char kinds[][12] = {"gpt2",      "smollm", "llama3",  "llama3.gguf",
                                 "qwen",      "llama2", "mistral", "phi3",
                                 "phi3.gguf", "gemma",  "unusual"};

typedef struct rig {
    takt_tokenizer *tokenizer;
    takt_arena memory;
    takt_error error;
} rig;

static takt_status try_path(rig *self, const char *path)
{
    self->memory = test_arena(64 << 20);
    return takt_tokenizer_open(&self->tokenizer, path, &self->memory, &self->error);
}

static rig *open_kind(const char *kind)
{
    rig *self = test_memory(sizeof *self);
    char path[64];
    (void)snprintf(path, sizeof path, FIXTURES "%s", kind);
    REQUIRE_OK(try_path(self, path), &self->error);
    return self;
}

static takt_status try_json(rig *self, const char *json, size_t bytes)
{
    char path[TAKT_PATH_BYTES];
    const char *folder = test_folder();
    (void)takt_path_join(path, folder, "tokenizer.json");
    saving_write_file(path, json, bytes);
    return try_path(self, folder);
}

static rig *open_json(const char *json)
{
    rig *self = test_memory(sizeof *self);
    REQUIRE_OK(try_json(self, json, strlen(json)), &self->error);
    return self;
}

static takt_encoding encode_passage(rig *self, takt_passage passage)
{
    takt_encoding encoding = {0};
    REQUIRE_OK(
        takt_tokenizer_encode(self->tokenizer, &passage, &self->memory, &encoding, &self->error),
        &self->error);
    return encoding;
}

/* As a template's text, in which special tokens count. */
static takt_encoding encode(rig *self, const char *text, bool post_processes)
{
    static const uint8_t nobodys[4096];
    return encode_passage(
        self, (takt_passage){text, strlen(text), nobodys, .post_processes = post_processes});
}

/* The texts of the tokens, with `between` after each. */
static const char *decode(rig *self, takt_encoding encoding, const char *between)
{
    char *text = TAKT_SCRATCH(&self->memory, char, 64 * (size_t)encoding.count + 1);
    char *end = text;
    for (uint32_t i = 0; i < encoding.count; i++) {
        size_t bytes = 0;
        const char *token = takt_tokenizer_decode(self->tokenizer, encoding.ids[i], &bytes);
        end = stpcpy(mempcpy(end, token, bytes), between);
    }
    return text;
}

static uint32_t count_specials(const rig *self, takt_encoding encoding)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < encoding.count; i++) {
        count += takt_tokenizer_is_special(self->tokenizer, encoding.ids[i]);
    }
    return count;
}

static bool are_equal(takt_encoding one, takt_encoding other)
{
    return one.count == other.count && memcmp(one.ids, other.ids, one.count * sizeof *one.ids) == 0;
}

/* The first 16 are left alone by every normalizer. */
static void random_text(uint64_t *state, char *text, uint32_t count, bool is_normal)
{
    static const char fragments[][16] = {
        "the",          " whole",       " ",           "  ",       "\n",   "\r\n",
        "\t",           "123",          "'s",          "!",        "漢字", "😀",
        "\xc3\xa9",     "<s>",          "\x01",        "a",        "word", "<mask>",
        "<tool>",       "<|im_start|>", "e\xcc\x81",   "\xcc\xa3", "ﬁ",    SPACE,
        "\xe3\x80\x80", "\xe1\x84\x92", "\xe1\x85\xa1"};
    for (uint32_t i = 0; i < count; i++) {
        text =
            stpcpy(text, fragments[test_below(state, is_normal ? 16 : TAKT_COUNT_OF(fragments))]);
    }
    *text = '\0';
}

TEST(each_kind_gives_the_ids_of_its_peer)
{
    size_t bytes = 0;
    const char *file = saving_read_file(FIXTURES "cases.json", &bytes);
    takt_arena scratch = test_arena(4 << 20);
    takt_error error = {0};
    takt_json cases = {0};
    REQUIRE_OK(takt_json_parse(file, bytes, &scratch, &cases, &error), &error);
    for (size_t kind = 0; kind < TAKT_COUNT_OF(kinds); kind++) {
        rig *self = open_kind(kinds[kind]);
        takt_json texts =
            takt_json_member(cases, strchr(kinds[kind], '.') ? "gguf_texts" : "texts");
        takt_json ids = takt_json_member(takt_json_member(cases, "ids"), kinds[kind]);
        REQUIRE(texts.count > 5 && ids.count == texts.count);
        ids = takt_json_first(ids);
        for (takt_json item = takt_json_first(texts); item.kind;
             item = takt_json_next(item), ids = takt_json_next(ids)) {
            char text[2048];
            REQUIRE(takt_json_string(item, text, sizeof text));
            takt_encoding wanted = {.ids = TAKT_SCRATCH(&scratch, uint32_t, ids.count)};
            for (takt_json id = takt_json_first(ids); id.kind; id = takt_json_next(id)) {
                REQUIRE(takt_json_unsigned32(id, &wanted.ids[wanted.count++]));
            }
            takt_encoding encoding = encode(self, text, true);
            if (!are_equal(encoding, wanted)) {
                (void)printf("%s: %s\n", kinds[kind], decode(self, encoding, "|"));
                CU_FAIL("other ids");
            }
        }
    }
}

TEST(decoding_gives_the_text_back_and_each_token_ends_where_its_text_does)
{
    static const char lossless[][8] = {"gpt2", "smollm", "llama3", "qwen", "gemma"};
    uint64_t state = test_seed();
    for (size_t kind = 0; kind < TAKT_COUNT_OF(lossless); kind++) {
        rig *self = open_kind(lossless[kind]);
        for (int round = 0; round < 200; round++) {
            char text[1024];
            random_text(&state, text, test_below(&state, 40), kind > 2);
            takt_encoding encoding = encode(self, text, false);
            REQUIRE(strcmp(decode(self, encoding, ""), text) == 0);
            size_t end = 0;
            for (uint32_t i = 0; i < encoding.count; i++) {
                size_t bytes = 0;
                (void)takt_tokenizer_decode(self->tokenizer, encoding.ids[i], &bytes);
                end += bytes;
                REQUIRE(encoding.ends[i] == end || (text[end] & 0xc0) == 0x80);
            }
        }
    }
}

TEST(parts_give_the_ids_of_the_whole_text)
{
    uint64_t state = test_seed();
    for (size_t kind = 0; kind < TAKT_COUNT_OF(kinds); kind++) {
        rig *self = open_kind(kinds[kind]);
        for (int round = 0; round < 40; round++) {
            char text[4096];
            random_text(&state, text, 200, false);
            size_t bytes = strlen(text);
            takt_passage part = {text, bytes, round % 2 ? test_memory(bytes) : NULL,
                                 .post_processes = true};
            takt_encoding whole = encode_passage(self, part);
            takt_encoding joined = {.ids = TAKT_SCRATCH(&self->memory, uint32_t, 4 * bytes)};
            uint32_t cut_count = 0;
            for (part.bytes = 0, part.is_continued = true; part.is_continued;) {
                part.bytes = takt_min(part.bytes + 1 + test_below(&state, 30), strlen(part.text));
                part.is_continued = part.bytes < strlen(part.text);
                takt_encoding encoding = encode_passage(self, part);
                memcpy(joined.ids + joined.count, encoding.ids,
                       encoding.count * sizeof *joined.ids);
                joined.count += encoding.count;
                part.text += encoding.used_bytes;
                part.bytes -= encoding.used_bytes;
                part.continues |= encoding.used_bytes > 0;
                cut_count += encoding.used_bytes > 0;
            }
            REQUIRE(are_equal(joined, whole) && cut_count > 4);
        }
    }
}

TEST(a_part_that_is_all_one_word_asks_for_a_longer_one)
{
    takt_passage part = {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", 32, .post_processes = true,
                         .is_continued = true};
    takt_encoding encoding = encode_passage(open_kind("llama3"), part);
    CU_ASSERT(encoding.used_bytes == 0 && encoding.count == 0);
}

TEST(a_rendered_template_has_only_the_tokens_that_it_spells)
{
    rig *self = open_kind("llama3");
    CU_ASSERT_STRING_EQUAL(decode(self, encode(self, "<s>a", false), "|"), "<s>|a|");
    CU_ASSERT_STRING_EQUAL(decode(self, encode(self, "a", true), "|"), "<s>|a|");
}

TEST(the_prefix_rule_holds_for_each_piece_between_added_tokens)
{
    static const char wanted[][2][24] = {
        {"llama2", " a<s> a<s>  a"}, {"mistral", " a<s>a<s> a"}, {"gemma", "a<s>a<s> a"}};
    for (size_t i = 0; i < TAKT_COUNT_OF(wanted); i++) {
        rig *self = open_kind(wanted[i][0]);
        CU_ASSERT_STRING_EQUAL(decode(self, encode(self, "a<s>a<s> a", false), ""), wanted[i][1]);
    }
}

TEST(a_word_that_the_vocabulary_holds_whole_is_looked_up_first)
{
    CU_ASSERT_EQUAL(encode(open_kind("llama3"), " whole", false).count, 1);
    CU_ASSERT(encode(open_kind("gpt2"), " whole", false).count > 1);
}

TEST(digits_are_grouped_by_the_files_own_pattern)
{
    CU_ASSERT_EQUAL(encode(open_kind("gpt2"), "12345", false).count, 1);
    CU_ASSERT_EQUAL(encode(open_kind("llama3"), "12345", false).ends[0], 3);
    CU_ASSERT_EQUAL(encode(open_kind("qwen"), "12345", false).count, 5);
    CU_ASSERT_EQUAL(encode(open_kind("smollm"), "12345", false).count, 5);
}

TEST(decomposed_unicode_gets_the_same_ids_and_keeps_its_offsets)
{
    rig *self = open_kind("qwen");
    takt_encoding composed = encode(self, "\xc3\xa9t\xc3\xa9 \xc3\xa0", false);
    takt_encoding decomposed = encode(self, "e\xcc\x81te\xcc\x81 a\xcc\x80", false);
    CU_ASSERT(are_equal(composed, decomposed));
    CU_ASSERT(takt_tokenizer_is_added(self->tokenizer, composed.ids[0]));
    CU_ASSERT(composed.ends[0] == 5 && decomposed.ends[0] == 7);
    CU_ASSERT_EQUAL(decomposed.ends[decomposed.count - 1], 11);
}

TEST(users_cannot_spell_a_special_token_or_any_byte_of_one)
{
    for (size_t kind = 0; kind < TAKT_COUNT_OF(kinds) - 1; kind++) {
        rig *self = open_kind(kinds[kind]);
        takt_passage passage = {"a<s></s>", 8, .is_users = NULL};
        CU_ASSERT_EQUAL(count_specials(self, encode_passage(self, passage)), 0);
        for (size_t at = 0; at < 8; at++) {
            uint8_t is_users[8] = {0};
            is_users[at] = 1;
            passage.is_users = is_users;
            CU_ASSERT_EQUAL(count_specials(self, encode_passage(self, passage)), at == 0 ? 2 : 1);
        }
    }
    rig *self = open_kind("qwen");
    CU_ASSERT_EQUAL(encode_passage(self, (takt_passage){"<tool>", 6, .is_users = NULL}).count, 1);
}

TEST(no_merge_lookup_or_normalizer_makes_a_special_token_of_users_text)
{
    rig *self =
        open_json("{\"normalizer\":{\"type\":\"NFKC\"}," SMALL_MODEL ",\"ignore_merges\":true},"
                  "\"added_tokens\":[{\"content\":\"abc\",\"special\":true,\"normalized\":true}]}");
    static const char texts[][8] = {"abc", "ab\xef\xbd\x83"};
    for (size_t i = 0; i < TAKT_COUNT_OF(texts); i++) {
        takt_passage passage = {texts[i], strlen(texts[i]), .is_users = NULL};
        CU_ASSERT_STRING_EQUAL(decode(self, encode_passage(self, passage), "|"), "ab|c|");
        CU_ASSERT_STRING_EQUAL(decode(self, encode(self, texts[i], false), "|"), "abc|");
    }
}

TEST(a_long_run_of_one_character_is_tokenized)
{
    enum {
        BYTES = 200000
    };
    static const char runs[][5] = {"aaaa", "    ", "1111", "\n\n\n\n", "\xcc\x81\xcc\xa3"};
    char *text = test_memory(BYTES);
    for (size_t kind = 0; kind < TAKT_COUNT_OF(kinds); kind++) {
        rig *self = open_kind(kinds[kind]);
        const char *run = runs[kind % TAKT_COUNT_OF(runs)];
        for (size_t at = 0; at < BYTES; at++) {
            text[at] = run[at % 4];
        }
        takt_encoding encoding =
            encode_passage(self, (takt_passage){text, BYTES, .is_users = NULL});
        CU_ASSERT(encoding.count > 0 && encoding.ends[encoding.count - 1] == BYTES);
    }
}

static const char *with_expression(const char *expression)
{
    char *json = test_memory(1024);
    (void)snprintf(json, 1024,
                   "{\"pre_tokenizer\":{\"type\":\"Split\",\"behavior\":\"Isolated\","
                   "\"pattern\":{\"Regex\":\"%s\"}}," SMALL_MODEL "}}",
                   expression);
    return json;
}

TEST(an_expression_that_needs_too_much_time_or_memory_is_stopped)
{
    static const char cases[][2][16] = {
        {"(a+)+[bc]", "much time"}, {"a+[bc]", "much time"}, {"(?:a|bc)+", "much memory"}};
    takt_passage passage = {memset(test_memory(50000), 'a', 50000), 50000, .is_users = NULL};
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        rig *self = open_json(with_expression(cases[i][0]));
        takt_encoding encoding = {0};
        uint64_t used = self->memory.used;
        EXPECT_ERROR(takt_tokenizer_encode(self->tokenizer, &passage, &self->memory, &encoding,
                                           &self->error),
                     TAKT_INVALID, &self->error, cases[i][1]);
        CU_ASSERT_EQUAL(self->memory.used, used);
        CU_ASSERT_STRING_EQUAL(decode(self, encode(self, "ab", false), ""), "ab");
    }
}

TEST(an_expression_that_the_two_dialects_read_differently_is_refused)
{
    static const char cases[][2][24] = {
        {"\\\\w+", "'\\w+'"},     {"a\\\\b", "'\\b'"},    {"^a", "'^a'"},
        {"(?<=a)b", "'(?<=a)b'"}, {"[a[bc]]", "'[bc]]'"}, {"a{1,2}+", "'}+'"},
        {"a*", "empty text"},     {"(a", "parenthesis"},  {"\\\\p{Han}", "'\\p{Han}'"}};
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        rig self;
        const char *json = with_expression(cases[i][0]);
        EXPECT_ERROR(try_json(&self, json, strlen(json)), TAKT_INVALID, &self.error, cases[i][1]);
    }
}

TEST(what_takt_does_not_have_is_refused_by_name)
{
    static const char *const cases[][2] = {
        {"{\"normalizer\":{\"type\":\"Precompiled\"}," SMALL_MODEL "}}",
         "normalizer \"Precompiled\""},
        {"{\"pre_tokenizer\":{\"type\":\"Punctuation\"}," SMALL_MODEL "}}", "\"Punctuation\""},
        {"{\"post_processor\":{\"type\":\"Other\"}," SMALL_MODEL "}}", "post-processor \"Other\""},
        {"{\"pre_tokenizer\":{\"type\":\"Sequence\",\"pretokenizers\":[{\"type\":\"ByteLevel\"},"
         "{\"type\":\"Digits\"}]}," SMALL_MODEL "}}",
         "follow ByteLevel"},
        {"{\"model\":{\"type\":\"WordPiece\"}}", "\"WordPiece\""},
        {"{\"model\":{\"vocab\":[[\"a\",0.5]]}}", "Unigram"},
        {"{" SMALL_MODEL ",\"dropout\":0.1}}", "\"dropout\""},
        {"{" SMALL_MODEL ",\"end_of_word_suffix\":\"</w>\"}}", "end_of_word_suffix"},
        {"{" SMALL_MODEL ",\"unk_token\":\"<unk>\"}}", "'<unk>'"},
        {"{\"model\":{\"vocab\":{\"a\":0},\"merges\":[[\"a\",\"a\"]]}}", "merge of 'a' and 'a'"},
        {"{\"model\":{\"vocab\":{\"a\":0,\"b\":0},\"merges\":[]}}", "the id of another"},
        {"{\"model\":{\"vocab\":{\"a\":4000000000},\"merges\":[]}}", "at most 2000000 tokens"},
        {"{\"model\":{\"vocab\":{\"\xff\":0},\"merges\":[]}}", "not UTF-8"},
        {"version https://git-lfs", "tokenizer.json: bad JSON at byte 0"},
        {"{}", "no \"model\""}};
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        rig self;
        EXPECT_ERROR(try_json(&self, cases[i][0], strlen(cases[i][0])), TAKT_INVALID, &self.error,
                     cases[i][1]);
        CU_ASSERT(self.memory.used == 0 && !self.tokenizer);
    }
}

TEST(a_file_that_is_missing_or_cut_short_is_refused)
{
    rig self;
    EXPECT_ERROR(try_path(&self, test_folder()), TAKT_INVALID, &self.error, "no tokenizer.json");
    size_t bytes = 0;
    const char *json = saving_read_file(FIXTURES "unusual/tokenizer.json", &bytes);
    uint64_t state = test_seed();
    for (int round = 0; round < 20; round++) {
        EXPECT_ERROR(try_json(&self, json, test_below(&state, (uint32_t)bytes - 1)), TAKT_INVALID,
                     &self.error, "ends too soon");
    }
}

TEST(a_gguf_file_with_an_unknown_tokenizer_or_none_is_refused)
{
    static const char edits[][3][32] = {{"llama-bpe", "llama-xyz", "pre-tokenizer 'llama-xyz'"},
                                        {"gpt2", "bert", "tokenizer 'bert'"},
                                        {"ggml.tokens", "ggml.others", "has no tokenizer"}};
    for (size_t i = 0; i < TAKT_COUNT_OF(edits); i++) {
        size_t bytes = 0;
        char *file = saving_read_file(FIXTURES "llama3.gguf", &bytes);
        size_t length = strlen(edits[i][0]);
        char *place = memmem(file, bytes, edits[i][0], length);
        REQUIRE(place);
        memcpy(place, edits[i][1], length);
        char path[TAKT_PATH_BYTES];
        (void)takt_path_join(path, test_folder(), "model.gguf");
        saving_write_file(path, file, bytes);
        rig self;
        EXPECT_ERROR(try_path(&self, path), TAKT_INVALID, &self.error, edits[i][2]);
    }
}

TEST(text_that_is_not_utf8_is_refused)
{
    rig *self = open_kind("gpt2");
    takt_encoding encoding = {0};
    takt_passage passage = {"caf\xe9", 4, .is_users = NULL};
    EXPECT_ERROR(
        takt_tokenizer_encode(self->tokenizer, &passage, &self->memory, &encoding, &self->error),
        TAKT_INVALID, &self->error, "not UTF-8 at byte 3");
}

TEST(too_little_memory_is_reported_wherever_it_runs_out)
{
    static const char names[][12] = {"llama3", "unusual", "phi3.gguf"};
    const takt_passage passage = {"a \xef\xac\x81 e\xcc\x81 \xf0\xae\xaf\xb0 12", 17,
                                  .is_users = NULL};
    for (size_t kind = 0; kind < TAKT_COUNT_OF(names); kind++) {
        rig *self = open_kind(names[kind]);
        uint64_t needed = self->memory.peak;
        takt_encoding wanted = encode_passage(self, passage);
        char path[64];
        (void)snprintf(path, sizeof path, FIXTURES "%s", names[kind]);
        void *block = test_memory(needed);
        for (uint64_t lack = 1; lack <= needed; lack += 1 + lack / 8) {
            takt_arena memory = takt_arena_over(block, needed - lack);
            takt_tokenizer *tokenizer = NULL;
            EXPECT_ERROR(takt_tokenizer_open(&tokenizer, path, &memory, &self->error),
                         TAKT_NO_SPACE, &self->error, "not enough");
        }
        takt_status status = TAKT_NO_SPACE;
        takt_encoding encoding = {0};
        for (uint64_t bytes = 0; status == TAKT_NO_SPACE && bytes < 10000; bytes += 8) {
            takt_arena scratch = takt_arena_over(block, bytes);
            status =
                takt_tokenizer_encode(self->tokenizer, &passage, &scratch, &encoding, &self->error);
        }
        CU_ASSERT(status == TAKT_OK && are_equal(encoding, wanted));
    }
}

TEST(the_identity_tells_tokenizers_apart)
{
    uint64_t identities[TAKT_COUNT_OF(kinds)];
    for (size_t kind = 0; kind < TAKT_COUNT_OF(kinds); kind++) {
        identities[kind] = takt_tokenizer_identity(open_kind(kinds[kind])->tokenizer);
        CU_ASSERT_EQUAL(identities[kind],
                        takt_tokenizer_identity(open_kind(kinds[kind])->tokenizer));
        for (size_t other = 0; other < kind; other++) {
            CU_ASSERT_NOT_EQUAL(identities[kind], identities[other]);
        }
    }
}
