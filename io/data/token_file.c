#include "io/data/token_file.h"

#include <inttypes.h>
#include <string.h>

#include "arena/size.h"
#include "arena/status.h"

enum {
    LLMC_MAGIC_16 = 20240520,
    LLMC_MAGIC_32 = 20240801,
    LLMC_HEADER_BYTES = 1024,
    NPY_MOST_HEADER_BYTES = 1 << 20
};

#define NPY_MAGIC "\x93NUMPY"

static uint32_t little_endian(const unsigned char *bytes, unsigned count)
{
    uint32_t value = 0;
    while (count > 0) {
        value = value << 8 | bytes[--count];
    }
    return value;
}

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static takt_status refuse_cut_header(uint64_t file_bytes, takt_error *error)
{
    return takt_fail(error, TAKT_INVALID,
                     "is cut short within its header, after %" PRIu64 " bytes; copy it again",
                     file_bytes);
}

static takt_status check_size(const takt_file_part *part, const char *kind, uint64_t tokens,
                              uint64_t file_bytes, takt_error *error)
{
    uint64_t wanted =
        takt_size_add(part->header_bytes, takt_size_multiply(tokens, part->token_bytes));
    if (wanted != file_bytes) {
        return takt_fail(error, TAKT_INVALID,
                         "is %s: its %s header gives %" PRIu64 " tokens, which make %" PRIu64
                         " bytes, and it has %" PRIu64 "; copy or write it again",
                         file_bytes < wanted ? "cut short" : "too long", kind, tokens, wanted,
                         file_bytes);
    }
    return TAKT_OK;
}

static takt_status read_llmc(takt_file_part *part, const unsigned char *head, uint64_t file_bytes,
                             takt_error *error)
{
    bool wide = little_endian(head, 4) == LLMC_MAGIC_32;
    uint32_t version = little_endian(head + 4, 4);
    uint32_t known = wide ? 7 : 1;
    if (file_bytes < LLMC_HEADER_BYTES) {
        return refuse_cut_header(file_bytes, error);
    }
    if (version != known) {
        return takt_fail(error, TAKT_INVALID,
                         "is an llm.c token file of version %u, and takt reads version %u; save "
                         "its tokens as .npy",
                         version, known);
    }
    part->header_bytes = LLMC_HEADER_BYTES;
    part->token_bytes = wide ? 4 : 2;
    return check_size(part, "llm.c", little_endian(head + 8, 4), file_bytes, error);
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static bool is_quote(char character)
{
    return character == '\'' || character == '"';
}

/* A .npy header is a Python dictionary of three keys. Gives "" for one that is missing. */
static const char *npy_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at || !is_quote(at[strlen(key)])) {
        return "";
    }
    at = skip_spaces(at + strlen(key) + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

/* Such as '<u2': the byte order, the kind and the width. */
static takt_status read_npy_type(takt_file_part *part, const char *type, takt_error *error)
{
    const char *order = type + is_quote(*type);
    const char *kind = order + (*order && strchr("<>|=", *order));
    if (order == type || (*kind != 'i' && *kind != 'u') || !kind[1] || !strchr("1248", kind[1]) ||
        kind[2] != *type) {
        const char *what = *kind == 'O' ? "Python objects, such as lists" : "no plain integers";
        return takt_fail(error, TAKT_INVALID,
                         "is a NumPy array of %s (dtype %.*s); save the tokens as one flat array "
                         "of integers, as in array.astype('uint32')",
                         *kind == 'f' ? "floats" : what, (int)takt_min(strcspn(type, ",\n"), 16),
                         type);
    }
    part->token_bytes = (uint8_t)(kind[1] - '0');
    part->is_signed = *kind == 'i';
    part->is_big_endian = *order == '>';
    return TAKT_OK;
}

/* Such as (3, 4), or (3L, 4L) from Python 2. */
static bool read_npy_shape(const char *at, uint64_t *tokens, unsigned *long_axes)
{
    if (*at != '(') {
        return false;
    }
    for (at = skip_spaces(at + 1); *at >= '0' && *at <= '9';) {
        uint64_t length = 0;
        for (; *at >= '0' && *at <= '9'; at++) {
            length = takt_size_add(takt_size_multiply(length, 10), (uint64_t)(*at - '0'));
        }
        *tokens = takt_size_multiply(*tokens, length);
        *long_axes += length > 1;
        at = skip_spaces(at + (*at == 'L'));
        if (*at != ',') {
            break;
        }
        at = skip_spaces(at + 1);
    }
    return *at == ')';
}

static takt_status read_npy(takt_file_part *part, const unsigned char *head, uint64_t file_bytes,
                            takt_error *error)
{
    unsigned version = head[6];
    unsigned start = version == 1 ? 10 : 12;
    uint64_t length = little_endian(head + 8, start - 8);
    if (file_bytes >= start && (version < 1 || version > 3)) {
        return takt_fail(error, TAKT_INVALID,
                         "is a NumPy file of version %u, and takt reads 1 to 3; write it with "
                         "numpy.save",
                         version);
    }
    if (start + length > file_bytes) {
        return refuse_cut_header(file_bytes, error);
    }
    char header[TAKT_TOKEN_HEAD_BYTES] = {0};
    memcpy(header, head + start, takt_min(length, TAKT_TOKEN_HEAD_BYTES - start));
    const char *type = npy_value(header, "descr");
    const char *fortran = npy_value(header, "fortran_order");
    uint64_t tokens = 1;
    unsigned long_axes = 0;
    if (length > NPY_MOST_HEADER_BYTES || !*type || (*fortran != 'T' && *fortran != 'F') ||
        !read_npy_shape(npy_value(header, "shape"), &tokens, &long_axes)) {
        return takt_fail(error, TAKT_INVALID,
                         "has a NumPy header that is damaged or too long; write it with "
                         "numpy.save");
    }
    if (*fortran == 'T' && long_axes > 1) {
        return takt_fail(error, TAKT_INVALID,
                         "is a NumPy array in Fortran order, whose rows are not in one piece; save "
                         "numpy.ascontiguousarray(array)");
    }
    part->header_bytes = (uint32_t)(start + length);
    takt_status status = read_npy_type(part, type, error);
    return status == TAKT_OK ? check_size(part, "NumPy", tokens, file_bytes, error) : status;
}

/* Training on one of these would run, and learn nonsense. Bare tokens may begin with any bytes, so
 * with a format given the name must agree. */
static takt_status refuse_other_formats(const char *path, const unsigned char *head,
                                        takt_file_format format, takt_error *error)
{
    static const struct {
        char magic[24];
        char ending[10];
        char problem[70];
    } others[] = {
        {"\x1f\x8b\x08", ".gz", "compressed with gzip; unpack it"},
        {"\x28\xb5\x2f\xfd", ".zst", "compressed with zstd; unpack it"},
        {"\3757zXZ", ".xz", "compressed with xz; unpack it"},
        {"BZh91AY&SY", ".bz2", "compressed with bzip2; unpack it"},
        {"PK\x03\x04", ".npz",
         "a zip archive, such as .npz or .pt; save one array with numpy.save"},
        {"PAR1\x15", ".parquet", "a Parquet table; export its rows as JSON Lines"},
        {"MMIDIDX", "", "the index of a Megatron corpus; give only the .bin beside it"},
        {"TNTIDX", "", "the index of a fairseq corpus; give only the .bin beside it"},
        {"\x04\x22\x4d\x18", ".lz4", "compressed with lz4; unpack it"},
        {"7z\xbc\xaf\x27\x1c", ".7z", "a 7-Zip archive; unpack it"},
        {"%PDF-1.", ".pdf", "a PDF document; write its text to a file"},
        {"\xd0\xcf\x11\xe0\xa1\xb1", ".doc", "an Office document; write its text to a file"},
        {"SQLite format 3", ".db", "an SQLite database; write its text to a file"},
        {"GGUF\x03", ".gguf", "a GGUF model, and no data; give text or tokens"},
        {"version https://git-lfs", "", "a Git LFS pointer, not the data; run `git lfs pull`"},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(others); i++) {
        if (memcmp(head, others[i].magic, strlen(others[i].magic)) == 0 &&
            (format == TAKT_FILE_FORMAT_AUTO || ends_with(path, others[i].ending))) {
            return takt_fail(error, TAKT_INVALID, "is %s", others[i].problem);
        }
    }
    return TAKT_OK;
}

/* What the head of a file holds, by each byte's offset modulo 4. */
typedef struct census {
    uint64_t words;
    uint64_t zeros[4];
    bool has_odd_words; /* not every second word is 0 */
    bool has_controls;  /* bytes that text does not use */
    bool varies;        /* not all its pairs of words are the same */
} census;

static census take_census(const unsigned char *head, uint64_t file_bytes)
{
    census found = {.words = takt_min(file_bytes, TAKT_TOKEN_HEAD_BYTES) / 4};
    for (uint64_t i = 0; i < found.words * 4; i++) {
        found.zeros[i % 4] += head[i] == 0;
        found.has_controls |= head[i] < '\a' || (head[i] > '\r' && head[i] < 26);
        found.has_odd_words |= i % 8 >= 4 && head[i] != 0;
        found.varies |= head[i] != head[i % 8];
    }
    return found;
}

/* These have no mark that text or bare tokens could not begin with. */
static bool is_container(const char *path, const census *found)
{
    static const char endings[][13] = {".arrow", ".feather",     ".h5",  ".hdf5",
                                       ".idx",   ".pickle",      ".pkl", ".pt",
                                       ".pth",   ".safetensors", ".tar", ".tfrecord"};
    bool named = false;
    for (size_t i = 0; i < TAKT_COUNT_OF(endings); i++) {
        named |= ends_with(path, endings[i]);
    }
    return named && found->has_controls;
}

/* Small numbers are the most common tokens, so their high bytes are zero far more often than their
 * low ones. That is so in UTF-16 too, which has a mark. */
static bool looks_like_tokens(const char *path, const unsigned char *head, const census *found)
{
    uint64_t low = found->zeros[0];
    uint64_t high = found->zeros[3];
    bool marked = little_endian(head, 2) == 0xfeff || little_endian(head, 2) == 0xfffe;
    bool named = ends_with(path, ".bin") || ends_with(path, ".npy");
    return (named && found->has_controls) ||
           (!marked && high >= 8 + found->words / 32 && high >= 4 * low + 8);
}

static takt_status read_bare(takt_file_part *part, const unsigned char *head, uint64_t file_bytes,
                             takt_file_format format, takt_error *error)
{
    census found = take_census(head, file_bytes);
    if (format != TAKT_FILE_FORMAT_TEXT && is_container(part->path, &found)) {
        return takt_fail(
            error, TAKT_INVALID,
            "is in a format that takt does not read; write its tokens with numpy.save");
    }
    bool telling = found.words >= 256 && found.varies;
    if (telling && format != TAKT_FILE_FORMAT_TEXT && !found.has_odd_words) {
        return takt_fail(error, TAKT_INVALID,
                         "looks like bare tokens of 64 bits; write them with numpy.save, whose "
                         "header gives their type");
    }
    if (format == TAKT_FILE_FORMAT_AUTO && looks_like_tokens(part->path, head, &found)) {
        return takt_fail(error, TAKT_INVALID,
                         "looks like tokens, and has no header that gives their width; add "
                         "--data-format uint16 or uint32, or text to train on its bytes");
    }
    part->is_text = format < TAKT_FILE_FORMAT_UINT16;
    part->token_bytes = part->is_text ? 1 : 2 + 2 * (format == TAKT_FILE_FORMAT_UINT32);
    if (file_bytes % part->token_bytes != 0) {
        return takt_fail(error, TAKT_INVALID,
                         "has %" PRIu64 " bytes, which is no whole number of uint%d tokens; it is "
                         "cut short, or --data-format is wrong",
                         file_bytes, 8 * part->token_bytes);
    }
    /* Both of these would give tokens within a real vocabulary. */
    telling &= format == TAKT_FILE_FORMAT_UINT16;
    if (telling && !found.has_controls) {
        return takt_fail(
            error, TAKT_INVALID,
            "is text, and --data-format says uint16; make a token file of it, or drop that");
    }
    if (telling && found.zeros[2] + found.zeros[3] == 2 * found.words) {
        return takt_fail(error, TAKT_INVALID,
                         "has 0 for every second uint16, so its tokens are wider; give "
                         "--data-format uint32");
    }
    return TAKT_OK;
}

takt_status takt_token_file_recognize(takt_file_part *part, const unsigned char *head,
                                      uint64_t file_bytes, takt_file_format format,
                                      takt_error *error)
{
    uint32_t magic = little_endian(head, 4);
    if (magic == LLMC_MAGIC_16 || magic == LLMC_MAGIC_32) {
        return read_llmc(part, head, file_bytes, error);
    }
    if (memcmp(head, NPY_MAGIC, strlen(NPY_MAGIC)) == 0) {
        return read_npy(part, head, file_bytes, error);
    }
    takt_status status = refuse_other_formats(part->path, head, format, error);
    return status == TAKT_OK ? read_bare(part, head, file_bytes, format, error) : status;
}
