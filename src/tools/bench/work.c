/* tools/bench/work.c: --limits and --profile. */
#include <math.h>
#include <time.h>

#include "tools/bench/bench.h"
#include "tools/bench/sheet.h"

/* The last is the time outside the backend's operations. */
static const char *const part_names[RP_TIME_KINDS + 1] = {
    [RP_TIME_PRODUCTS] = "products",    [RP_TIME_ATTENTION] = "attention",
    [RP_TIME_RECURRENCE] = "recurrent", [RP_TIME_REST] = "rest",
    [RP_TIME_WAITING] = "waiting",      [RP_TIME_KINDS] = "outside",
};

/* Only we send requests, so an idle engine stays so; but one that we gave up on may still run. */
static rp_runner *idle_runner(const rp_bench *bench) {
    const rp_runtime *local = bench->lineup.local;
    for (;;) {
        const rp_engine_stats stats = rp_engine_read_stats(local->service.engine);
        if (stats.running + stats.waiting == 0) return rp_model_runner(local->service.model);
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

/* Reading the statistics again puts our writes before the engine's next step, through its lock. */
static void hand_back(const rp_bench *bench) {
    rp_engine_read_stats(bench->lineup.local->service.engine);
}

rp_status rp_bench_probe(rp_bench *bench, bool by_bytes, double *limit, rp_error *err) {
    rp_status status = RP_OK;
    if (by_bytes) {
        status = rp_runner_probe_bandwidth(idle_runner(bench), limit, err);
    } else {
        *limit = rp_runner_probe_peak(idle_runner(bench));
    }
    double *best = by_bytes ? &bench->limits.bytes : &bench->limits.multiply_adds;
    if (status == RP_OK) *best = fmax(*best, *limit);
    hand_back(bench);
    return rp_error_context(err, status, "--limits");
}

void rp_bench_start_work(const rp_bench *bench) {
    rp_runner_start_profile(idle_runner(bench), bench->options->profile);
    hand_back(bench);
}

rp_profile rp_bench_read_work(const rp_bench *bench) {
    const rp_profile work = rp_runner_read_profile(idle_runner(bench));
    hand_back(bench);
    return work;
}

/* The lower median, over a row's rounds, of the work's share of the probe that followed it. */
static double paired_share(const rp_bench *bench, size_t row) {
    const rp_bench_row *kind = &bench->rows[row];
    const rp_sample *first = rp_bench_cell(bench, row, 0), *end = first + kind->n_rounds;
    double median = NAN;
    for (const rp_sample *sample = first; sample < end; sample++) {
        const double share = rp_sample_share(kind->test, sample);
        int32_t lead = 0; /* of the rounds up to this share over those above it */
        for (const rp_sample *other = first; other < end; other++) {
            const double theirs = rp_sample_share(kind->test, other);
            lead += (theirs <= share) - (theirs > share);
        }
        if (lead >= 0) median = fmin(median, share);
    }
    return median;
}

/* Of a row's best round. NAN where there is none. */
typedef struct {
    bool by_bytes;
    double rate, share; /* bytes or multiply-adds in a second, and that over the limit */
    double parts[RP_TIME_KINDS + 1];
} row_work;

static row_work work_of(const rp_bench *bench, size_t row) {
    const rp_bench_test test = bench->rows[row].test;
    const rp_sample *best = rp_bench_best(bench, row, 0);
    row_work out = {.by_bytes = rp_test_infos[test].is_decode};
    out.rate = best ? rp_sample_work_rate(test, best) : NAN;
    out.share = out.rate / (out.by_bytes ? bench->limits.bytes : bench->limits.multiply_adds);
    out.parts[RP_TIME_KINDS] = 1;
    for (int i = 0; i < RP_TIME_KINDS; i++) {
        out.parts[i] = best ? best->work.seconds[i] / best->elapsed : NAN;
        out.parts[RP_TIME_KINDS] -= out.parts[i];
    }
    return out;
}

static void write_line(const rp_bench *bench, size_t row, rp_buffer *out) {
    const row_work work = work_of(bench, row);
    rp_cell label;
    rp_bench_label_row(&bench->rows[row], label.text, sizeof label.text);
    rp_buffer_printf(out, "%-26s %7d", label.text, bench->rows[row].depth);
    if (bench->options->limits) {
        rp_buffer_printf(out, "  %8s %-6s  %8s  %8s", rp_cell_figure(work.rate / 1e9, 1, "").text,
                         work.by_bytes ? "GB/s" : "GMAC/s",
                         rp_cell_figure(100 * work.share, 1, "%").text,
                         rp_cell_figure(100 * paired_share(bench, row), 1, "%").text);
    }
    for (size_t i = 0; i < RP_COUNT(part_names) && bench->options->profile; i++) {
        rp_buffer_printf(out, "  %9s", rp_cell_figure(100 * work.parts[i], 1, "%").text);
    }
    rp_buffer_byte(out, '\n');
}

void rp_bench_write_work_table(const rp_bench *bench, rp_buffer *out) {
    const rp_options *options = bench->options;
    if (!options->limits && !options->profile) return;
    rp_buffer_byte(out, '\n');
    if (options->limits) {
        rp_buffer_printf(out, "Limits: %.1f GMAC/s (multiply-adds of bytes), %.1f GB/s (reads)\n\n",
                         bench->limits.multiply_adds / 1e9, bench->limits.bytes / 1e9);
    }
    rp_buffer_printf(out, "%-26s %7s", bench->lineup.targets[0].name, "depth");
    if (options->limits) {
        rp_buffer_printf(out, "  %8s %-6s  %8s  %8s", "work", "unit", "of limit", "paired");
    }
    for (size_t i = 0; i < RP_COUNT(part_names) && options->profile; i++) {
        rp_buffer_printf(out, "  %9s", part_names[i]);
    }
    rp_buffer_byte(out, '\n');
    for (size_t row = 0; row < bench->n_rows; row++) write_line(bench, row, out);
}

void rp_bench_write_work_json(const rp_bench *bench, size_t row, rp_writer *writer) {
    const row_work work = work_of(bench, row);
    if (bench->options->limits) {
        rp_write_object(writer, "limit");
        rp_write_text(writer, "kind", work.by_bytes ? "bytes" : "multiply_adds");
        rp_write_float(writer, "rate", (float)work.rate);
        rp_write_float(writer, "share", (float)work.share);
        rp_write_float(writer, "paired_share", (float)paired_share(bench, row));
        rp_write_object_end(writer);
    }
    if (bench->options->profile) {
        rp_write_object(writer, "profile");
        for (size_t i = 0; i < RP_COUNT(part_names); i++) {
            rp_write_float(writer, part_names[i], (float)work.parts[i]);
        }
        rp_write_object_end(writer);
    }
}
