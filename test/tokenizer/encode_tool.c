/* encode_tool MODEL TEXT IDS PART_BYTES
 * Tokenizes the file TEXT, in parts unless PART_BYTES is 0, and writes 32-bit ids to IDS. A NUL
 * followed by the byte 0xff ends one text and starts another, and gives the id 0xffffffff. Special
 * tokens count. Prints the CPU time and the memory as JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "io/tokenizer/tokenizer.h"

enum {
    MOST_TEXT_BYTES = 64 << 20,
    ARENA_BYTES = 1 << 30
};

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static takt_status encode(takt_tokenizer *tokenizer, takt_passage whole, size_t part_bytes,
                          takt_arena *scratch, FILE *ids, takt_error *error)
{
    size_t done = 0;
    for (size_t wanted = part_bytes ? part_bytes : whole.bytes;;) {
        takt_passage part = whole;
        part.text += done;
        part.bytes = takt_min(wanted, whole.bytes - done);
        part.continues = done > 0;
        part.is_continued = done + part.bytes < whole.bytes;
        takt_encoding encoding = {0};
        takt_arena_rewind(scratch, 0);
        takt_status status = takt_tokenizer_encode(tokenizer, &part, scratch, &encoding, error);
        if (status != TAKT_OK) {
            return status;
        }
        (void)fwrite(encoding.ids, sizeof *encoding.ids, encoding.count, ids);
        if (!part.is_continued) {
            return TAKT_OK;
        }
        done += encoding.used_bytes;
        wanted = encoding.used_bytes ? part_bytes : 2 * wanted;
    }
}

int main(int count, char **arguments)
{
    static char text[MOST_TEXT_BYTES];
    static uint8_t nobodys[MOST_TEXT_BYTES];
    FILE *texts = count == 5 ? fopen(arguments[2], "rb") : NULL;
    size_t bytes = texts ? fread(text, 1, sizeof text, texts) : 0;
    FILE *ids = texts && fclose(texts) == 0 ? fopen(arguments[3], "wb") : NULL;
    if (!ids) {
        (void)fputs("usage: encode_tool MODEL TEXT IDS PART_BYTES\n", stderr);
        return 2;
    }
    takt_arena memory = takt_arena_over(malloc(ARENA_BYTES), ARENA_BYTES);
    takt_arena scratch = takt_arena_over(malloc(ARENA_BYTES), ARENA_BYTES);
    takt_tokenizer *tokenizer = NULL;
    takt_error error = {0};
    double start = cpu_seconds();
    takt_status status = takt_tokenizer_open(&tokenizer, arguments[1], &memory, &error);
    double opened = cpu_seconds();
    for (size_t at = 0; status == TAKT_OK && at <= bytes;) {
        const char *end = memmem(text + at, bytes - at, "\0\xff", 2);
        takt_passage whole = {.text = text + at, .is_users = nobodys, .post_processes = true};
        whole.bytes = end ? (size_t)(end - whole.text) : bytes - at;
        status = encode(tokenizer, whole, strtoul(arguments[4], NULL, 10), &scratch, ids, &error);
        (void)fwrite(&(uint32_t){TAKT_NO_TOKEN}, sizeof(uint32_t), end != NULL, ids);
        at += whole.bytes + 2;
    }
    (void)fputs(error.message, stderr);
    (void)printf("{\"open_s\": %f, \"encode_s\": %f, \"bytes\": %" PRIu64
                 ", \"scratch_bytes\": %" PRIu64 "}\n",
                 opened - start, cpu_seconds() - opened, memory.peak, scratch.peak);
    free(memory.base);
    free(scratch.base);
    return fclose(ids) != 0 || status != TAKT_OK;
}
