/* backend/runner.h: running a program on a device.
 *
 *     rp_device     the CPU or a GPU
 *      rp_loaded    a program with its weights on that device. It never changes, so it is shared
 *       rp_runner   the buffers of one step, and the pages
 *
 * Each must outlive those below it. Any number of runners may work on one rp_loaded at once, each
 * called by one thread at a time. */
#ifndef RP_BACKEND_RUNNER_H
#define RP_BACKEND_RUNNER_H

#include "backend/batch.h"
#include "backend/options.h"
#include "backend/program.h"
#include "backend/rows.h"
#include "backend/workers.h"
#include "base/hash.h"

typedef struct rp_device rp_device;
typedef struct rp_loaded rp_loaded;
typedef struct rp_runner rp_runner;

/* Refuses formats that the device lacks. options->program_folder must outlive it. */
rp_status rp_device_open(const rp_backend_options *options, rp_device **out, rp_error *err);
void rp_device_close(rp_device **device);

/* NULL for the CPU. */
const char *rp_device_name(const rp_device *device);

/* The program must outlive the result. With `is_mapped` its weights lie in a mapped file, which a
 * device that copies them takes out of resident memory as it goes. */
rp_status rp_device_load(rp_device *device, const rp_program *program, bool is_mapped,
                         rp_loaded **out, rp_error *err);
void rp_loaded_free(rp_loaded **loaded);

/* NULL if it gives the CPU's bits. Otherwise a digest of all that decides its own: the device, its
 * driver and the kernels. */
const rp_digest *rp_loaded_own_rounding(const rp_loaded *loaded);

/* `workers` must outlive it. Runners that share them must take turns. */
rp_status rp_runner_open(const rp_loaded *loaded, const rp_workers *workers, rp_kv_format kv_format,
                         int32_t max_rows, rp_runner **out, rp_error *err);
void rp_runner_close(rp_runner **runner);

int32_t rp_runner_max_rows(const rp_runner *runner);
const rp_workers *rp_runner_workers(const rp_runner *runner);
const rp_kernels *rp_runner_kernels(const rp_runner *runner);

/* NULL, or a static message: the device has failed, for good. The runner then does nothing, so no
 * rows or pages may be used without asking this afterwards. Any thread may call. */
const char *rp_runner_fault(const rp_runner *runner);

/* Pages. A page holds RP_PAGE_TOKENS slots of every KV layer, or a part of a recurrent state. */

uint64_t rp_runner_page_size(const rp_runner *runner);

/* How many pages one sequence's recurrent state takes; 0 if the program has no recurrent layer. */
int32_t rp_runner_state_pages(const rp_runner *runner);

/* The most bytes that pages can take on the device, while there are none. No bound on the CPU. */
uint64_t rp_runner_room_for_pages(const rp_runner *runner);

/* Replaces all pages. The CPU takes their memory as they are first written. */
rp_status rp_runner_reserve_pages(rp_runner *runner, int32_t n_pages, rp_error *err);
void rp_runner_copy_page(rp_runner *runner, int32_t to, int32_t from);

/* A whole page as rp_runner_page_size bytes, which are the same from every back end. Any thread may
 * call, also during a step, unless that step writes the page or reads the one that is written.
 * Reading gives false after a fault. */
bool rp_runner_read_page(const rp_runner *runner, int32_t page, void *bytes);
void rp_runner_write_page(rp_runner *runner, int32_t page, const void *bytes);

/* Windows. A *block* is RP_PAGE_TOKENS slots of every KV layer. At first a page holds a whole
 * block. With the windows split off, pages are smaller: the one that a span names has the full
 * layers, and the layers with a sliding window lie in further pages, which only the spans within a
 * step's windows need to have.
 *
 *     whole   [w w f w w f]        split   [f f] -> [w w][w w]
 */

enum { RP_MAX_WINDOW_PAGES = 31 };

typedef struct {
    int32_t n_tokens; /* the widest window */
    int32_t n_pages;  /* the window pages of one block; 0 while pages are whole */
} rp_window_shape;

/* These change the size of a page, and with it the pages in a state, so the pages must be reserved
 * anew. They stay whole if the program has too few windowed layers to gain from a split. */
rp_window_shape rp_runner_split_windows(rp_runner *runner);
void rp_runner_join_windows(rp_runner *runner);

rp_window_shape rp_runner_windows(const rp_runner *runner);

/* The size of a whole page, also while the windows are split off. */
uint64_t rp_runner_block_size(const rp_runner *runner);

/* Between steps: gives a page its window pages. */
void rp_runner_set_window(rp_runner *runner, int32_t page, const int32_t *pages);

/* For split pages; any thread may call, as above, while the page keeps its window pages. The first
 * reads only the page, with zeros where no layer lies. The others take the bytes of a whole page.
 * False after a fault, or if memory runs out. */
bool rp_runner_read_first_page(const rp_runner *runner, int32_t page, void *bytes);
bool rp_runner_read_block(const rp_runner *runner, int32_t page, void *bytes);
bool rp_runner_write_block(rp_runner *runner, int32_t page, bool has_window, const void *bytes);

/* A step. On the CPU nothing here allocates or fails. A device only queues its work, until
 * rp_runner_wait or rp_runner_read. */

/* Begins a step of at most max_rows tokens, and returns their number. What the items point to must
 * hold still for as long as stages run in it. */
int32_t rp_runner_begin(rp_runner *runner, const rp_batch_item *items, int32_t n_items);

/* Runs a task on all of the step's rows, on as many of the host's threads as it is worth. A row
 * costs about as much as copying `row_work` values. */
void rp_runner_share_rows(const rp_runner *runner, int32_t row_work, rp_rows_task *task,
                          void *context);

/* Runs a stage on rows [first_row, first_row + n_rows). Only norms, products and experts may be
 * given other rows than the step's. */
void rp_runner_run(rp_runner *runner, rp_stage stage, int32_t first_row, int32_t n_rows);

/* Takes the first n_accepted[i] tentative tokens of the step's item i into its `state_to`, with the
 * bits that they would have given had they not been tentative. Call it at most once, after the
 * step's layers and before the next step. The lists of those items that accept any must still hold.
 * Like a stage, it is only queued on a device. */
void rp_runner_accept(rp_runner *runner, const int32_t *n_accepted);

/* Returns once the pages are written and the shares added. */
void rp_runner_wait(rp_runner *runner);

/* The host's copy of a buffer. On the CPU it is the only one. */
rp_rows rp_runner_rows(const rp_runner *runner, int32_t buffer);

/* These copy a buffer's first rows: from the host's copy, which must then hold still until the next
 * wait; and into it, which waits. */
void rp_runner_write(rp_runner *runner, int32_t buffer, int32_t n_rows);
rp_rows rp_runner_read(rp_runner *runner, int32_t buffer, int32_t n_rows);

#endif
