/* A whole page, and the file that it goes to. */
#include "takt_page.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "io/disk/append.h"
#include "io/page/sections.h"
#include "io/page/style.h"

#define OPENING "<!doctype html>\n<html lang=\"en\" class=\"takt\">"

static void write_page(takt_text *text, const takt_page_facts *facts)
{
    bool has_nights = facts->night_count > 0;
    double time = has_nights ? takt_json_real(facts->nights[0], "time") : facts->time;
    takt_html(text,
              OPENING "<head><meta charset=\"utf-8\">\n"
                      "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                      "style-src 'unsafe-inline'\">\n<title>takt: ");
    takt_html_text(text, facts->folder);
    takt_html(text, "</title>\n<style>\n");
    takt_page_style(text);
    takt_html(text, "</style></head>\n<body><header><b>takt</b><bdi>");
    takt_html_text(text, facts->folder);
    takt_html(text, "</bdi>");
    if (isfinite(time)) {
        takt_text_format(text, "<span>%s UTC</span>", takt_show_time(time).text);
    }
    takt_html(text, "</header>\n<main>");
    if (has_nights) {
        takt_section_night_verdict(text, facts);
    } else {
        takt_section_run_verdict(text, facts);
    }
    takt_section_curves(text, facts);
    takt_section_changes(text, facts);
    takt_section_nights(text, facts);
    takt_section_setup(text, facts);
    takt_html(text, "</main>\n<footer>A loss says how unexpected the right answer is to the model. "
                    "Lower is better.");
    takt_html(text, has_nights
                        ? " The general loss is on questions that have nothing to do with the "
                          "site, and shows forgetting. It is compared with the untuned model's."
                        : "");
    takt_html(text, "</footer></body></html>\n");
    takt_text_flush(text);
}

takt_status takt_page_write(const takt_page *page, const takt_sink *sink, void *scratch,
                            size_t scratch_bytes, takt_error *error)
{
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    takt_page_facts *facts = NULL;
    takt_status status = takt_page_gather(&facts, page, &arena, error);
    if (status == TAKT_OK) {
        write_page(&(takt_text){.write = sink->write, .context = sink->context}, facts);
    }
    return status;
}

/* An empty file may be replaced too, as mktemp leaves one. */
static takt_status check_path(const takt_filesystem *filesystem, const char *path,
                              takt_error *error)
{
    char head[sizeof OPENING] = "";
    takt_file_facts facts = {0};
    int file = takt_fs_open(filesystem, path, 0);
    if (file < 0) {
        return file == -ENOENT ? TAKT_OK : takt_fs_fail(error, file, "replace", path);
    }
    bool is_page =
        takt_fs_describe(filesystem, file, &facts) == 0 && facts.kind == TAKT_FILE_REGULAR &&
        (facts.bytes == 0 || (takt_fs_read_all(filesystem, file, head, sizeof head - 1, 0) == 0 &&
                              strcmp(head, OPENING) == 0));
    (void)takt_fs_close(filesystem, file);
    return is_page ? TAKT_OK
                   : takt_fail(error, TAKT_INVALID,
                               "%s exists, and is no page of takt's; remove it, or choose another "
                               "name",
                               path);
}

takt_status takt_page_save(const takt_page *page, const char *path, void *scratch,
                           size_t scratch_bytes, takt_error *error)
{
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    takt_page_facts *facts = NULL;
    takt_status status = takt_page_gather(&facts, page, &arena, error);
    status = status == TAKT_OK ? check_path(page->filesystem, path, error) : status;
    if (status != TAKT_OK) {
        return status;
    }
    takt_disk disk = {.options.filesystem = page->filesystem};
    takt_appender file;
    takt_appender_replace(&file, &disk, path, facts->night_count > 0 ? TAKT_OPEN_PRIVATE : 0);
    write_page(&file.text, facts);
    return takt_appender_commit(&file, error);
}
