#include "io/examples/encoder.h"

#include <stdlib.h>
#include <time.h>

#include "arena/mix.h"
#include "io/disk/checksum.h"
#include "io/examples/chat.h"
#include "io/examples/chat_files.h"

enum {
    REVISION = 4, /* raise it when the same files give other tokens or marks */
    DAY_SECONDS = 24 * 60 * 60,
    MAX_DAY = 1 << 21
};

struct takt_encoder {
    takt_tokenizer *tokenizer;
    const char *model, *given_template;
    takt_learn learn;
    uint32_t day;
    takt_chat_files files;
    takt_chat chats[TAKT_CHAT_KINDS];
    /* Why a template cannot be used. Documents and completions do without one. */
    takt_error problems[TAKT_CHAT_KINDS];
};

static uint32_t today(void)
{
    const char *fixed = getenv("SOURCE_DATE_EPOCH");
    uint64_t seconds = fixed && *fixed ? strtoull(fixed, NULL, 10) : (uint64_t)time(NULL);
    return (uint32_t)takt_min(seconds / DAY_SECONDS, MAX_DAY);
}

static void name_template(const takt_encoder *encoder, size_t kind, takt_error *error)
{
    const char *file = encoder->files.sources[kind].file;
    if (encoder->given_template) {
        takt_error_prefix(error, "--chat-template %s: ", encoder->given_template);
    } else {
        takt_error_prefix(error, "the chat template of %s%s%s: ", encoder->model, file ? "/" : "",
                          file ? file : "");
    }
}

static takt_status open_chat(takt_encoder *encoder, size_t kind, takt_arena *memory,
                             takt_error *error)
{
    takt_value source = encoder->files.sources[kind].text;
    takt_error *problem = &encoder->problems[kind];
    if (!source.kind) {
        takt_error_set(problem, TAKT_INVALID,
                       "it is a conversation, but %s has no chat template; use the model's "
                       "instruction-tuned version, or name a template with --chat-template",
                       encoder->model);
        return TAKT_OK;
    }
    takt_status status =
        takt_chat_open(&encoder->chats[kind], &encoder->files, source, memory, problem);
    if (status == TAKT_INVALID) {
        name_template(encoder, kind, problem);
        takt_error_append(problem, encoder->given_template
                                       ? "; correct that file"
                                       : "; give --chat-template a corrected copy");
    }
    if (status == TAKT_OK || (status == TAKT_INVALID && !encoder->given_template)) {
        return TAKT_OK;
    }
    *error = *problem;
    return status;
}

takt_status takt_encoder_open(takt_encoder **encoder, const takt_examples_settings *settings,
                              takt_arena *memory, takt_error *error)
{
    uint64_t mark = memory->used;
    takt_encoder *self = TAKT_SCRATCH(memory, takt_encoder, 1);
    *encoder = NULL;
    if (!self) {
        return takt_scratch_exhausted(memory, error);
    }
    self->model = settings->model;
    self->given_template = settings->chat_template;
    self->learn = settings->learn;
    self->day = settings->day ? settings->day : today();
    takt_status status = takt_tokenizer_open(&self->tokenizer, settings->model, memory, error);
    if (status == TAKT_OK) {
        status = takt_chat_files_read(&self->files, settings, self->tokenizer, memory, error);
    }
    for (size_t kind = 0; kind < TAKT_CHAT_KINDS && status == TAKT_OK; kind++) {
        status = open_chat(self, kind, memory, error);
    }
    if (status != TAKT_OK) {
        takt_arena_rewind(memory, mark);
        return status;
    }
    *encoder = self;
    return TAKT_OK;
}

/* The day is left out, so that examples keep the date on which they were prepared. */
uint64_t takt_encoder_identity(const takt_encoder *encoder)
{
    const takt_chat_files *files = &encoder->files;
    uint64_t identity = takt_mix_at(takt_tokenizer_identity(encoder->tokenizer), REVISION);
    identity = takt_mix_at(takt_mix_at(identity, encoder->learn), files->end_token);
    identity = takt_mix_at(
        identity, takt_checksum_of(files->tokens, files->token_count * sizeof files->tokens[0]));
    for (size_t kind = 0; kind < TAKT_CHAT_KINDS; kind++) {
        takt_value source = files->sources[kind].text;
        identity = takt_mix_at(identity, takt_checksum_of(source.text, source.count));
    }
    return identity;
}

takt_tokenizer *takt_encoder_tokenizer(const takt_encoder *encoder)
{
    return encoder->tokenizer;
}

uint32_t takt_encoder_end_token(const takt_encoder *encoder)
{
    return encoder->files.end_token;
}

static takt_encoding tokenize(takt_encoder *encoder, takt_render *render, takt_passage passage)
{
    takt_encoding encoding = {0};
    if (render->status == TAKT_OK) {
        render->status = takt_tokenizer_encode(encoder->tokenizer, &passage, render->scratch,
                                               &encoding, render->error);
    }
    return render->status == TAKT_OK ? encoding : (takt_encoding){0};
}

/* A template may write a system's text within the prompt's turn, which is then left unmarked. */
static void mark_origins(const takt_conversation *conversation, const takt_marking *marking)
{
    uint32_t first = 1;
    while (first <= conversation->messages.count && !conversation->turns[first].is_user) {
        first++;
    }
    const takt_encoding *encoding = &marking->encoding;
    for (uint32_t i = 0; i < encoding->count; i++) {
        uint32_t end = encoding->ends[i];
        uint32_t origin = end > 0 ? takt_string_origin(marking->text, end - 1) : 0;
        encoding->ids[i] |= origin == (TAKT_ORIGIN_USERS | first) ? TAKT_TOKEN_PROMPT : 0;
        encoding->ids[i] |= origin & TAKT_ORIGIN_USERS ? 0 : TAKT_TOKEN_TEMPLATE;
    }
}

static takt_example encode_conversation(takt_encoder *encoder, takt_render *render,
                                        takt_json record)
{
    bool has_tools = encoder->files.sources[TAKT_CHAT_WITH_TOOLS].text.kind &&
                     takt_json_is_set(takt_json_member(record, "tools"));
    size_t kind = has_tools ? TAKT_CHAT_WITH_TOOLS : TAKT_CHAT_USUAL;
    if (encoder->problems[kind].status != TAKT_OK) {
        *render->error = encoder->problems[kind];
        render->status = TAKT_INVALID;
        return (takt_example){0};
    }
    const takt_chat *chat = &encoder->chats[kind];
    takt_conversation conversation = takt_conversation_read(render, record, &chat->intake);
    if (render->status != TAKT_OK || conversation.messages.count == 0) {
        return (takt_example){0};
    }
    takt_value text = takt_chat_render(chat, render, &conversation, false);
    if (render->status == TAKT_INVALID) {
        name_template(encoder, kind, render->error);
        takt_error_append(render->error, "; change the example to suit it, or use another template "
                                         "with --chat-template");
    }
    uint8_t *is_users = takt_render_take(render, text.count);
    for (uint32_t at = 0; is_users && at < text.count; at++) {
        is_users[at] = (takt_string_origin(text, at) & TAKT_ORIGIN_USERS) != 0;
    }
    takt_passage passage = {.text = text.text, .bytes = text.count, .is_users = is_users};
    takt_marking marking = {.style = &chat->style,
                            .tokenizer = encoder->tokenizer,
                            .end_token = encoder->files.end_token,
                            .learn = encoder->learn,
                            .text = text,
                            .encoding = tokenize(encoder, render, passage)};
    if (render->status != TAKT_OK) {
        return (takt_example){0};
    }
    uint32_t shortened_count = takt_turns_mark(render, &conversation, &marking);
    mark_origins(&conversation, &marking);
    return (takt_example){marking.encoding.ids, marking.encoding.count, shortened_count};
}

/* A text and the end token, of which what follows `prompt_bytes` is learnt. */
static takt_example encode_text(takt_encoder *encoder, takt_render *render, takt_value text,
                                uint32_t prompt_bytes, uint32_t marks)
{
    uint32_t end = encoder->files.end_token;
    if (end == TAKT_NO_TOKEN) {
        takt_render_refuse(render,
                           "%s names no token to end a text with; set eos_token in its "
                           "tokenizer_config.json",
                           encoder->model);
    }
    takt_passage passage = {.text = text.text, .bytes = text.count, .post_processes = true};
    takt_encoding encoding = tokenize(encoder, render, passage);
    uint32_t count = encoding.count;
    uint32_t *tokens = takt_render_take(render, ((uint64_t)count + 1) * sizeof *tokens);
    if (!tokens || text.count == 0) {
        return (takt_example){0};
    }
    /* The tokenizer may have added the end token itself. */
    count -= count > 1 && encoding.ids[count - 1] == end;
    for (uint32_t i = 0; i < count; i++) {
        bool is_prompt = prompt_bytes > 0 && encoding.ends[i] <= prompt_bytes;
        bool is_learnt = i > 0 && (!is_prompt || encoder->learn == TAKT_LEARN_ALL);
        tokens[i] = encoding.ids[i] | marks | (is_learnt ? TAKT_TOKEN_LEARNT : 0) |
                    (is_prompt ? TAKT_TOKEN_PROMPT : 0);
    }
    tokens[count] = end | marks | (count > 0 ? TAKT_TOKEN_LEARNT : 0) |
                    (marks & TAKT_TOKEN_DOCUMENT ? 0 : TAKT_TOKEN_ENDS_TURN);
    return (takt_example){.tokens = tokens, .count = count + 1};
}

static takt_example encode_completion(takt_encoder *encoder, takt_render *render, takt_json record)
{
    takt_value text = takt_record_text(render, record, "prompt");
    uint32_t prompt_bytes = text.count;
    takt_string_append(render, &text, takt_record_text(render, record, "completion"));
    return encode_text(encoder, render, text, prompt_bytes, 0);
}

static void refuse_keys(takt_render *render, takt_json record)
{
    takt_render_refuse(render, "takt finds no example here: it has %s",
                       record.count > 0 ? "the keys" : "no keys");
    uint32_t shown = 0;
    for (takt_json key = takt_json_first(record); key.kind && shown < 8;
         key = takt_json_next(key)) {
        takt_error_append(render->error, "%s %s%s", shown++ > 0 ? "," : "",
                          takt_json_words(key).text,
                          takt_json_is_set(takt_json_value(key)) ? "" : " (null)");
    }
    takt_error_append(render->error,
                      "; give it \"messages\", \"conversations\", \"instruction\" and \"output\", "
                      "\"prompt\" and \"completion\", or \"text\"");
}

takt_status takt_encoder_encode(takt_encoder *encoder, takt_json record, takt_arena *scratch,
                                takt_example *example, takt_error *error)
{
    takt_render render = {.scratch = scratch, .error = error, .day = encoder->day};
    *example = (takt_example){0};
    if (takt_record_is_conversation(record)) {
        *example = encode_conversation(encoder, &render, record);
    } else if (takt_json_is_set(takt_json_member(record, "prompt")) &&
               takt_json_is_set(takt_json_member(record, "completion"))) {
        *example = encode_completion(encoder, &render, record);
    } else if (takt_json_is_set(takt_json_member(record, "text"))) {
        *example = encode_text(encoder, &render, takt_record_text(&render, record, "text"), 0,
                               TAKT_TOKEN_DOCUMENT);
    } else {
        refuse_keys(&render, record);
    }
    bool is_anchored = false;
    (void)takt_json_boolean(takt_json_member(record, "anchored"), &is_anchored);
    for (uint32_t i = 0; is_anchored && i < example->count; i++) {
        example->tokens[i] |= TAKT_TOKEN_ANCHORED;
    }
    return render.status;
}
