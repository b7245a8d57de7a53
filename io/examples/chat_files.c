#include "io/examples/chat_files.h"

#include "io/examples/chat_gguf.h"
#include "io/format/json_file.h"
#include "takt_features.h"
#include "takt_model_folder.h"

typedef struct search {
    takt_chat_files *files;
    const char *folder;
    const takt_tokenizer *tokenizer;
    takt_render render;
} search;

static bool opens(search *s, takt_input *input, bool may_be_missing)
{
    if (s->render.status != TAKT_OK) {
        return false;
    }
    takt_error error;
    takt_status status = takt_input_open(input, &error);
    if (status != TAKT_OK && !(input->missing && may_be_missing)) {
        s->render.status = status;
        *s->render.error = error;
    }
    return status == TAKT_OK;
}

static takt_json read_json(search *s, const char *name)
{
    takt_input input = {.folder = s->folder, .name = name};
    takt_json object = {0};
    if (opens(s, &input, true)) {
        s->render.status = takt_json_read_file(&input, s->render.scratch, &object, s->render.error);
    }
    return object;
}

/* Without its byte-order mark. What passes the limit of JSON is far too long for a template. */
static takt_value read_text(search *s, const char *folder, const char *name, bool may_be_missing)
{
    takt_input input = {.folder = folder, .name = name};
    if (!opens(s, &input, may_be_missing)) {
        return (takt_value){0};
    }
    size_t bytes = takt_min(input.bytes, TAKT_JSON_MAX_BYTES);
    char *text = takt_render_take(&s->render, bytes);
    if (text) {
        s->render.status = takt_input_read(&input, 0, text, bytes, s->render.error);
    }
    takt_input_close(&input);
    if (!text || s->render.status != TAKT_OK) {
        return (takt_value){0};
    }
    size_t mark_bytes = bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return takt_value_bytes(text + mark_bytes, bytes - mark_bytes, 0);
}

static void offer(search *s, size_t kind, takt_value text, const char *file)
{
    if (text.kind == TAKT_VALUE_STRING && !s->files->sources[kind].text.kind) {
        s->files->sources[kind] = (takt_chat_source){text, file};
    }
}

/* One template, or several by name: as a list of objects, or as one object. */
static void offer_json(search *s, takt_json templates, const char *file)
{
    static const char names[TAKT_CHAT_KINDS][12] = {"default", "tool_use"};
    takt_value all = takt_value_of_json(&s->render, templates, 0);
    offer(s, TAKT_CHAT_USUAL, all, file);
    for (size_t kind = 0; kind < TAKT_CHAT_KINDS; kind++) {
        offer(s, kind, takt_dict_get(&s->render, all, names[kind]), file);
        for (uint32_t i = 0; all.kind == TAKT_VALUE_LIST && i < all.count; i++) {
            if (takt_value_spells(takt_dict_get(&s->render, all.items[i], "name"), names[kind])) {
                offer(s, kind, takt_dict_get(&s->render, all.items[i], "template"), file);
            }
        }
    }
}

/* A template; or JSON that holds one, such as another model's tokenizer_config.json, or the quoted
 * string out of that. */
static void read_given_template(search *s, const char *path)
{
    takt_value text = read_text(s, "", path, false);
    takt_value json = text;
    if (text.count > 0 && text.text[0] == '"') {
        json = takt_value_text("{\"chat_template\":");
        takt_string_append(&s->render, &json, text);
        takt_string_append_text(&s->render, &json, "}", 0);
    }
    if (s->render.status != TAKT_OK) {
        takt_error_prefix(s->render.error, "--chat-template: ");
        return;
    }
    takt_json object = {0};
    takt_error error;
    memset(s->files->sources, 0, sizeof s->files->sources);
    if (takt_json_parse_python(json.text, json.count, s->render.scratch, &object, &error) ==
        TAKT_NO_SPACE) {
        s->render.status = takt_scratch_exhausted(s->render.scratch, s->render.error);
    }
    offer_json(s, takt_json_member(object, "chat_template"), NULL);
    offer(s, TAKT_CHAT_USUAL, text, NULL);
}

static void name_tokens(search *s, takt_json object, bool overrides)
{
    for (takt_json key = takt_json_first(object); key.kind; key = takt_json_next(key)) {
        char name[sizeof s->files->tokens[0].name];
        takt_json token = takt_json_value(key);
        token = token.kind == TAKT_JSON_OBJECT ? takt_json_member(token, "content") : token;
        if (token.kind == TAKT_JSON_STRING && takt_json_string(key, name, sizeof name) &&
            strlen(name) > 6 && strcmp(name + strlen(name) - 6, "_token") == 0 &&
            (overrides || !takt_chat_token(s->files, name))) {
            takt_value spelling = takt_value_of_json(&s->render, token, 0);
            if (spelling.count > 0) {
                takt_chat_name_token(s->files, name, spelling);
            }
        }
    }
}

static void name_by_id(search *s, const char *name, takt_json ids)
{
    uint32_t id = TAKT_NO_TOKEN;
    takt_json_unsigned32(ids.kind == TAKT_JSON_ARRAY ? takt_json_first(ids) : ids, &id);
    takt_chat_name_id(s->files, name, s->tokenizer, id);
}

static void read_tokens(search *s, takt_json config)
{
    name_tokens(s, config, true);
    name_tokens(s, takt_json_member(config, "extra_special_tokens"), false);
    /* As in transformers, this file has the last word only beside a configuration of the old kind.
     */
    name_tokens(s, read_json(s, "special_tokens_map.json"),
                !takt_json_member(config, "added_tokens_decoder").kind);
    const takt_named_token *end = takt_chat_token(s->files, "eos_token");
    if (end) {
        s->files->end_token = takt_tokenizer_id(s->tokenizer, end->spelling, strlen(end->spelling));
    }
    /* A start token that is null is meant to be missing. */
    bool lacks_start =
        !takt_chat_token(s->files, "bos_token") && !takt_json_member(config, "bos_token").kind;
    if (lacks_start || s->files->end_token == TAKT_NO_TOKEN) {
        takt_json model = read_json(s, "config.json");
        name_by_id(s, "eos_token", takt_json_member(model, "eos_token_id"));
        name_by_id(s, "bos_token",
                   lacks_start ? takt_json_member(model, "bos_token_id") : (takt_json){0});
    }
}

static void read_folder(search *s)
{
    static const char files[TAKT_CHAT_KINDS][44] = {"chat_template.jinja",
                                                    "additional_chat_templates/tool_use.jinja"};
    const takt_chat_source *usual = &s->files->sources[TAKT_CHAT_USUAL];
    takt_json config = read_json(s, "tokenizer_config.json");
    read_tokens(s, config);
    for (size_t kind = 0; kind < TAKT_CHAT_KINDS; kind++) {
        offer(s, kind, read_text(s, s->folder, files[kind], true), files[kind]);
    }
    if (!usual->text.kind) {
        offer_json(s, takt_json_member(config, "chat_template"), "tokenizer_config.json");
    }
    if (!usual->text.kind) {
        offer_json(s, takt_json_member(read_json(s, "chat_template.json"), "chat_template"),
                   "chat_template.json");
    }
}

/* Moves the sources down to `mark`, and gives back all else that the search has taken. */
static void keep_sources(search *s, uint64_t mark)
{
    takt_chat_source *sources = s->files->sources;
    size_t bytes = (size_t)sources[0].text.count + sources[1].text.count;
    char *gathered = takt_render_take(&s->render, bytes);
    for (size_t kind = 0, at = 0; gathered && kind < TAKT_CHAT_KINDS; kind++) {
        if (sources[kind].text.kind) {
            memcpy(gathered + at, sources[kind].text.text, sources[kind].text.count);
            at += sources[kind].text.count;
        }
    }
    takt_arena_rewind(s->render.scratch, mark);
    char *kept = takt_render_take(&s->render, bytes);
    if (gathered && kept) {
        sources[0].text.text = memmove(kept, gathered, bytes);
        sources[1].text.text = kept + sources[0].text.count;
    }
}

takt_status takt_chat_files_read(takt_chat_files *files, const takt_examples_settings *settings,
                                 const takt_tokenizer *tokenizer, takt_arena *memory,
                                 takt_error *error)
{
    *files = (takt_chat_files){.end_token = TAKT_NO_TOKEN};
    search s = {files, settings->model, tokenizer, {.scratch = memory, .error = error}};
    uint64_t mark = memory->used;
    if (!takt_model_is_file(settings->model)) {
        read_folder(&s);
    } else {
#if TAKT_WITH_GGUF
        s.render.status = takt_chat_gguf_read(files, settings->model, tokenizer, memory, error);
#endif
    }
    if (settings->chat_template && s.render.status == TAKT_OK) {
        read_given_template(&s, settings->chat_template);
    }
    keep_sources(&s, mark);
    return s.render.status;
}
