/* Which rows of the n-gram table a token takes. Each row of this table holds its own number. */
#include <string.h>

#include "base/alloc.h"
#include "model/digest.h"
#include "model/ngram_table.h"
#include "support/check.h"

enum { N_ROWS = 24, END = 2, IMAGE = 9, NONE = INT32_MIN };

static const char HEADER[] = "{\"t\":{\"dtype\":\"F32\",\"shape\":[24,1],\"data_offsets\":[0,96]}}";

static rp_path folder;
static rp_checkpoint *checkpoint;
static rp_table_part part;
static const rp_ngram_tensors tensors = {.parts = &part, .n_parts = 1};
static rp_ngram_spec spec = {.longest = 3,
                             .heads_per_length = 1,
                             .head_size = 1,
                             .end_token = END,
                             .image_token = IMAGE,
                             .multipliers = {3, 5, 7},
                             .first_rows = {0, 11},
                             .n_rows = {11, 13}};

static int write_table(void **state) {
    const uint64_t size = sizeof HEADER - 1;
    char file[sizeof size + sizeof HEADER - 1 + N_ROWS * sizeof(float)];
    (void)state;
    memcpy(file, &size, sizeof size);
    memcpy(file + sizeof size, HEADER, size);
    for (int i = 0; i < N_ROWS; i++)
        memcpy(file + sizeof size + size + i * sizeof(float), &(float){(float)i}, sizeof(float));
    folder = scratch_create();
    scratch_write(&folder, "model.safetensors", file, sizeof file);
    check_ok(rp_checkpoint_open(folder.text, &checkpoint, &check_error));
    part = (rp_table_part){rp_checkpoint_find(checkpoint, "t"), N_ROWS};
    return 0;
}

static int remove_table(void **state) {
    (void)state;
    rp_checkpoint_close(&checkpoint);
    scratch_remove(&folder);
    return 0;
}

/* Both lists are oldest first. */
static void check_hashed_as(const int32_t tokens[3], const int32_t ids[3]) {
    rp_ngram_table *table;
    check_ok(rp_ngram_table_open(&tensors, &spec, &table, &check_error));
    float codes[3], rows[2];
    for (int i = 0; i < 3; i++) codes[i] = tokens[i] == NONE ? 0 : rp_ngram_code(table, tokens[i]);
    rp_ngram_table_look_up(table, &(rp_rows){codes, 3}, 1, &(rp_rows){rows, 2});
    const int32_t pair = (3 * ids[2]) ^ (5 * ids[1]), triple = pair ^ (7 * ids[0]);
    check_near(rows[0], pair % 11, 0);
    check_near(rows[1], 11 + triple % 13, 0);
    rp_ngram_table_close(&table);
}

TEST(an_n_gram_stops_at_an_end_token_and_at_the_start) {
    check_hashed_as((int32_t[]){0, 40, 17}, (int32_t[]){0, 40, 17});
    check_hashed_as((int32_t[]){30, 40, END}, (int32_t[]){30, 40, END});
    check_hashed_as((int32_t[]){30, END, 17}, (int32_t[]){END, END, 17});
    check_hashed_as((int32_t[]){NONE, 40, 17}, (int32_t[]){END, 40, 17});
    check_hashed_as((int32_t[]){NONE, NONE, 0}, (int32_t[]){END, END, 0});
}

TEST(an_encoders_tokens_hash_as_the_image_token) {
    check_hashed_as((int32_t[]){-1, 40, -123456}, (int32_t[]){IMAGE, 40, IMAGE});
}

TEST(any_allocation_may_fail) {
    rp_workers workers;
    check_ok(rp_workers_start(1, RP_ISA_SCALAR, &workers, &check_error));
    rp_status status = RP_NO_MEMORY;
    for (int64_t successes = 0; status == RP_NO_MEMORY; successes++) {
        rp_ngram_table *table;
        rp_digest digest;
        bool is_finite;
        rp_alloc_fail_after(successes);
        status = rp_ngram_table_open(&tensors, &spec, &table, NULL);
        if (status == RP_OK)
            status = rp_digest_tensor(&workers, part.tensor, &digest, &is_finite, NULL);
        rp_alloc_fail_after(-1);
        rp_ngram_table_close(&table);
    }
    assert_int_equal(status, RP_OK);
    rp_workers_stop(&workers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_n_gram_stops_at_an_end_token_and_at_the_start),
        cmocka_unit_test(an_encoders_tokens_hash_as_the_image_token),
        cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, write_table, remove_table);
}
