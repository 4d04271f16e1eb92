/* backend/profile.h: where a CPU runner's time goes, and how fast its machine could go at best.
 * Call these between steps, from the thread that runs them or one that has waited for it. */
#ifndef RP_BACKEND_PROFILE_H
#define RP_BACKEND_PROFILE_H

#include "backend/runner.h"

typedef enum {
    RP_TIME_PRODUCTS,   /* with the activation function, which is fused with them */
    RP_TIME_ATTENTION,  /* with the queries' RoPE */
    RP_TIME_RECURRENCE, /* with its convolution, norms and gates */
    RP_TIME_REST,       /* norms, rotation, quantizing, storing KV */
    RP_TIME_WAITING,    /* for a task, or for another thread to end its own */
    RP_TIME_KINDS,
} rp_time_kind;

/* Seconds are means over the threads, so they add up to the time that the operations took. What
 * happens between operations, such as sampling, is in none of them. */
typedef struct {
    double seconds[RP_TIME_KINDS];
    uint64_t multiply_adds; /* in products, recurrences, and attention on slots that are seen */
    uint64_t bytes_read; /* each step's matrices once, and each sequence's pages and state once */
} rp_profile;

/* Clears the profile. The counts are always kept; the seconds only if `timed`, since reading the
 * clock slows a small model's decoding a little. */
void rp_runner_start_profile(rp_runner *runner, bool timed);
rp_profile rp_runner_read_profile(const rp_runner *runner);

/* Each probe runs on all the runner's threads, with its instruction set, and gives the best rate
 * that it finds in a quarter of a second or so. */

/* Multiply-adds of bytes in a second, between registers. */
double rp_runner_probe_peak(rp_runner *runner);

/* Bytes read in a second from a block of 512 MiB, which no cache holds. */
rp_status rp_runner_probe_bandwidth(rp_runner *runner, double *bytes, rp_error *err);

#endif
