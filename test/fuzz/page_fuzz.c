/* A folder's history and its nights, as a page and a resume read them. */
#include <string.h>

#include "io/history/upkeep.h"
#include "takt_page.h"
#include "test/fuzz/fuzz.h"

/* No tag of takt's starts with an x, so one that does came from the input. */
static void check_text(void *context, const char *bytes, size_t count)
{
    char *last = context;
    for (size_t i = 0; i < count; i++) {
        FUZZ_REQUIRE(*last != '<' || bytes[i] != 'x');
        FUZZ_REQUIRE((unsigned char)bytes[i] >= ' ' || bytes[i] == '\n' || bytes[i] == '\t');
        *last = bytes[i];
    }
}

void fuzz_one(fuzz_bytes input)
{
    const char *folder = fuzz_path(NULL, ".");
    fuzz_write(fuzz_path(NULL, TAKT_HISTORY_NAME), fuzz_next_part(&input));
    fuzz_write(fuzz_path(NULL, TAKT_NIGHTS_NAME), fuzz_next_part(&input));
    takt_error error = {0};
    char last = '\0';
    (void)fuzz_accepted(takt_page_write(&(takt_page){.folder = folder},
                                        &(takt_sink){check_text, &last}, fuzz_scratch(),
                                        TAKT_PAGE_SCRATCH_BYTES, &error),
                        &error);
    takt_history_kept kept;
    FUZZ_REQUIRE(takt_history_thin(NULL, folder, 1 << 12, &error) == TAKT_OK);
    FUZZ_REQUIRE(takt_history_rewind(NULL, folder, (takt_history_origin){1, 2.5, false}, &kept,
                                     &error) == TAKT_OK);
}
