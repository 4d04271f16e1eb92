/* tools/bench/sheet.h: a table with a column for each target, then one for each ratio, and notes.
 */
#ifndef RP_TOOLS_BENCH_SHEET_H
#define RP_TOOLS_BENCH_SHEET_H

#include "tools/bench/lineup.h"

/* Starts with the first two members. Failure shows in out->failed. */
typedef struct {
    const rp_lineup *lineup;
    rp_buffer *out;
    rp_buffer notes; /* each is a line, and ends in a NUL */
} rp_sheet;

typedef struct {
    char text[224];
} rp_cell;

/* NAN is a figure that there is not, and shows as a dash. */
rp_cell rp_cell_figure(double value, int decimals, const char *suffix);

/* The line of headings; `first` and `second` stand over the labels and the depths. */
void rp_sheet_begin(rp_sheet *sheet, const char *first, const char *second);

/* A line is a start, each target's value, perhaps a ratio for each but the first, and a newline. */
void rp_sheet_start_line(rp_sheet *sheet, const char *label, const char *depth, const char *unit);
void rp_sheet_put_value(rp_sheet *sheet, size_t target, const char *text);
void rp_sheet_put_ratio(rp_sheet *sheet, size_t target, double ratio);

/* Marks the cell with a note about the target. Equal notes share a number. */
void rp_sheet_note(rp_sheet *sheet, size_t target, const char *note, rp_cell *cell);

/* Writes the notes, and frees them. */
void rp_sheet_end(rp_sheet *sheet);

#endif
