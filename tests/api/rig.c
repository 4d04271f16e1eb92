#include "api/rig.h"

#include <string.h>

const char *folder;
reprise_model *model;
int32_t ids[N_IDS];

bool rig_open(int argc, char **argv) {
    if (argc != 2) return false;
    folder = argv[1];
    uint64_t seed = 1;
    for (int i = 0; i < N_IDS; i++) ids[i] = 3 + random_below(&seed, VOCABULARY - 3);
    reprise_model_options options;
    reprise_model_options_defaults(&options, sizeof options);
    options.n_threads = 2;
    options.max_batch_tokens = STEP;
    return reprise_model_load(folder, &options, &model) == REPRISE_OK;
}

void expect_at(reprise_status got, reprise_status want, const char *words, const char *file,
               int line) {
    if (got == want && strstr(reprise_error_message(), words)) return;
    print_error("wanted status %d with \"%s\", got %d: %s\n", want, words, got,
                got == REPRISE_OK ? "no error" : reprise_error_message());
    _fail(file, line);
}

bool must_retry(reprise_status status, int *n_failures) {
    rp_alloc_fail_after(-1);
    if (status == REPRISE_OK) return false;
    fails(status, REPRISE_NO_MEMORY, "");
    return ++*n_failures < 10000;
}

reprise_context *new_context(int32_t max_tokens, int32_t n_sequences) {
    const reprise_context_options options = {sizeof options, max_tokens, n_sequences};
    reprise_context *context;
    succeeds(reprise_context_create(model, &options, &context));
    return context;
}

row read_row(const reprise_context *context, size_t index) {
    row copy = {{0}};
    const float *logits = reprise_logits(context, index);
    assert_non_null(logits);
    if (logits) memcpy(copy.values, logits, sizeof copy.values);
    return copy;
}

row feed(reprise_context *context, int32_t seq, const int32_t *tokens, size_t count) {
    succeeds(reprise_decode(context, &(reprise_batch_item){seq, tokens, count, 1}, 1));
    return read_row(context, 0);
}

bool same_bits(row a, row b) {
    return memcmp((const char *)a.values, (const char *)b.values, sizeof a.values) == 0;
}
