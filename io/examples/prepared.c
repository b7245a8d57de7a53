#include "io/examples/prepared.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "io/disk/checksum.h"

static_assert(sizeof(takt_prepared_header) == 104 && sizeof(takt_prepared_section) == 96,
              "files keep these as they lie");

bool takt_prepared_has_magic(const char head[16])
{
    return memcmp(head, TAKT_PREPARED_MAGIC, 16) == 0;
}

static takt_status refuse_damage(const takt_examples *examples, takt_error *error)
{
    return takt_fail(error, TAKT_INVALID,
                     "the tokens of %s are damaged or were overwritten; prepare them again",
                     examples->name);
}

static takt_status read_bytes(const takt_examples *examples, void *memory, uint64_t bytes,
                              uint64_t offset, takt_error *error)
{
    int result = takt_fs_read_all(examples->filesystem, examples->file, memory, bytes, offset);
    return result < 0 ? takt_fs_fail(error, result, "read the tokens of", examples->name) : TAKT_OK;
}

static takt_status add_range(const takt_examples *examples, takt_checksum *checksum, uint64_t start,
                             uint64_t end, takt_error *error)
{
    char buffer[8192];
    takt_status status = TAKT_OK;
    takt_checksum_start(checksum);
    for (uint64_t bytes = 0; status == TAKT_OK && start < end; start += bytes) {
        bytes = takt_min(sizeof buffer, end - start);
        status = read_bytes(examples, buffer, bytes, start, error);
        takt_checksum_add(checksum, buffer, status == TAKT_OK ? bytes : 0);
    }
    return status;
}

static takt_status describe(const takt_examples *examples, uint64_t *bytes, uint64_t *stamp,
                            takt_error *error)
{
    takt_file_facts facts = {0};
    int result = takt_fs_describe(examples->filesystem, examples->file, &facts);
    *bytes = facts.bytes;
    *stamp = facts.changed_ns + 3 * facts.modified_ns + facts.bytes;
    return result < 0 ? takt_fs_fail(error, result, "read the tokens of", examples->name) : TAKT_OK;
}

static takt_status verify(const takt_examples *examples, takt_prepared_header *header,
                          uint64_t bytes, takt_error *error)
{
    if (bytes < sizeof *header) {
        return refuse_damage(examples, error);
    }
    takt_status status = read_bytes(examples, header, sizeof *header, 0, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (takt_prepared_has_magic(header->magic) && header->version != TAKT_PREPARED_VERSION) {
        return takt_fail(error, TAKT_INVALID,
                         "%s is in format %u, and this takt reads format %u; use a newer takt, or "
                         "prepare it again",
                         examples->name, header->version, TAKT_PREPARED_VERSION);
    }
    uint64_t tables = takt_prepared_token_offset(header->counts.tokens);
    uint64_t sections = takt_prepared_end_offset(header->counts.tokens, header->counts.examples);
    if (takt_size_add(sections, header->section_count * sizeof(takt_prepared_section)) != bytes ||
        header->section_count > TAKT_MAX_DATA_FILES) {
        return refuse_damage(examples, error);
    }
    takt_checksum checksum;
    status = add_range(examples, &checksum, sizeof *header, tables, error);
    bool is_whole = takt_checksum_value(&checksum) == header->tokens_checksum;
    status = status == TAKT_OK ? add_range(examples, &checksum, tables, bytes, error) : status;
    takt_checksum_add(&checksum, header, offsetof(takt_prepared_header, checksum));
    is_whole &= takt_checksum_value(&checksum) == header->checksum;
    return status != TAKT_OK || is_whole ? status : refuse_damage(examples, error);
}

takt_status takt_prepared_adopt(takt_examples *examples, const takt_prepared_header *header,
                                takt_error *error)
{
    uint64_t bytes = 0;
    examples->count = header->counts.examples;
    examples->token_count = header->counts.tokens;
    examples->learnt_count = header->counts.learnt;
    examples->empty_count = header->counts.empty;
    examples->shortened_count = header->counts.shortened;
    examples->checksum = header->tokens_checksum;
    examples->has_anchors = header->marks & TAKT_TOKEN_ANCHORED;
    return describe(examples, &bytes, &examples->stamp, error);
}

takt_status takt_prepared_check(takt_examples *examples, takt_prepared_header *header,
                                takt_error *error)
{
    uint64_t bytes = 0;
    takt_status status = describe(examples, &bytes, &examples->stamp, error);
    status = status == TAKT_OK ? verify(examples, header, bytes, error) : status;
    return status == TAKT_OK ? takt_prepared_adopt(examples, header, error) : status;
}

/* A file that was only touched or moved still holds the tokens, so new times are a reason to check
 * it again, and not yet to stop. */
static takt_status read_checked(const takt_examples *examples, void *memory, uint64_t bytes,
                                uint64_t offset, takt_error *error)
{
    uint64_t *known = (uint64_t *)&examples->stamp;
    uint64_t file_bytes = 0;
    uint64_t stamp = 0;
    takt_status status = read_bytes(examples, memory, bytes, offset, error);
    status = status == TAKT_OK ? describe(examples, &file_bytes, &stamp, error) : status;
    if (status != TAKT_OK || stamp == __atomic_load_n(known, __ATOMIC_RELAXED)) {
        return status;
    }
    takt_prepared_header header = {0};
    status = verify(examples, &header, file_bytes, error);
    if (status != TAKT_OK || header.tokens_checksum != examples->checksum) {
        return status != TAKT_OK ? status : refuse_damage(examples, error);
    }
    __atomic_store_n(known, stamp, __ATOMIC_RELAXED);
    return read_bytes(examples, memory, bytes, offset, error);
}

takt_status takt_examples_locate(const takt_examples *examples, uint64_t index, uint64_t *first,
                                 uint64_t *count, takt_error *error)
{
    assert(index < examples->count);
    uint64_t ends[2] = {0};
    unsigned earlier = index > 0;
    takt_status status =
        read_checked(examples, ends + 1 - earlier, (1 + earlier) * sizeof ends[0],
                     takt_prepared_end_offset(examples->token_count, index - earlier), error);
    *first = ends[0];
    *count = ends[1] - ends[0];
    bool is_sound = ends[0] < ends[1] && *count >= 2 && ends[1] <= examples->token_count;
    return status != TAKT_OK || is_sound ? status : refuse_damage(examples, error);
}

takt_status takt_examples_read(const takt_examples *examples, uint64_t first, uint64_t count,
                               uint32_t *tokens, takt_error *error)
{
    assert(first <= examples->token_count && count <= examples->token_count - first);
    return read_checked(examples, tokens, count * sizeof *tokens, takt_prepared_token_offset(first),
                        error);
}

void takt_examples_note_shortened(const takt_examples *examples, const char *name,
                                  const takt_log *log)
{
    if (examples->shortened_count > 0) {
        takt_log_format(log, TAKT_LOG_NOTICE,
                        "%s: the chat template leaves out the tool calls or the text of %" PRIu64
                        " turns to learn; --chat-template can name one that writes them",
                        name, examples->shortened_count);
    }
}

void takt_examples_close(takt_examples *examples)
{
    if (examples->file >= 0) {
        (void)takt_fs_close(examples->filesystem, examples->file);
    }
    examples->file = -1;
}
