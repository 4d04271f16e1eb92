/* terminal/progress.h: a progress bar on standard error. It appears only on a terminal, and only
 * once the work has taken long enough to notice. One thread for each bar. */
#ifndef RP_TERMINAL_PROGRESS_H
#define RP_TERMINAL_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { RP_BAR_BYTES, RP_BAR_TOKENS } rp_bar_unit;

typedef struct {
    const char *label;
    rp_bar_unit unit;
    uint64_t start; /* what was done before the bar began; not counted in the rate */
    double began, drawn;
    bool visible;
} rp_bar;

void rp_bar_begin(rp_bar *bar, const char *label, rp_bar_unit unit, uint64_t start);

/* Cheap enough to call for every step of the work. */
void rp_bar_update(rp_bar *bar, uint64_t done, uint64_t total);

/* Erases the bar. May be called again. */
void rp_bar_end(rp_bar *bar);

#endif
