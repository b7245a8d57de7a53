#include "test/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/tensors/source.h"

#define SEPARATOR "\n~~\n"

enum {
    MOST_HELD = 4096,
    MOST_PAYLOAD_BYTES = 1 << 16,
    WATCHED_DESCRIPTORS = 12
};

static void *held[MOST_HELD];
static size_t held_count;
static char own_folder[TAKT_PATH_BYTES];
static bool folder_was_used;

void fuzz_fail(const char *condition, const char *file, unsigned line)
{
    (void)fprintf(stderr, "%s:%u: broken property: %s\n", file, line, condition);
    abort();
}

bool fuzz_accepted(takt_status status, const takt_error *error)
{
    if (status == TAKT_OK) {
        return true;
    }
    FUZZ_REQUIRE(error->message[0] && memchr(error->message, 0, sizeof error->message));
    if (status != TAKT_INVALID && status != TAKT_DAMAGED && status != TAKT_NO_SPACE) {
        fuzz_fail(error->message, __FILE__, __LINE__);
    }
    FUZZ_REQUIRE(error->status == status);
    return false;
}

fuzz_bytes fuzz_next_part(fuzz_bytes *input)
{
    const char *end = memmem(input->at, input->count, SEPARATOR, strlen(SEPARATOR));
    fuzz_bytes part = {input->at, end ? (size_t)(end - input->at) : input->count};
    size_t used = part.count + (end ? strlen(SEPARATOR) : 0);
    *input = (fuzz_bytes){input->at + used, input->count - used};
    return part;
}

uint8_t fuzz_next_byte(fuzz_bytes *input)
{
    if (input->count == 0) {
        return 0;
    }
    input->count--;
    return (uint8_t)*input->at++;
}

void *fuzz_memory(size_t bytes)
{
    FUZZ_REQUIRE(held_count < MOST_HELD);
    void *memory = calloc(bytes ? bytes : 1, 1);
    FUZZ_REQUIRE(memory);
    return held[held_count++] = memory;
}

char *fuzz_string(fuzz_bytes text)
{
    size_t length = strnlen(text.at, text.count);
    return memcpy(fuzz_memory(length + 1), text.at, length);
}

static void remove_own_folder(void)
{
    (void)rmdir(own_folder);
}

const char *fuzz_path(const char *folder, const char *name)
{
    if (!own_folder[0]) {
        const char *parent = getenv("TMPDIR");
        FUZZ_REQUIRE(takt_path_join(own_folder, parent ? parent : "/tmp", "takt-XXXXXX") == 0);
        FUZZ_REQUIRE(mkdtemp(own_folder) && atexit(remove_own_folder) == 0);
    }
    folder_was_used = true;
    char *path = fuzz_memory(TAKT_PATH_BYTES);
    FUZZ_REQUIRE(takt_path_join(path, folder ? folder : own_folder, name) == 0);
    return path;
}

takt_arena *fuzz_arena(void)
{
    static _Alignas(TAKT_ARENA_ALIGNMENT) unsigned char memory[TAKT_FILE_SCRATCH_BYTES];
    static takt_arena arena;
    /* Poisoning it all would take longer than most inputs do. */
    uint64_t touched = arena.base ? takt_min(arena.peak, sizeof memory) : sizeof memory;
    arena = takt_arena_guarded(memory, touched);
    arena.capacity = sizeof memory;
    return &arena;
}

void *fuzz_scratch(void)
{
    static _Alignas(TAKT_ARENA_ALIGNMENT) unsigned char memory[TAKT_FILE_SCRATCH_BYTES];
    return memory;
}

void fuzz_write(const char *path, fuzz_bytes contents)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    FUZZ_REQUIRE(file >= 0 && write(file, contents.at, contents.count) == (ssize_t)contents.count);
    FUZZ_REQUIRE(close(file) == 0);
}

fuzz_bytes fuzz_as_safetensors(fuzz_bytes part)
{
    if (part.count == 0 || part.at[0] != '{') {
        return part;
    }
    uint64_t payload_bytes = 0;
    uint64_t number = 0;
    for (const char *at = part.at; at + 1 < part.at + part.count; at++) {
        if (at[0] == ']' && at[1] == '}' && number <= MOST_PAYLOAD_BYTES) {
            payload_bytes = takt_max(payload_bytes, number);
        }
        number = *at >= '0' && *at <= '9' ? number * 10 + (uint64_t)(*at - '0') : 0;
    }
    uint64_t length = part.count;
    size_t bytes = sizeof length + part.count + payload_bytes;
    char *file = memset(fuzz_memory(bytes), 0x3c, bytes); /* a finite number in every type */
    memcpy(file, &length, sizeof length);
    memcpy(file + sizeof length, part.at, part.count);
    return (fuzz_bytes){file, bytes};
}

static takt_status count_values(void *context, const takt_stored_tensor *tensor,
                                const float *values, uint64_t count, takt_error *error)
{
    (void)tensor, (void)values, (void)error;
    *(uint64_t *)context += count;
    return TAKT_OK;
}

void fuzz_read_tensors(takt_source *source)
{
    uint64_t wanted = 0;
    uint64_t wanted_bytes = 0;
    uint64_t file_bytes = 0;
    for (uint32_t i = 0; i < source->file_count; i++) {
        file_bytes += source->files[i].bytes;
    }
    for (const takt_stored_tensor *tensor = source->catalog.first; tensor; tensor = tensor->next) {
        uint64_t elements = takt_rectangle_elements(takt_rectangle_whole(tensor->shape));
        if (takt_source_is_weight(tensor)) {
            takt_stored stored = {.type = tensor->planes[TAKT_PLANE_WEIGHT]->type};
            wanted = takt_size_add(wanted, elements);
            wanted_bytes = takt_size_add(wanted_bytes, takt_stored_bytes(stored, 1, elements));
        }
    }
    FUZZ_REQUIRE(wanted_bytes <= file_bytes);
    uint64_t got = 0;
    takt_error error = {0};
    takt_arena scratch = takt_arena_over(fuzz_scratch(), TAKT_FILE_SCRATCH_BYTES);
    FUZZ_REQUIRE(takt_source_visit_weights(source, &scratch, count_values, &got, &error) ==
                 TAKT_OK);
    FUZZ_REQUIRE(got == wanted);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind;
    return walk->level > 0 ? remove(path) : 0;
}

static unsigned open_descriptors(void)
{
    unsigned count = 0;
    for (int descriptor = 3; descriptor < WATCHED_DESCRIPTORS; descriptor++) {
        count += fcntl(descriptor, F_GETFD) >= 0;
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned descriptors = open_descriptors();
    fuzz_one((fuzz_bytes){(const char *)data, size});
    FUZZ_REQUIRE(open_descriptors() == descriptors);
    while (held_count > 0) {
        free(held[--held_count]);
    }
    if (folder_was_used) {
        FUZZ_REQUIRE(nftw(own_folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
    }
    folder_was_used = false;
    return 0;
}
