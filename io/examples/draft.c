#include "io/examples/draft.h"

#include <stdlib.h>
#include <string.h>

static const char *chosen(const char *folder)
{
    const char *temporary = getenv("TMPDIR");
    /* Unlike /tmp, /var/tmp is hardly ever in memory. */
    return folder ? folder : temporary && *temporary ? temporary : "/var/tmp";
}

static takt_status fail_to_write(const char *folder, int result, takt_error *error)
{
    takt_status status = takt_fs_fail(error, result, "write tokens in", chosen(folder));
    takt_error_append(error, "%s", folder ? "" : ", or set TMPDIR to another folder");
    return status;
}

takt_status takt_examples_open_unnamed(const takt_filesystem *filesystem, const char *folder,
                                       int *file, takt_error *error)
{
    *file = takt_fs_open(filesystem, chosen(folder), TAKT_OPEN_UNNAMED);
    return *file < 0 ? fail_to_write(folder, *file, error) : TAKT_OK;
}

takt_status takt_draft_open(takt_draft *draft, takt_error *error)
{
    takt_checksum_start(&draft->checksum);
    return takt_examples_open_unnamed(draft->filesystem, draft->folder, &draft->file, error);
}

static takt_status write_summed(takt_draft *draft, const void *memory, uint64_t bytes,
                                uint64_t offset, takt_error *error)
{
    takt_checksum_add(&draft->checksum, memory, bytes);
    int result = takt_fs_write_all(draft->filesystem, draft->file, memory, bytes, offset);
    return result < 0 ? fail_to_write(draft->folder, result, error) : TAKT_OK;
}

static takt_status flush(takt_draft *draft, takt_error *error)
{
    takt_prepared_header *header = &draft->header;
    uint32_t count = draft->buffered;
    for (uint32_t i = 0; i < count; i++) {
        header->vocabulary = takt_max32(header->vocabulary, (draft->tokens[i] & TAKT_TOKEN_ID) + 1);
        header->marks |= draft->tokens[i] & ~TAKT_TOKEN_ID;
    }
    draft->buffered = 0;
    return write_summed(draft, draft->tokens, count * sizeof(uint32_t),
                        takt_prepared_token_offset(header->counts.tokens - count), error);
}

static void count_token(takt_draft *draft)
{
    uint32_t token = draft->tokens[draft->buffered++];
    draft->header.counts.tokens++;
    draft->header.counts.learnt += (token & TAKT_TOKEN_LEARNT) != 0;
    draft->header.counts.examples += (token & TAKT_TOKEN_LAST) != 0;
}

takt_status takt_draft_add(takt_draft *draft, uint32_t token, takt_error *error)
{
    takt_status status = draft->buffered == TAKT_DRAFT_TOKENS ? flush(draft, error) : TAKT_OK;
    draft->tokens[draft->buffered] = token;
    count_token(draft);
    return status;
}

void takt_draft_end_example(takt_draft *draft)
{
    draft->tokens[draft->buffered - 1] |= TAKT_TOKEN_LAST;
    draft->header.counts.examples++;
}

takt_status takt_draft_copy(takt_draft *draft, const takt_examples *from, uint64_t first,
                            uint64_t count, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (uint64_t done = 0; status == TAKT_OK && done < count; done += TAKT_DRAFT_TOKENS) {
        uint64_t part = takt_min(TAKT_DRAFT_TOKENS, count - done);
        status = flush(draft, error);
        if (status == TAKT_OK) {
            status = takt_examples_read(from, first + done, part, draft->tokens, error);
        }
        for (uint64_t i = 0; status == TAKT_OK && i < part; i++) {
            count_token(draft);
        }
    }
    return status;
}

/* Reads the tokens back, so that no table that grows with them is ever in memory. */
static takt_status write_ends(takt_draft *draft, takt_error *error)
{
    uint64_t tokens = draft->header.counts.tokens;
    uint64_t examples = 0;
    takt_status status = TAKT_OK;
    for (uint64_t first = 0; status == TAKT_OK && first < tokens; first += TAKT_DRAFT_TOKENS) {
        uint64_t count = takt_min(TAKT_DRAFT_TOKENS, tokens - first);
        int result = takt_fs_read_all(draft->filesystem, draft->file, draft->tokens,
                                      count * sizeof(uint32_t), takt_prepared_token_offset(first));
        if (result < 0) {
            return fail_to_write(draft->folder, result, error);
        }
        uint64_t found = 0;
        for (uint64_t i = 0; i < count; i++) {
            if (draft->tokens[i] & TAKT_TOKEN_LAST) {
                draft->ends[found++] = first + i + 1;
            }
        }
        status = write_summed(draft, draft->ends, found * sizeof(uint64_t),
                              takt_prepared_end_offset(tokens, examples), error);
        examples += found;
    }
    return status;
}

takt_status takt_draft_finish(takt_draft *draft, const takt_prepared_section *sections,
                              takt_error *error)
{
    takt_prepared_header *header = &draft->header;
    memcpy(header->magic, TAKT_PREPARED_MAGIC, sizeof header->magic);
    header->version = TAKT_PREPARED_VERSION;
    takt_status status = flush(draft, error);
    header->tokens_checksum = takt_checksum_value(&draft->checksum);
    takt_checksum_start(&draft->checksum);
    status = status == TAKT_OK ? write_ends(draft, error) : status;
    if (status == TAKT_OK) {
        uint64_t offset = takt_prepared_end_offset(header->counts.tokens, header->counts.examples);
        status =
            write_summed(draft, sections, header->section_count * sizeof *sections, offset, error);
    }
    takt_checksum_add(&draft->checksum, header, offsetof(takt_prepared_header, checksum));
    header->checksum = takt_checksum_value(&draft->checksum);
    return status == TAKT_OK ? write_summed(draft, header, sizeof *header, 0, error) : status;
}
