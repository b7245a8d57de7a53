#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arena/status.h"
#include "takt_line_log.h"
#include "test/support/test.h"

TEST(lines_of_many_processes_never_interleave)
{
    enum {
        WRITERS = 4,
        LINES = 300,
        LETTERS = 1000
    };
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    for (int writer = 0; writer < WRITERS; writer++) {
        pid_t child = fork();
        REQUIRE(child >= 0);
        if (child == 0) {
            char letters[LETTERS + 1] = {0};
            memset(letters, 'a' + writer, LETTERS);
            takt_line_log file = {.descriptor = ends[1], .prefix = "> "};
            takt_log log = takt_line_log_over(&file);
            for (int i = 0; i < LINES; i++) {
                takt_log_format(&log, TAKT_LOG_INFO, "%s", letters);
            }
            _exit(0);
        }
    }
    (void)close(ends[1]);
    FILE *reader = fdopen(ends[0], "r");
    REQUIRE(reader);
    int whole = 0;
    for (char line[2 * LETTERS]; fgets(line, sizeof line, reader);) {
        whole += line[0] == '>' && strspn(line + 2, (char[]){line[2], 0}) == LETTERS &&
                 line[2 + LETTERS] == '\n';
    }
    (void)fclose(reader);
    for (int writer = 0; writer < WRITERS; writer++) {
        CU_ASSERT(wait(NULL) > 0);
    }
    CU_ASSERT_EQUAL(whole, WRITERS * LINES);
}

TEST(a_message_stays_one_line_whatever_it_holds)
{
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    takt_line_log file = {.descriptor = ends[1], .least_level = TAKT_LOG_NOTICE};
    takt_log log = takt_line_log_over(&file);
    char *text = test_memory(8192);

    log.write(log.context, TAKT_LOG_INFO, "dropped");
    log.write(log.context, TAKT_LOG_NOTICE, "two\nlines \x1b[2J caf\xc3\xa9");
    CU_ASSERT(read(ends[0], text, 8191) > 0);
    CU_ASSERT_STRING_EQUAL(text, "two?lines ?[2J caf\xc3\xa9\n");

    memset(text, 'x', 8191);
    log.write(log.context, TAKT_LOG_NOTICE, text);
    CU_ASSERT_EQUAL(read(ends[0], text, 8191), TAKT_LINE_LOG_BYTES);
    CU_ASSERT(memcmp(text + TAKT_LINE_LOG_BYTES - 5, "x...\n", 5) == 0);
    (void)close(ends[0]);
    (void)close(ends[1]);
}
