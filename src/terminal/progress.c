#include "terminal/progress.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "terminal/terminal.h"

#define FIRST_DELAY 0.3 /* seconds */
#define REDRAW_DELAY 0.1

enum { MIN_CELLS = 8, MAX_CELLS = 30 };

void rp_bar_begin(rp_bar *bar, const char *label, rp_bar_unit unit, uint64_t start) {
    *bar = (rp_bar){.label = label, .unit = unit, .start = start, .began = rp_now()};
}

/* Such as " 40%  3276/8192 tokens  950/s  0:05 left". A total of 0 is unknown. */
static void write_figures(const rp_bar *bar, uint64_t done, uint64_t total, double seconds,
                          rp_buffer *out) {
    const double rate = done > bar->start ? (double)(done - bar->start) / seconds : 0;
    if (total) rp_buffer_printf(out, "%3d%%  ", (int)(100.0 * (double)done / (double)total));
    if (bar->unit == RP_BAR_TOKENS) {
        rp_buffer_printf(out, "%.0f/%.0f tokens  %.0f/s", (double)done, (double)total, rate);
    } else {
        rp_buffer_text(out, rp_format_size(done).text);
        if (total) rp_buffer_printf(out, "/%s", rp_format_size(total).text);
        rp_buffer_printf(out, "  %s/s", rp_format_size((uint64_t)rate).text);
    }
    const double left = rate > 0 && total ? (double)(total - done) / rate + 0.5 : -1;
    if (left >= 0 && left < 1e6) {
        rp_buffer_printf(out, "  %d:%02d left", (int)left / 60, (int)left % 60);
    }
}

static void draw(const rp_bar *bar, uint64_t done, uint64_t total, double seconds) {
    rp_buffer figures = {0}, line = {0};
    write_figures(bar, done, total, seconds, &figures);
    const int columns = rp_terminal_columns() - 1; /* a line that wraps cannot be erased */
    int cells = columns - (int)strlen(bar->label) - (int)figures.size - 4;
    if (cells > MAX_CELLS) cells = MAX_CELLS;

    rp_buffer_printf(&line, "%s ", bar->label);
    if (total && cells >= MIN_CELLS) {
        const int full = (int)(cells * (double)done / (double)total);
        rp_buffer_byte(&line, '[');
        for (int i = 0; i < cells; i++) rp_buffer_byte(&line, i < full ? '#' : '-');
        rp_buffer_text(&line, "] ");
    }
    rp_buffer_text(&line, rp_buffer_string(&figures));
    rp_buffer_truncate(&line, (size_t)columns);

    fputc('\r', stderr);
    rp_terminal_write(stderr, rp_buffer_string(&line), line.size);
    fputs("\033[K", stderr);
    fflush(stderr);
    rp_buffer_free(&figures);
    rp_buffer_free(&line);
}

void rp_bar_update(rp_bar *bar, uint64_t done, uint64_t total) {
    const double now = rp_now();
    if (now - bar->began < FIRST_DELAY || now - bar->drawn < REDRAW_DELAY) return;
    bar->drawn = now;
    if (!rp_terminal_is_capable(stderr)) return;
    bar->visible = true;
    draw(bar, total && done > total ? total : done, total, now - bar->began);
}

void rp_bar_end(rp_bar *bar) {
    if (!bar->visible) return;
    bar->visible = false;
    fputs("\r\033[K", stderr);
    fflush(stderr);
}
