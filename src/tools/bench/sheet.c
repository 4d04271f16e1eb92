#include "tools/bench/sheet.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { LEAST_WIDTH = 11 };

rp_cell rp_cell_figure(double value, int decimals, const char *suffix) {
    rp_cell out = {"-"};
    if (isfinite(value)) snprintf(out.text, sizeof out.text, "%.*f%s", decimals, value, suffix);
    return out;
}

static rp_cell ratio_heading(const rp_sheet *sheet, size_t target) {
    rp_cell out;
    snprintf(out.text, sizeof out.text, "vs %s", sheet->lineup->targets[target].name);
    return out;
}

static void put_under(rp_sheet *sheet, const char *heading, const char *text) {
    const int width = strlen(heading) > LEAST_WIDTH ? (int)strlen(heading) : LEAST_WIDTH;
    rp_buffer_printf(sheet->out, "  %*s", width, text);
}

void rp_sheet_start_line(rp_sheet *sheet, const char *label, const char *depth, const char *unit) {
    rp_buffer_printf(sheet->out, "%-26s %7s  %-8s", label, depth, unit);
}

void rp_sheet_put_value(rp_sheet *sheet, size_t target, const char *text) {
    put_under(sheet, sheet->lineup->targets[target].name, text);
}

void rp_sheet_put_ratio(rp_sheet *sheet, size_t target, double ratio) {
    put_under(sheet, ratio_heading(sheet, target).text, rp_cell_figure(ratio, 2, "x").text);
}

void rp_sheet_begin(rp_sheet *sheet, const char *first, const char *second) {
    const rp_lineup *lineup = sheet->lineup;
    rp_sheet_start_line(sheet, first, second, "unit");
    for (size_t i = 0; i < lineup->n_targets; i++) {
        rp_sheet_put_value(sheet, i, lineup->targets[i].name);
    }
    for (size_t i = 1; i < lineup->n_targets; i++) {
        const rp_cell heading = ratio_heading(sheet, i);
        put_under(sheet, heading.text, heading.text);
    }
    rp_buffer_byte(sheet->out, '\n');
}

static int number_for(rp_sheet *sheet, const char *line) {
    int number = 1;
    for (size_t at = 0; at < sheet->notes.size; number++) {
        if (strcmp(sheet->notes.data + at, line) == 0) return number;
        at += strlen(sheet->notes.data + at) + 1;
    }
    rp_buffer_append(&sheet->notes, line, strlen(line) + 1);
    return number;
}

void rp_sheet_note(rp_sheet *sheet, size_t target, const char *note, rp_cell *cell) {
    rp_buffer line = {0};
    rp_buffer_printf(&line, "%s: %s", sheet->lineup->targets[target].name, note);
    const size_t size = strlen(cell->text);
    snprintf(cell->text + size, sizeof cell->text - size, " [%d]",
             number_for(sheet, rp_buffer_string(&line)));
    sheet->out->failed |= line.failed;
    rp_buffer_free(&line);
}

void rp_sheet_end(rp_sheet *sheet) {
    const rp_lineup *lineup = sheet->lineup;
    rp_buffer *out = sheet->out;
    if (lineup->n_targets > 1 || sheet->notes.size) rp_buffer_byte(out, '\n');
    if (lineup->n_targets > 1) {
        rp_buffer_printf(out, "\"vs\" is how many times as fast %s is.\n", lineup->targets[0].name);
    }
    int number = 1;
    for (size_t at = 0; at < sheet->notes.size; at += strlen(sheet->notes.data + at) + 1) {
        rp_buffer_printf(out, "[%d] %s\n", number++, sheet->notes.data + at);
    }
    out->failed |= sheet->notes.failed;
    rp_buffer_free(&sheet->notes);
}
