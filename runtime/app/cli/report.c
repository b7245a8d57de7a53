/* `takt report`. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_page.h"

#define FLAG_TARGET reporting

typedef struct reporting {
    cli_options options;
    const char *out;
} reporting;

static const flag own_flags[] = {
    FLAG_GROUP("Output", COMMAND_TRAIN),
    FLAG("--out", "FILE", TEXT, out,
         "where the page goes; - for standard output (default DIR/" TAKT_PAGE_NAME ")"),
};

static takt_status save(const reporting *self, const takt_page *page, void *scratch,
                        takt_error *error)
{
    char beside[PATH_MAX + sizeof TAKT_PAGE_NAME];
    size_t length = strnlen(page->folder, PATH_MAX - 1);
    (void)snprintf(beside, sizeof beside, "%.*s%s" TAKT_PAGE_NAME, (int)length, page->folder,
                   length > 0 && page->folder[length - 1] == '/' ? "" : "/");
    const char *path = self->out ? self->out : beside;
    takt_status status = takt_page_save(page, path, scratch, TAKT_PAGE_SCRATCH_BYTES, error);
    if (status == TAKT_OK && self->options.json) {
        printf("{\"path\": ");
        print_json_string(path);
        printf("}\n");
    } else if (status == TAKT_OK) {
        print_plain(path);
        printf("\n");
    }
    return status;
}

takt_status command_report(char **arguments, bool help, takt_error *error)
{
    static flag flags[MAX_FLAGS];
    static reporting self;
    flag_parser *parser = &self.options.parser;
    self.options = options_default("report", COMMAND_TRAIN);
    parser->most_operands = 1;
    flags_borrow(parser, flags, "--json --quiet", own_flags, COUNT_OF(own_flags));
    if (help) {
        flags_print_help(parser, &self);
        return TAKT_OK;
    }
    takt_status status = flags_parse(parser, arguments, &self, error);
    bool prints = self.out && strcmp(self.out, "-") == 0;
    if (status == TAKT_OK && parser->operand_count == 0) {
        return refuse(error, "a path is missing; give 'takt report DIR'");
    }
    if (status == TAKT_OK && prints && self.options.json) {
        return refuse(error, "--json and --out - both want standard output; keep one");
    }
    void *scratch = NULL;
    if (status == TAKT_OK) {
        status = map_scratch(&scratch, TAKT_PAGE_SCRATCH_BYTES, "the page", error);
    }
    takt_page page = {.folder = parser->operands[0]};
    return status != TAKT_OK ? status
           : prints
               ? takt_page_write(&page, &standard_output, scratch, TAKT_PAGE_SCRATCH_BYTES, error)
               : save(&self, &page, scratch, error);
}
