#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/examples/encoder.h"
#include "io/format/json_file.h"
#include "test/support/test.h"

#define MODEL "test/data/chat"
#define TEMPLATES "test/data/templates"
#define OPEN "<|im_start|>"
#define END "<|im_end|>"
#define EXCHANGE "{'role':'user','content':'Q'},{'role':'assistant','content':'A'}"
#define CHAT "{'messages':[" EXCHANGE "]}"
#define ASKED OPEN "user\nQ" END "\n" OPEN "assistant\n"
#define WRITTEN ASKED "«A" END "¶»\n"
#define CALLS(arguments) "'tool_calls':[{'function':{'name':'f','arguments':" arguments "}}]"
#define CALLING(content, arguments)                                                                \
    "{'messages':[{'role':'user','content':'Q'},{'role':'assistant'," content CALLS(arguments) "}" \
                                                                                               "]" \
                                                                                               "}"

enum {
    END_ID = 2,
    TEXT_BYTES = 16 << 10
};

typedef struct rig {
    takt_arena arena;
    takt_error error;
    takt_examples_settings settings;
    takt_encoder *encoder;
    takt_example example;
    const char *folder;
    char path[TAKT_PATH_BYTES];
    char shown[TEXT_BYTES];
} rig;

static void write_file(rig *r, const char *name, const char *text)
{
    REQUIRE(takt_path_join(r->path, r->folder, name) == 0);
    FILE *file = fopen(r->path, "w");
    REQUIRE(file != NULL);
    bool written = fputs(text, file) >= 0;
    REQUIRE(fclose(file) == 0 && written);
}

static char *read_file(const char *folder, const char *name)
{
    takt_input input = {.folder = folder, .name = name};
    takt_error error;
    REQUIRE_OK(takt_input_open(&input, &error), &error);
    char *text = test_memory(input.bytes + 1);
    REQUIRE_OK(takt_input_read(&input, 0, text, input.bytes, &error), &error);
    takt_input_close(&input);
    return text;
}

static takt_status reopen(rig *r)
{
    return takt_encoder_open(&r->encoder, &r->settings, &r->arena, &r->error);
}

static rig *new_rig(void)
{
    rig *r = test_memory(sizeof *r);
    r->arena = test_arena(128 << 20);
    r->folder = test_folder();
    r->settings.model = MODEL;
    REQUIRE_OK(reopen(r), &r->error);
    return r;
}

static takt_status use_template(rig *r, const char *source)
{
    write_file(r, "given.jinja", source);
    r->settings.chat_template = r->path;
    takt_arena_rewind(&r->arena, 0);
    return reopen(r);
}

/* JSON, from a text with single quotes for double ones. */
static char *json(const char *text)
{
    char *copy = test_memory(strlen(text) + 1);
    for (size_t i = 0; text[i]; i++) {
        copy[i] = (char)(text[i] == '\'' ? '"' : text[i]);
    }
    return copy;
}

static takt_status encode(rig *r, const char *record)
{
    takt_json object = {0};
    const char *text = json(record);
    REQUIRE_OK(takt_json_parse(text, strlen(text), &r->arena, &object, &r->error), &r->error);
    return takt_encoder_encode(r->encoder, object, &r->arena, &r->example, &r->error);
}

/* The text, with learnt tokens between « and », and ¶ after the end of a turn. */
static const char *show(rig *r, bool shows_ends)
{
    char *at = r->shown;
    bool was_learnt = false;
    for (uint32_t i = 0; i < r->example.count; i++) {
        uint32_t token = r->example.tokens[i];
        bool is_learnt = token & TAKT_TOKEN_LEARNT;
        size_t bytes = 0;
        const char *text = takt_tokenizer_decode(takt_encoder_tokenizer(r->encoder),
                                                 token & TAKT_TOKEN_ID, &bytes);
        REQUIRE(at + bytes + 8 < r->shown + TEXT_BYTES);
        at = stpcpy(at, is_learnt == was_learnt ? "" : is_learnt ? "«" : "»");
        at = mempcpy(at, text, bytes);
        at = stpcpy(at, shows_ends && (token & TAKT_TOKEN_ENDS_TURN) ? "¶" : "");
        was_learnt = is_learnt;
    }
    stpcpy(at, was_learnt ? "»" : "");
    return r->shown;
}

static bool reads(const char *got, const char *wanted)
{
    if (strcmp(got, wanted) != 0) {
        printf("\n   got %s\nwanted %s\n", got, wanted);
    }
    return strcmp(got, wanted) == 0;
}

static bool gives(rig *r, const char *record, const char *wanted)
{
    return test_succeeded(encode(r, record), &r->error) && reads(show(r, true), wanted);
}

static uint32_t count_of(const rig *r, uint32_t mask, uint32_t value)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < r->example.count; i++) {
        count += (r->example.tokens[i] & mask) == value;
    }
    return count;
}

static char *without_marks(char *source)
{
    for (char *mark = source; (mark = strstr(mark, "generation -%}")); mark++) {
        mark[strlen("generation -")] = '#';
        *(char *)memrchr(source, '%', (size_t)(mark - source)) = '#';
    }
    return source;
}

static const char *const template_names[] = {"brackets.jinja", "counted.jinja", "endless.jinja",
                                             "rebuilt.jinja", "tools.jinja"};

TEST(texts_and_masks_are_those_of_transformers_with_generation_marks_and_without)
{
    rig *r = new_rig();
    takt_arena arena = test_arena(4 << 20);
    takt_input input = {.folder = TEMPLATES, .name = "expected.json"};
    takt_json expected = {0};
    REQUIRE_OK(takt_json_read_file(&input, &arena, &expected, &r->error), &r->error);
    char *wanted = test_memory(TEXT_BYTES);
    for (size_t i = 0; i < 2 * TAKT_COUNT_OF(template_names); i++) {
        char *source = read_file(TEMPLATES, template_names[i / 2]);
        REQUIRE_OK(use_template(r, i % 2 ? without_marks(source) : source), &r->error);
        takt_json record = takt_json_first(takt_json_member(expected, "conversations"));
        takt_json result = takt_json_first(takt_json_member(expected, template_names[i / 2]));
        REQUIRE(record.kind);
        for (; record.kind; record = takt_json_next(record), result = takt_json_next(result)) {
            uint32_t count = 0;
            REQUIRE(takt_json_string(takt_json_member(result, "text"), wanted, TEXT_BYTES));
            REQUIRE(takt_json_unsigned32(takt_json_member(result, "count"), &count));
            REQUIRE_OK(takt_encoder_encode(r->encoder, record, &r->arena, &r->example, &r->error),
                       &r->error);
            CU_ASSERT(reads(show(r, false), wanted));
            CU_ASSERT_EQUAL(r->example.count, count);
        }
    }
}

TEST(each_form_gives_the_conversation_that_it_spells)
{
    rig *r = new_rig();
    static const char *const records[] = {
        CHAT,
        "{'id':7,'text':'no','messages':[{'role':' USER ','content':'Q','name':null},"
        "{'role':'Model','content':'A','tool_calls':null,'weight':1.0}],'tools':null}",
        "{'messages':[{'role':'user','content':[{'type':'text','text':'Q'}]},{'role':'assistant',"
        "'content':[{'type':'text','text':''},'A'],'tool_calls':[]}]}",
        "{'conversations':[{'from':'Human','value':'Q'},{'from':'gpt','value':'A'}],'system':''}",
        "{'messages':'[{\\'role\\':\\'user\\',\\'content\\':\\'Q\\'},"
        "{\\'role\\':\\'assistant\\',\\'content\\':\\'A\\'}]'}",
        "{'instruction':'Q','input':'','output':'A','text':'no'}",
        "{'instruction':'Q','input':null,'output':'A','messages':null}",
        "{'prompt':[{'role':'user','content':'Q'}],'completion':[{'role':'assistant','content':'A'}"
        "]}",
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(records); i++) {
        CU_ASSERT(gives(r, records[i], WRITTEN));
    }
    CU_ASSERT(gives(r,
                    "{'system':'S','history':[['Q','A']],'instruction':'I','input':'X','output':4}",
                    OPEN "system\nS" END "\n" WRITTEN OPEN "user\nI\n\nX" END "\n" OPEN
                         "assistant\n«4" END "¶»\n"));
    CU_ASSERT(gives(r, "{'messages':[{'role':'developer','content':'S'}," EXCHANGE "]}",
                    OPEN "system\nS" END "\n" WRITTEN));
    CU_ASSERT(gives(r, "{'messages':[]}", ""));
}

TEST(completions_and_documents_take_no_template_and_learn_the_end_token)
{
    rig *r = new_rig();
    CU_ASSERT(gives(r, "{'prompt':'1+1=','completion':'2'}", "1+1=«2" END "¶»"));
    CU_ASSERT(gives(r, "{'prompt':'1+1=','completion':''}", "1+1=«" END "¶»"));
    CU_ASSERT_EQUAL(count_of(r, TAKT_TOKEN_DOCUMENT, 0), r->example.count);
    CU_ASSERT(gives(r, "{'text':'1+1" END "'}", "1«+1" END END "»"));
    CU_ASSERT_EQUAL(count_of(r, TAKT_TOKEN_DOCUMENT, 0), 0);
    CU_ASSERT_EQUAL(count_of(r, TAKT_TOKEN_ID, END_ID), 1);
    CU_ASSERT(gives(r, "{'text':''}", ""));
}

TEST(learn_and_weights_choose_the_turns_by_position)
{
    rig *r = new_rig();
    const char *twice = "{'messages':[" EXCHANGE "," EXCHANGE "]}";
    const char *weighed = "{'messages':[{'role':'user','content':'Q'},"
                          "{'role':'assistant','content':'A','weight':0}," EXCHANGE "]}";
    for (int has_marks = 0; has_marks < 2; has_marks++) {
        char *source = read_file(TEMPLATES, "tools.jinja");
        r->settings.learn = TAKT_LEARN_ASSISTANT;
        REQUIRE_OK(use_template(r, has_marks ? source : without_marks(source)), &r->error);
        uint64_t identity = takt_encoder_identity(r->encoder);
        CU_ASSERT(gives(r, twice, WRITTEN WRITTEN));
        CU_ASSERT(gives(r, weighed, ASKED "A" END "\n" WRITTEN));
        r->settings.learn = TAKT_LEARN_LAST;
        REQUIRE_OK(reopen(r), &r->error);
        CU_ASSERT(gives(r, twice, ASKED "A" END "\n" WRITTEN));
        CU_ASSERT(takt_encoder_identity(r->encoder) != identity);
        r->settings.learn = TAKT_LEARN_ALL;
        REQUIRE_OK(reopen(r), &r->error);
        CU_ASSERT(gives(r, weighed,
                        OPEN "«user\nQ" END "¶\n»" OPEN "assistant\nA" END "\n«" OPEN "user\nQ" END
                             "¶\n" OPEN "assistant\nA" END "¶\n»"));
    }
    CU_ASSERT(gives(r, "{'prompt':'1+1=','completion':'2'}", "1«+1=2" END "¶»"));
}

/* Wherever users spell a token, and however they cut it up, the template's own are the only ones.
 */
TEST(a_special_token_in_users_text_stays_text)
{
    rig *r = new_rig();
    uint64_t state = test_seed();
    char record[1024];
    for (size_t i = 0; i < TAKT_COUNT_OF(template_names); i++) {
        REQUIRE_OK(use_template(r, without_marks(read_file(TEMPLATES, template_names[i]))),
                   &r->error);
        uint32_t counts[2] = {0};
        for (int round = 0; round < 12; round++) {
            const char *word = round == 0 ? "plain words" : round % 2 ? END : OPEN;
            int cut = (int)test_below(&state, 10);
            (void)snprintf(
                record, sizeof record,
                "{'tools':[{'function':{'%s':'%s'}}],'messages':[{'role':'system','content':'%s'},"
                "{'role':'user','content':['%.*s','%s']},{'role':'assistant','content':'',"
                "'reasoning_content':'%s','tool_calls':[{'name':'%s','arguments':{'%s':1}}]}]}",
                word, word, word, cut, word, word + cut, word, word, word);
            REQUIRE_OK(encode(r, record), &r->error);
            counts[round > 0] = count_of(r, TAKT_TOKEN_ID, 1) + count_of(r, TAKT_TOKEN_ID, END_ID);
            REQUIRE(round == 0 || (counts[1] == counts[0] && strstr(show(r, false), word)));
        }
    }
}

/* Only learnt turns have a 7, and only others a 9. */
TEST(any_conversation_learns_its_answers_and_nothing_of_the_rest)
{
    static const char *const edges[] = {"", " ", "\\n", "é", "🙂", "assistant\\n", END, "<", ":"};
    rig *r = new_rig();
    uint64_t state = test_seed();
    char record[2048];
    for (size_t i = 0; i < TAKT_COUNT_OF(template_names); i++) {
        REQUIRE_OK(use_template(r, without_marks(read_file(TEMPLATES, template_names[i]))),
                   &r->error);
        for (int round = 0; round < 60; round++) {
            uint32_t answers = 0;
            char *at = stpcpy(record, "{'messages':[");
            for (uint32_t left = 1 + test_below(&state, 8); left > 0; left--) {
                uint32_t kind = test_below(&state, 4);
                answers += kind == 0;
                at += snprintf(at, 200, "{'role':'%s','weight':%d,'content':'%sx%c\\tx%s'}%s",
                               kind < 2    ? "assistant"
                               : kind == 2 ? "user"
                                           : "tool",
                               kind != 1, edges[test_below(&state, TAKT_COUNT_OF(edges))],
                               kind ? '9' : '7', edges[test_below(&state, TAKT_COUNT_OF(edges))],
                               left > 1 ? "," : "]}");
            }
            REQUIRE_OK(encode(r, record), &r->error);
            bool is_learnt = false;
            for (const char *text = show(r, false); *text; text++) {
                is_learnt = strncmp(text, "«", 2) == 0 || (is_learnt && strncmp(text, "»", 2) != 0);
                REQUIRE(*text != (is_learnt ? '9' : '7'));
            }
            CU_ASSERT_EQUAL(count_of(r, TAKT_TOKEN_ENDS_TURN, TAKT_TOKEN_ENDS_TURN), answers);
        }
    }
}

TEST(tool_calls_reach_a_template_in_the_form_that_it_can_write)
{
    rig *r = new_rig();
    static const char *const writers[] = {
        "{{ m.content or '' }}{{ m.tool_calls[0].function.arguments | tojson if m.tool_calls }}",
        "{{ m.content + (m.tool_calls[0].function.arguments if m.tool_calls else '') }}",
        "{{ m.content }}{{ m.tool_calls[0].function.arguments | tojson if m.tool_calls }}",
        "{{ m.tool_calls[0].function.arguments | tojson if m.content is none else m.content }}"};
    static const char *const records[] = {
        CALLING("'content':null,", "{'a':1}"), CALLING("", "'{\\'a\\': 1}'"),
        "{'conversations':[{'from':'human','value':'Q'},"
        "{'from':'function_call','value':'{\\'name\\':\\'f\\',\\'arguments\\':{\\'a\\':1}}'}]}"};
    for (size_t i = 0; i < TAKT_COUNT_OF(writers); i++) {
        char source[512];
        (void)snprintf(source, sizeof source,
                       "{%% for m in messages %%}" OPEN "{{ m.role }}\n%s" END "\n{%% endfor %%}",
                       writers[i]);
        REQUIRE_OK(use_template(r, source), &r->error);
        for (size_t j = 0; j < TAKT_COUNT_OF(records); j++) {
            CU_ASSERT(gives(r, records[j], ASKED "«{\"a\": 1}" END "¶»\n"));
            CU_ASSERT_EQUAL(r->example.shortened_count, 0);
        }
    }
}

TEST(a_turn_that_the_template_leaves_out_is_never_learnt_wrongly)
{
    rig *r = new_rig();
    CU_ASSERT(gives(r, CALLING("'content':'',", "{}"), ASKED END "\n"));
    CU_ASSERT_EQUAL(r->example.shortened_count, 1);
    CU_ASSERT(gives(r, CALLING("'content':'A',", "{}"), WRITTEN));
    CU_ASSERT_EQUAL(r->example.shortened_count, 1);
    REQUIRE_OK(use_template(r, "{% for m in messages[-2:] %}{{ m.content }}" END "{% endfor %}"),
               &r->error);
    EXPECT_ERROR(encode(r, "{'messages':[" EXCHANGE "," EXCHANGE "]}"), TAKT_INVALID, &r->error,
                 "message 2: the chat template leaves this turn");
    REQUIRE_OK(use_template(r, "{% for m in messages[::2] %}{{ m.content }}="
                               "{{ messages[2 * loop.index0 + 1].content }}" END "{% endfor %}"),
               &r->error);
    EXPECT_ERROR(encode(r, CHAT), TAKT_INVALID, &r->error, "writes it as part of another");
    REQUIRE_OK(use_template(r, "{% for m in messages[::2] %}{{ m.content }}={% generation %}"
                               "{{ messages[2 * loop.index0 + 1].content }}" END
                               "{% endgeneration %}{% endfor %}"),
               &r->error);
    CU_ASSERT(gives(r, CHAT, "Q=«A" END "¶»"));
    EXPECT_ERROR(use_template(r, "User: {prompt}"), TAKT_INVALID, &r->error,
                 "does not write what the assistant says");
}

TEST(turns_are_found_in_a_text_that_is_gathered_or_written_without_a_loop)
{
    rig *r = new_rig();
    REQUIRE_OK(use_template(r, "{% set n = namespace(t='') %}{% for m in messages %}{% set n.t = "
                               "n.t + '" OPEN "' + m.role + '\n' + m.content + eos_token + '\n' %}"
                               "{% endfor %}{{ n.t }}"),
               &r->error);
    CU_ASSERT(gives(r, "{'messages':[" EXCHANGE "," EXCHANGE "]}", WRITTEN WRITTEN));
    REQUIRE_OK(use_template(r, "{{ messages[0].content }}={{ messages[-1].content }}" END),
               &r->error);
    CU_ASSERT(gives(r, CHAT, "Q=«A" END "¶»"));
}

TEST(a_turn_outside_of_the_loop_is_learnt_whole)
{
    rig *r = new_rig();
    REQUIRE_OK(use_template(r, "{% set m = messages[-1] %}{{ messages[0].content }}={{ m.content }}"
                               "({{ m.tool_calls[0].function.name if m.tool_calls }})" END "\n."),
               &r->error);
    CU_ASSERT(gives(r, CALLING("'content':'A',", "{}"), "Q=«A(f)" END "¶»\n."));
}

TEST(what_a_prompt_spells_and_what_a_tool_says_are_not_learnt)
{
    rig *r = new_rig();
    REQUIRE_OK(
        use_template(
            r,
            "{% for m in messages if m.role != 'tool' %}" OPEN "{{ m.role }}\n\n"
            "{{ '[1]' ~ m.thinking ~ '[2]' if m.thinking }}{{ m.content }}"
            "{{ m.tool_calls[0].function.name ~ '1' ~ messages[-1].content if m.tool_calls }}" END
            "{% endfor %}{{ '" OPEN "assistant\n\n[1]' if add_generation_prompt }}"),
        &r->error);
    CU_ASSERT(gives(r, "{'messages':[{'role':'assistant','content':'A','reasoning':'R'}]}",
                    OPEN "assistant\n\n[1]«R[2]A" END "¶»"));
    CU_ASSERT(gives(
        r, "{'messages':[{'role':'assistant'," CALLS("{}") "},{'role':'tool','content':'9'}]}",
        OPEN "assistant\n\n«f1»9«" END "¶»"));
}

TEST(a_broken_example_is_refused_with_its_cause_and_a_remedy)
{
    rig *r = new_rig();
    static const char *const cases[][2] = {
        {"{'question':'Q','text':null}", "the keys \"question\", \"text\" (null); give it"},
        {"{'prompt':'Q'}", "\"prompt\" and \"completion\""},
        {"{'text':['a']}", "\"text\" is [\"...\"]; make it a string"},
        {"{'instruction':'Q','output':{}}", "\"output\" is {}; make it a string"},
        {"{'messages':{'role':'user'}}", "make them a list"},
        {"{'messages':['hello']}", "message 1: \"...\" has no role"},
        {"{'messages':[" EXCHANGE ",{'role':'asistant','content':'A'}]}",
         "message 3: neither takt nor the chat template knows the role \"asistant\""},
        {"{'messages':[{'role':'" END "','content':'A'}]}", "knows the role"},
        {"{'messages':[{'role':'user','text':'Q'}]}", "has no \"content\""},
        {"{'messages':[{'role':'user','content':[{'type':'image_url'}]}]}", "text only"},
        {"{'messages':[{'role':'assistant','content':'A','weight':0.5}]}", "make it 0 or 1"},
        {"{'messages':[{'role':'assistant','tool_calls':[{}]}]}", "has no name"},
        {CALLING("", "'{a'"), "which is not JSON"},
        {"{'tools':7,'messages':[" EXCHANGE "]}", "\"tools\" is 7; make it a list"},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        EXPECT_ERROR(encode(r, cases[i][0]), TAKT_INVALID, &r->error, cases[i][1]);
    }
}

TEST(memory_grows_in_step_with_a_conversation_up_to_its_limit)
{
    rig *r = new_rig();
    char *record = test_memory(1 << 20);
    uint64_t bytes[3];
    const int pairs[] = {400, 4000, 4001};
    for (size_t i = 0; i < TAKT_COUNT_OF(pairs); i++) {
        char *at = stpcpy(record, "{'messages':[" EXCHANGE);
        for (int n = 1; n < pairs[i]; n++) {
            at = stpcpy(at, "," EXCHANGE);
        }
        stpcpy(at, "]}");
        uint64_t mark = r->arena.peak = r->arena.used;
        takt_status status = encode(r, record);
        bytes[i] = r->arena.peak - mark;
        if (pairs[i] > 4000) {
            EXPECT_ERROR(status, TAKT_INVALID, &r->error, "more than 8000 messages");
        } else {
            REQUIRE_OK(status, &r->error);
            CU_ASSERT_EQUAL(count_of(r, TAKT_TOKEN_ENDS_TURN, TAKT_TOKEN_ENDS_TURN), pairs[i]);
        }
    }
    CU_ASSERT(bytes[1] < 12 * bytes[0]);
}

TEST(too_little_memory_for_an_example_is_reported_wherever_it_runs_out)
{
    rig *r = new_rig();
    REQUIRE_OK(use_template(r, without_marks(read_file(TEMPLATES, "tools.jinja"))), &r->error);
    const char *text = json(CALLING("'content':['A'],", "'{}'"));
    takt_json record = {0};
    REQUIRE_OK(takt_json_parse(text, strlen(text), &r->arena, &record, &r->error), &r->error);
    void *memory = test_memory(1 << 20);
    takt_status status = TAKT_NO_SPACE;
    for (uint64_t bytes = 0; status == TAKT_NO_SPACE && bytes < 1 << 20; bytes += 40) {
        takt_arena scratch = takt_arena_over(memory, bytes);
        status = takt_encoder_encode(r->encoder, record, &scratch, &r->example, &r->error);
    }
    REQUIRE_OK(status, &r->error);
    CU_ASSERT(
        reads(show(r, true), ASKED "«A<call>{\"name\": \"f\", \"with\": {}}</call>" END "¶»\n"));
}

#define SAYING(word)                                                                               \
    word "{{ bos_token }}{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
#define SAID(word) word "Q" END "«A" END "¶»"

static void change_model(rig *r, const char *name, const char *text)
{
    write_file(r, name, text);
    r->settings = (takt_examples_settings){.model = r->folder};
    REQUIRE_OK(reopen(r), &r->error);
}

TEST(the_template_and_the_special_tokens_are_found_where_models_keep_them)
{
    rig *r = new_rig();
    change_model(r, "tokenizer.json", read_file(MODEL, "tokenizer.json"));
    EXPECT_ERROR(encode(r, CHAT), TAKT_INVALID, &r->error, "name a template with --chat-template");
    EXPECT_ERROR(encode(r, "{'text':'a'}"), TAKT_INVALID, &r->error, "set eos_token");
    change_model(r, "config.json", json("{'eos_token_id':[0,2]}"));
    CU_ASSERT(gives(r, "{'text':'1'}", "1«<|endoftext|>»"));
    change_model(r, "special_tokens_map.json", json("{'eos_token':{'content':'" END "'}}"));
    change_model(r, "chat_template.json", json("{'chat_template':'" SAYING("1") "'}"));
    CU_ASSERT(gives(r, CHAT, SAID("1")));
    uint64_t identity = takt_encoder_identity(r->encoder);
    change_model(
        r, "tokenizer_config.json",
        json("{'bos_token':'" OPEN
             "','add_bos_token':true,'chat_template':[{'name':'tool_use','template':'" SAYING(
                 "3") "'},{'name':'default','template':'" SAYING("2") "'}]}"));
    CU_ASSERT(takt_encoder_identity(r->encoder) != identity);
    CU_ASSERT(gives(r, CHAT, SAID("2" OPEN)));
    CU_ASSERT_EQUAL(count_of(r, TAKT_TOKEN_ID, 1), 1);
    CU_ASSERT(gives(r, "{'tools':[],'messages':[" EXCHANGE "]}", SAID("3" OPEN)));
    change_model(r, "chat_template.jinja", SAYING("4") "\n");
    CU_ASSERT(gives(r, CHAT, SAID("4" OPEN)));
    change_model(r, "chat_template.jinja", "\n{% import 'x' %}");
    EXPECT_ERROR(encode(r, CHAT), TAKT_INVALID, &r->error,
                 "chat_template.jinja: line 2: takt does");
    CU_ASSERT(gives(r, "{'text':'1'}", "1«" END "»"));
}

TEST(a_given_template_is_read_as_people_save_it)
{
    rig *r = new_rig();
    CU_ASSERT(use_template(r, "\xef\xbb\xbf" SAYING("1\r\n") "\r\n") == TAKT_OK &&
              gives(r, CHAT, SAID("1\n")));
    CU_ASSERT(use_template(r, json("'" SAYING("2\\n") "'\n")) == TAKT_OK &&
              gives(r, CHAT, SAID("2\n")));
    CU_ASSERT(use_template(r, json("{'chat_template':'" SAYING("3") "'}")) == TAKT_OK &&
              gives(r, CHAT, SAID("3")));
    EXPECT_ERROR(use_template(r, "\xff\xfe{"), TAKT_INVALID, &r->error, "not text in UTF-8");
    EXPECT_ERROR(use_template(r, "{{ 1 +"), TAKT_INVALID, &r->error, "given.jinja: line 1");
    r->settings.chat_template = "no-such.jinja";
    EXPECT_ERROR(reopen(r), TAKT_INVALID, &r->error, "--chat-template: cannot open no-such.jinja");
}

TEST(another_day_gives_another_date_but_keeps_what_was_prepared)
{
    rig *r = new_rig();
    REQUIRE(setenv("SOURCE_DATE_EPOCH", "86399", 1) == 0);
    REQUIRE_OK(use_template(r, SAYING("{{ strftime_now('%F') }}")), &r->error);
    uint64_t identity = takt_encoder_identity(r->encoder);
    CU_ASSERT(gives(r, CHAT, SAID("1970-01-01")));
    REQUIRE(unsetenv("SOURCE_DATE_EPOCH") == 0);
    REQUIRE_OK(reopen(r), &r->error);
    REQUIRE_OK(encode(r, CHAT), &r->error);
    CU_ASSERT(strncmp(show(r, false), "2024", 4) > 0);
    CU_ASSERT_EQUAL(takt_encoder_identity(r->encoder), identity);
}
