/* Recurrent states in the CPU's pages. */
#include <string.h>

#include "backend/cpu/cpu.h"

float *rp_cpu_state_at(const rp_cpu *cpu, const int32_t *pages, size_t at) {
    const size_t page_floats = cpu->runner->state_layout.page_floats;
    return (float *)(cpu->pages + (size_t)pages[at / page_floats] * cpu->page_size) +
           at % page_floats;
}

/* How many of n floats from `at` on lie in one page. */
static size_t piece_size(const rp_cpu *cpu, size_t at, size_t n) {
    const size_t page_floats = cpu->runner->state_layout.page_floats;
    const size_t rest = page_floats - at % page_floats;
    return n < rest ? n : rest;
}

void rp_cpu_read_state(const rp_cpu *cpu, const int32_t *pages, size_t at, size_t n, float *out) {
    if (!pages) memset(out, 0, n * sizeof *out);
    for (size_t done = 0, size; pages && done < n; done += size) {
        size = piece_size(cpu, at + done, n - done);
        memcpy(out + done, rp_cpu_state_at(cpu, pages, at + done), size * sizeof *out);
    }
}

void rp_cpu_write_state(const rp_cpu *cpu, const int32_t *pages, size_t at, size_t n,
                        const float *x) {
    for (size_t done = 0, size; done < n; done += size) {
        size = piece_size(cpu, at + done, n - done);
        memcpy(rp_cpu_state_at(cpu, pages, at + done), x + done, size * sizeof *x);
    }
}

void rp_cpu_clear_state_padding(const rp_cpu *cpu) {
    const rp_state_layout *layout = &cpu->runner->state_layout;
    const rp_state_plan *plan = &cpu->step->states;
    for (int32_t i = 0; i < plan->first_legs[plan->n_sequences]; i++) {
        const rp_state_leg *leg = &plan->legs[i];
        for (int32_t p = 0; leg->to && leg->to != leg->from && p < layout->n_pages; p++) {
            const size_t used = rp_state_page_floats(layout, p);
            memset(rp_cpu_state_at(cpu, leg->to, p * layout->page_floats) + used, 0,
                   cpu->page_size - used * sizeof(float));
        }
    }
}
