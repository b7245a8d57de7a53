/* From files of examples to one file of tokens. The earlier result gives the tokens of every file
 * whose start is unchanged, and nothing is written until something differs from it. */
#include <inttypes.h>
#include <string.h>

#include "io/examples/draft.h"
#include "io/examples/encoder.h"
#include "io/examples/reader.h"
#include "takt_tokenizer.h"

enum {
    SPELT_TOKENS = 16 << 10,
    NAMED_SKIPS = 20
};

typedef struct preparation {
    takt_reader reader;
    takt_draft draft;
    takt_examples_settings settings;
    takt_arena *scratch;
    takt_encoder *encoder; /* null for a model without a tokenizer */
    char *window;
    takt_prepared_section *sections;
    uint64_t done_bytes, total_bytes;
    uint64_t new_count, unfinished_count, skipped_count;
    uint32_t named_count;
    bool is_partial;
    bool is_prepared; /* the one file that was given */

    takt_examples earlier; /* its `file` is negative if there is none to use */
    takt_prepared_header earlier_header;
    takt_prepared_section *earlier_sections;
    uint32_t next_earlier;
    uint64_t same_tokens; /* the earlier result's first, while the draft is not open */
} preparation;

/* The same for a model's folder and its GGUF file, which differ in their last tokens. */
static uint64_t sum_spellings(const takt_tokenizer *tokenizer)
{
    takt_checksum checksum;
    takt_checksum_start(&checksum);
    for (uint32_t id = 0; id < takt_min(takt_tokenizer_size(tokenizer), SPELT_TOKENS); id++) {
        size_t bytes = 0;
        const char *text = takt_tokenizer_decode(tokenizer, id, &bytes);
        if (bytes > 0 && text[0] != '<' && text[0] != '[') {
            takt_checksum_add(&checksum, &id, sizeof id);
            takt_checksum_add(&checksum, text, bytes);
        }
    }
    return takt_checksum_value(&checksum);
}

static takt_status open_encoder(preparation *p, takt_error *error)
{
    const char *model = p->settings.model;
    if (!model || !takt_tokenizer_find(model)) {
        return TAKT_OK;
    }
    takt_status status = takt_encoder_open(&p->encoder, &p->settings, p->scratch, error);
    if (status == TAKT_OK) {
        p->draft.header.encoder = takt_encoder_identity(p->encoder);
        p->draft.header.spellings = sum_spellings(takt_encoder_tokenizer(p->encoder));
    }
    return status;
}

/* Looks at every file before the long work starts. */
static takt_status survey(preparation *p, takt_error *error)
{
    const takt_file_data_settings *files = &p->settings.files;
    for (uint32_t i = 0; i < takt_example_file_count(files); i++) {
        takt_example_file file;
        takt_status status = takt_example_file_open(&file, files, i, error);
        if (status != TAKT_OK) {
            return status;
        }
        takt_example_file_close(&file);
        if (!file.problem && !p->encoder && file.kind != TAKT_KIND_PREPARED) {
            file.problem = "text, and the model has no tokenizer; give a model that has one";
        }
        if (file.problem) {
            return takt_fail(error, TAKT_INVALID, "%s %s is %s", takt_named(files->flag).text,
                             file.path, file.problem);
        }
        p->total_bytes += file.facts.bytes;
        p->is_prepared = i == 0 && file.kind == TAKT_KIND_PREPARED;
    }
    return TAKT_OK;
}

/* One that is damaged or was made otherwise is passed over. */
static void open_earlier(preparation *p)
{
    takt_examples *earlier = &p->earlier;
    takt_prepared_header *header = &p->earlier_header;
    if (p->settings.earlier) {
        earlier->file = takt_fs_open(earlier->filesystem, p->settings.earlier, 0);
    }
    takt_error ignored;
    bool is_usable = earlier->file >= 0 &&
                     takt_prepared_check(earlier, header, &ignored) == TAKT_OK &&
                     header->encoder == p->draft.header.encoder;
    if (is_usable) {
        p->earlier_sections =
            TAKT_SCRATCH(p->scratch, takt_prepared_section, header->section_count);
        is_usable =
            p->earlier_sections &&
            takt_fs_read_all(earlier->filesystem, earlier->file, p->earlier_sections,
                             header->section_count * sizeof(takt_prepared_section),
                             takt_prepared_end_offset(earlier->token_count, earlier->count)) == 0;
    }
    if (!is_usable) {
        header->section_count = 0;
        takt_examples_close(earlier);
    }
}

/* From here on the result differs from the earlier one. */
static takt_status diverge(preparation *p, takt_error *error)
{
    if (p->draft.file >= 0) {
        return TAKT_OK;
    }
    takt_status status = takt_draft_open(&p->draft, error);
    return status == TAKT_OK ? takt_draft_copy(&p->draft, &p->earlier, 0, p->same_tokens, error)
                             : status;
}

static uint32_t scratch_mib(const preparation *p)
{
    return (uint32_t)takt_divide_up(takt_min(p->scratch->capacity, TAKT_EXAMPLES_SCRATCH_BYTES),
                                    1 << 20);
}

/* Files mostly come in the same order as last time, so the search starts after the last match. */
static takt_status reuse(preparation *p, takt_prepared_section *section, bool *is_found,
                         takt_error *error)
{
    const takt_example_file *file = p->reader.file;
    uint32_t count = p->earlier_header.section_count;
    const takt_prepared_section *old = NULL;
    *is_found = false;
    for (uint32_t i = 0; !*is_found && i < count; i++, p->next_earlier++) {
        old = &p->earlier_sections[p->next_earlier %= count];
        bool grows = file->kind != TAKT_KIND_DOCUMENT && file->kind != TAKT_KIND_PREPARED;
        if ((old->path == section->path || old->inode == section->inode) &&
            (grows || old->bytes == file->facts.bytes) &&
            (old->skipped == 0 || p->settings.are_logs) &&
            (old->cramped_mib == 0 || scratch_mib(p) <= old->cramped_mib) &&
            takt_size_add(old->first_token, old->counts.tokens) <= p->earlier.token_count) {
            takt_bookmark mark = {old->bytes, old->checksum};
            takt_status status = takt_reader_seek(&p->reader, &mark, is_found, error);
            if (status != TAKT_OK) {
                return status;
            }
        }
    }
    if (!*is_found) {
        return TAKT_OK;
    }
    section->counts = old->counts;
    section->skipped = old->skipped;
    section->first_skipped_line = old->first_skipped_line;
    section->cramped_mib = old->cramped_mib;
    if (old->skipped > 0 && p->named_count++ < NAMED_SKIPS) {
        takt_log_format(&p->settings.log, TAKT_LOG_NOTICE,
                        "skipped as before: %s, line %u, and %" PRIu64 " more", file->path,
                        old->first_skipped_line, old->skipped - 1);
    }
    if (p->draft.file < 0 && old->first_token == p->same_tokens) {
        p->same_tokens += old->counts.tokens;
        return TAKT_OK;
    }
    takt_status status = diverge(p, error);
    return status == TAKT_OK ? takt_draft_copy(&p->draft, &p->earlier, old->first_token,
                                               old->counts.tokens, error)
                             : status;
}

static void report(const preparation *p)
{
    const takt_progress *progress = &p->settings.files.progress;
    if (progress->report) {
        progress->report(progress->context, "preparing the data", p->done_bytes + p->reader.offset,
                         p->total_bytes);
    }
}

static takt_status add_example(preparation *p, const takt_example *example,
                               takt_prepared_counts *counts, takt_error *error)
{
    uint64_t learnt = 0;
    for (uint32_t i = 0; i < example->count; i++) {
        learnt += (example->tokens[i] & TAKT_TOKEN_LEARNT) != 0;
    }
    counts->empty += learnt == 0;
    counts->shortened += example->shortened_count;
    takt_status status = diverge(p, error);
    if (status != TAKT_OK || learnt == 0) {
        return status;
    }
    for (uint32_t i = 0; status == TAKT_OK && i < example->count; i++) {
        status = takt_draft_add(&p->draft, example->tokens[i], error);
    }
    takt_draft_end_example(&p->draft);
    counts->examples++;
    counts->tokens += example->count;
    counts->learnt += learnt;
    p->new_count++;
    return status;
}

static bool stops(preparation *p)
{
    const takt_examples_settings *settings = &p->settings;
    p->is_partial |=
        settings->should_stop && settings->should_stop(settings->context, p->new_count);
    return p->is_partial;
}

/* What follows a broken example can be found if it was whole JSON, or if each has a line. */
static takt_status skip_record(preparation *p, takt_prepared_section *section, bool is_passed,
                               takt_error *error)
{
    bool is_own_fault = error->status == TAKT_INVALID || error->status == TAKT_NO_SPACE;
    if (!p->settings.are_logs || !is_own_fault ||
        !(is_passed || p->reader.file->kind == TAKT_KIND_LINES)) {
        return error->status;
    }
    if (error->status == TAKT_NO_SPACE) {
        section->cramped_mib = scratch_mib(p);
        takt_error_set(error, TAKT_NO_SPACE,
                       "the example is too long to prepare in %u MiB; raise --total-memory",
                       section->cramped_mib);
        (void)takt_example_file_blame(p->reader.file, p->reader.line, error);
    }
    takt_status status = is_passed ? TAKT_OK : takt_reader_skip_line(&p->reader, error);
    if (status == TAKT_OK && section->skipped++ == 0) {
        section->first_skipped_line = (uint32_t)takt_min(p->reader.line, UINT32_MAX);
    }
    if (status == TAKT_OK && p->named_count++ < NAMED_SKIPS) {
        takt_log_format(&p->settings.log, TAKT_LOG_NOTICE, "skipped: %s", error->message);
    }
    return status == TAKT_OK ? diverge(p, error) : status;
}

static takt_status add_records(preparation *p, takt_prepared_section *section, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint64_t used = p->scratch->used; status == TAKT_OK; takt_arena_rewind(p->scratch, used)) {
        takt_json record = {0};
        takt_example example = {0};
        status = stops(p) ? TAKT_END : takt_reader_record(&p->reader, p->scratch, &record, error);
        bool is_passed = status == TAKT_OK;
        if (is_passed &&
            takt_encoder_encode(p->encoder, record, p->scratch, &example, error) != TAKT_OK) {
            status = takt_example_file_blame(p->reader.file, p->reader.line, error);
        }
        if (status != TAKT_END) {
            status = status == TAKT_OK ? add_example(p, &example, &section->counts, error)
                                       : skip_record(p, section, is_passed, error);
        }
        report(p);
    }
    p->unfinished_count += p->reader.is_unfinished;
    return status == TAKT_END ? TAKT_OK : status;
}

static takt_status add_to_document(preparation *p, uint32_t id, takt_prepared_counts *counts,
                                   takt_error *error)
{
    uint32_t marks = TAKT_TOKEN_DOCUMENT | (counts->tokens++ > 0 ? TAKT_TOKEN_LEARNT : 0);
    return takt_draft_add(&p->draft, id | marks, error);
}

static takt_status add_document(preparation *p, takt_prepared_counts *counts, takt_error *error)
{
    takt_encoding encoding = {0};
    takt_passage passage = {.post_processes = true};
    uint32_t last = TAKT_NO_TOKEN;
    takt_status status = TAKT_OK;
    uint64_t used = p->scratch->used;
    for (bool is_last = false; status == TAKT_OK && !is_last; report(p)) {
        takt_arena_rewind(p->scratch, used);
        passage.continues |= encoding.used_bytes > 0;
        status = takt_reader_part(&p->reader, encoding.used_bytes, &passage.text, &passage.bytes,
                                  &is_last, error);
        passage.is_continued = !is_last;
        if (status != TAKT_OK || (is_last && !passage.continues && passage.bytes == 0)) {
            return status;
        }
        if (takt_tokenizer_encode(takt_encoder_tokenizer(p->encoder), &passage, p->scratch,
                                  &encoding, error) != TAKT_OK) {
            return takt_example_file_blame(p->reader.file, p->reader.line, error);
        }
        status = diverge(p, error);
        for (uint32_t i = 0; status == TAKT_OK && i < encoding.count; i++) {
            status = add_to_document(p, last = encoding.ids[i], counts, error);
        }
    }
    takt_arena_rewind(p->scratch, used);
    uint32_t end = takt_encoder_end_token(p->encoder);
    if (status != TAKT_OK || counts->tokens == 0) {
        return status;
    }
    if (end == TAKT_NO_TOKEN) {
        return takt_fail(error, TAKT_INVALID,
                         "%s names no token to end a document with; set eos_token in its "
                         "tokenizer_config.json",
                         p->settings.model);
    }
    status = last != end || counts->tokens == 1 ? add_to_document(p, end, counts, error) : status;
    takt_draft_end_example(&p->draft);
    counts->examples = 1;
    counts->learnt = counts->tokens - 1;
    p->new_count++;
    return status;
}

static takt_status check_prepared(preparation *p, takt_examples *examples,
                                  takt_prepared_header *header, takt_error *error)
{
    takt_status status = takt_prepared_check(examples, header, error);
    uint64_t *spellings = &p->draft.header.spellings;
    if (status == TAKT_OK && *spellings != 0 && *spellings != header->spellings) {
        return takt_fail(error, TAKT_INVALID,
                         "%s %s was made with another tokenizer than %s; make it again with "
                         "'takt tokenize'",
                         takt_named(p->settings.files.flag).text, examples->name,
                         p->encoder ? "the model's" : "the files before it");
    }
    *spellings = header->spellings;
    return status;
}

static takt_status add_prepared(preparation *p, takt_prepared_counts *counts, takt_error *error)
{
    const takt_example_file *file = p->reader.file;
    takt_examples examples = {
        .name = file->path, .filesystem = p->draft.filesystem, .file = file->handle};
    takt_prepared_header header = {0};
    takt_status status = check_prepared(p, &examples, &header, error);
    status = status == TAKT_OK ? diverge(p, error) : status;
    if (status == TAKT_OK) {
        status = takt_draft_copy(&p->draft, &examples, 0, examples.token_count, error);
    }
    *counts = header.counts;
    return status == TAKT_OK ? takt_reader_skip(&p->reader, file->facts.bytes, error) : status;
}

static takt_status add_file(preparation *p, const takt_example_file *file,
                            takt_prepared_section *section, takt_error *error)
{
    section->path = takt_checksum_of(file->path, strlen(file->path));
    section->inode = file->facts.inode;
    takt_reader_start(&p->reader, file, p->window);
    bool is_reused = false;
    takt_status status = reuse(p, section, &is_reused, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (file->kind == TAKT_KIND_DOCUMENT) {
        status = is_reused || stops(p) ? TAKT_OK : add_document(p, &section->counts, error);
    } else if (file->kind == TAKT_KIND_PREPARED) {
        status = is_reused ? TAKT_OK : add_prepared(p, &section->counts, error);
    } else {
        status = add_records(p, section, error);
    }
    section->bytes = p->reader.mark.offset;
    section->checksum = p->reader.mark.checksum;
    report(p);
    p->done_bytes += file->facts.bytes;
    return status;
}

static takt_status check_result(const preparation *p, const takt_prepared_header *header,
                                takt_error *error)
{
    const takt_file_data_settings *files = &p->settings.files;
    bool lacks_examples = header->counts.examples == 0 && !p->settings.are_logs;
    if (lacks_examples && header->counts.empty > 0) {
        return takt_fail(error, TAKT_INVALID,
                         "%s %s has nothing to learn in any of its %" PRIu64
                         " examples; give conversations with an assistant's turn, or --learn all",
                         takt_named(files->flag).text, files->path, header->counts.empty);
    }
    if (lacks_examples) {
        return takt_fail(error, TAKT_INVALID, "%s %s has no examples%s; give a file with some",
                         takt_named(files->flag).text, files->path,
                         p->unfinished_count ? " but a last line that is cut short" : "");
    }
    if (files->vocabulary > 0 && header->vocabulary > files->vocabulary) {
        return takt_fail(error, TAKT_INVALID,
                         "%s %s has the token %u, and the model's vocabulary is %u; use "
                         "the tokenizer that belongs to this model",
                         takt_named(files->flag).text, files->path, header->vocabulary - 1,
                         files->vocabulary);
    }
    return TAKT_OK;
}

static takt_status add_files(preparation *p, takt_examples *examples, takt_error *error)
{
    takt_prepared_header *header = &p->draft.header;
    takt_status status = TAKT_OK;
    open_earlier(p);
    for (uint64_t i = 0, tokens = 0; status == TAKT_OK && i < header->section_count; i++) {
        takt_example_file file;
        p->sections[i].first_token = tokens;
        status = takt_example_file_open(&file, &p->settings.files, (uint32_t)i, error);
        status = status == TAKT_OK ? add_file(p, &file, &p->sections[i], error) : status;
        takt_example_file_close(&file);
        tokens += p->sections[i].counts.tokens;
        header->counts.empty += p->sections[i].counts.empty;
        header->counts.shortened += p->sections[i].counts.shortened;
        p->skipped_count += p->sections[i].skipped;
    }
    if (status != TAKT_OK) {
        return status;
    }
    int *file = &p->draft.file;
    if (*file < 0 && p->earlier.file >= 0 && p->same_tokens == p->earlier.token_count &&
        header->counts.empty == p->earlier.empty_count &&
        header->counts.shortened == p->earlier.shortened_count) {
        file = &p->earlier.file;
        header = &p->earlier_header;
    } else {
        status = diverge(p, error);
        status = status == TAKT_OK ? takt_draft_finish(&p->draft, p->sections, error) : status;
    }
    status = status == TAKT_OK ? check_result(p, header, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    examples->is_new = file == &p->draft.file;
    examples->file = *file;
    *file = -1;
    return takt_prepared_adopt(examples, header, error);
}

static takt_status use_as_it_is(preparation *p, takt_examples *examples, takt_error *error)
{
    takt_example_file file;
    takt_prepared_header header = {0};
    takt_status status = takt_example_file_open(&file, &p->settings.files, 0, error);
    examples->file = file.handle;
    status = status == TAKT_OK ? check_prepared(p, examples, &header, error) : status;
    return status == TAKT_OK ? check_result(p, &header, error) : status;
}

takt_status takt_examples_prepare(takt_examples *examples, const takt_examples_settings *settings,
                                  void *scratch, size_t scratch_bytes, takt_error *error)
{
    const takt_file_data_settings *files = &settings->files;
    *examples = (takt_examples){.name = files->path, .filesystem = files->filesystem, .file = -1};
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    preparation *p = TAKT_SCRATCH(&arena, preparation, 1);
    takt_prepared_section *sections =
        TAKT_SCRATCH(&arena, takt_prepared_section, takt_example_file_count(files));
    char *window = takt_arena_take(&arena, TAKT_PURPOSE_PLAN, TAKT_READER_WINDOW_BYTES, 1);
    if (!p || !sections || !window) {
        return takt_scratch_exhausted(&arena, error);
    }
    p->settings = *settings;
    p->settings.files.flag = files->flag ? files->flag : "--data";
    p->scratch = &arena;
    p->sections = sections;
    p->window = window;
    p->earlier = *examples;
    p->draft.filesystem = files->filesystem;
    p->draft.folder = settings->folder;
    p->draft.file = -1;
    p->draft.header.section_count = takt_example_file_count(files);

    takt_status status = open_encoder(p, error);
    status = status == TAKT_OK ? survey(p, error) : status;
    if (status == TAKT_OK) {
        status = p->is_prepared ? use_as_it_is(p, examples, error) : add_files(p, examples, error);
    }
    examples->new_count = p->new_count;
    examples->unfinished_count = p->unfinished_count;
    examples->skipped_count = p->skipped_count;
    examples->is_partial = p->is_partial;
    takt_examples_close(&p->earlier);
    if (p->draft.file >= 0) {
        (void)takt_fs_close(files->filesystem, p->draft.file);
    }
    if (status != TAKT_OK) {
        takt_examples_close(examples);
    }
    p->scratch = NULL;
    return status;
}
