#include "cli/line_reader.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#ifdef RP_HAVE_LIBEDIT
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#endif

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/file.h"
#include "cli/input.h"
#include "terminal/interrupt.h"
#include "terminal/terminal.h"

struct rp_line_reader {
    const char *prompt;
    rp_buffer ahead; /* from `at` on, it was read but belongs to later lines */
    size_t at;
    bool has_started; /* some bytes have been read */
    bool follows_cr;  /* the last line ended in CR, so an LF that comes next is part of that end */
#ifdef RP_HAVE_LIBEDIT
    EditLine *editor; /* NULL off a terminal */
    History *history; /* never written to disk: it holds what the user told the model */
#endif
};

#ifdef RP_HAVE_LIBEDIT
static const char *current_prompt(EditLine *editor) {
    void *reader = NULL;
    el_get(editor, EL_CLIENTDATA, &reader);
    return ((rp_line_reader *)reader)->prompt;
}

/* In any other locale libedit drops or splits what is not ASCII. Containers often set none. */
static void use_utf8(void) {
    static const char *const names[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < RP_COUNT(names); i++) {
        if (setlocale(LC_CTYPE, names[i]) && strcmp(nl_langinfo(CODESET), "UTF-8") == 0) return;
    }
}

static rp_status open_editor(rp_line_reader *reader, rp_error *err) {
    use_utf8();
    reader->history = history_init();
    reader->editor = el_init("reprise", stdin, stdout, stderr);
    if (!reader->history || !reader->editor) return rp_no_memory(err);
    HistEvent event;
    history(reader->history, &event, H_SETSIZE, 1000);
    history(reader->history, &event, H_SETUNIQUE, 1);
    el_set(reader->editor, EL_CLIENTDATA, reader);
    el_set(reader->editor, EL_PROMPT, current_prompt);
    el_set(reader->editor, EL_EDITOR, "emacs");
    el_set(reader->editor, EL_HIST, history, reader->history);
    el_set(reader->editor, EL_SIGNAL, 1); /* follows resizes, and restores the terminal */
    el_set(reader->editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(reader->editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(reader->editor, EL_BIND, "^I", "ed-insert", NULL);
    el_set(reader->editor, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_source(reader->editor, NULL);
    return RP_OK;
}

static rp_line_result read_edited(rp_line_reader *reader, rp_buffer *line) {
    int count = 0;
    const char *text = el_gets(reader->editor, &count);
    const bool interrupted = rp_interrupt_take();
    if (!text) return interrupted ? RP_LINE_INTERRUPTED : RP_LINE_END;
    rp_buffer_append(line, text, strcspn(text, "\n"));
    HistEvent event;
    if (line->size) history(reader->history, &event, H_ENTER, line->data);
    return RP_LINE_READ;
}
#endif

rp_status rp_line_reader_open(rp_line_reader **out, rp_error *err) {
    *out = rp_alloc(1, sizeof **out);
    if (!*out) return rp_no_memory(err);
    rp_status status = RP_OK;
#ifdef RP_HAVE_LIBEDIT
    if (isatty(STDIN_FILENO) && rp_terminal_is_capable(stdout)) status = open_editor(*out, err);
#endif
    if (status != RP_OK) rp_line_reader_free(out);
    return status;
}

void rp_line_reader_free(rp_line_reader **reader) {
    if (!*reader) return;
#ifdef RP_HAVE_LIBEDIT
    if ((*reader)->editor) el_end((*reader)->editor);
    if ((*reader)->history) history_end((*reader)->history);
#endif
    rp_buffer_free(&(*reader)->ahead);
    rp_free(*reader);
    *reader = NULL;
}

/* A script that was saved as UTF-16 or UTF-32 cannot be cut into lines before it is decoded, so all
 * of it is read at once. `ahead` holds its start. */
static rp_status decode_if_wide(rp_buffer *ahead, rp_error *err) {
    const char *encoding = rp_marked_encoding(ahead->data, ahead->size);
    if (!encoding || strcmp(encoding, "UTF-8") == 0) return RP_OK;
    rp_buffer bytes = *ahead;
    *ahead = (rp_buffer){0};
    rp_status status = rp_input_read_bytes("-", &bytes, err);
    if (status == RP_OK) {
        status = rp_text_decode(bytes.data, bytes.size, NULL, ahead, err);
        rp_error_prefix(err, status, "standard input");
    }
    rp_buffer_free(&bytes);
    return status;
}

/* Leaves something in `ahead`, or else says why not. */
static rp_status read_ahead(rp_line_reader *reader, rp_line_result *result, rp_error *err) {
    while (reader->at == reader->ahead.size) {
        const bool readable = rp_interrupt_wait(STDIN_FILENO, -1);
        if (rp_interrupt_take()) {
            *result = RP_LINE_INTERRUPTED;
            break;
        }
        if (!readable) continue;
        char block[4096];
        const ssize_t size = read(STDIN_FILENO, block, sizeof block);
        if (size < 0 && (errno == EINTR || errno == EAGAIN)) continue;
        if (size < 0) return rp_fail_errno(err, "cannot read", "standard input");
        if (size == 0) {
            *result = RP_LINE_END;
            break;
        }
        reader->at = 0;
        rp_buffer_truncate(&reader->ahead, 0);
        rp_buffer_append(&reader->ahead, block, (size_t)size);
        if (reader->ahead.failed) return rp_no_memory(err);
        if (!reader->has_started && !isatty(STDIN_FILENO))
            RP_TRY(decode_if_wide(&reader->ahead, err));
        reader->has_started = true;
    }
    return RP_OK;
}

static rp_status read_plain(rp_line_reader *reader, rp_buffer *line, rp_line_result *result,
                            rp_error *err) {
    if (isatty(STDIN_FILENO)) {
        fputs(reader->prompt, stderr);
        fflush(stderr);
    }
    for (bool has_ended = false; !has_ended;) {
        RP_TRY(read_ahead(reader, result, err));
        if (*result != RP_LINE_READ) break;
        const char byte = reader->ahead.data[reader->at++];
        has_ended = byte == '\r' || (byte == '\n' && !reader->follows_cr);
        reader->follows_cr = byte == '\r';
        if (byte != '\r' && byte != '\n') rp_buffer_byte(line, byte);
        if (line->failed) return rp_no_memory(err);
        if (line->size > RP_MAX_INPUT_BYTES) {
            return rp_fail(err, RP_INVALID, "a line is longer than %d MiB",
                           RP_MAX_INPUT_BYTES >> 20);
        }
    }
    if (*result == RP_LINE_END && line->size) *result = RP_LINE_READ; /* it had no newline */
    return RP_OK;
}

rp_status rp_line_reader_next(rp_line_reader *reader, const char *prompt, rp_buffer *line,
                              rp_line_result *result, rp_error *err) {
    reader->prompt = prompt;
    rp_buffer_truncate(line, 0);
    *result = RP_LINE_READ;
#ifdef RP_HAVE_LIBEDIT
    if (reader->editor) {
        rp_interrupt_take(); /* one too many for the last reply must not hide a Ctrl-D */
        *result = read_edited(reader, line);
        return line->failed ? rp_no_memory(err) : RP_OK;
    }
#endif
    return read_plain(reader, line, result, err);
}
