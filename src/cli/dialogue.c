#include "cli/dialogue.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/utf8.h"
#include "chat/reply_parser.h"
#include "terminal/interrupt.h"
#include "terminal/progress.h"
#include "terminal/terminal.h"

typedef struct {
    rp_reply_parser *parser;
    rp_parts parts; /* with no tools, at most the reasoning and then the answer */
    rp_summary summary;
    rp_tally tally;
    bool finished, interrupted;
} reply;

static bool is_utf8(const char *text) {
    return rp_utf8_valid_prefix(text, strlen(text)) == strlen(text);
}

rp_status rp_dialogue_check_flags(const rp_options *options, rp_error *err) {
    if (options->system && !is_utf8(options->system)) {
        return rp_fail(err, RP_INVALID, "--system: the text is not valid UTF-8");
    }
    for (size_t i = 0; i < options->stops.count; i++) {
        if (is_utf8(options->stops.items[i])) continue;
        return rp_fail(err, RP_INVALID, "--stop: the text is not valid UTF-8");
    }
    return RP_OK;
}

static bool is_wanted(void *interrupted) {
    *(bool *)interrupted |= rp_interrupt_take();
    return !*(bool *)interrupted;
}

static rp_status render(const rp_dialogue *dialogue, const rp_request *request,
                        const rp_user_message *message, rp_prompt *out, bool *interrupted,
                        rp_error *err) {
    rp_message_list messages = rp_history_messages(&dialogue->history, dialogue->options, message);
    rp_conversation conversation = {.messages = &messages, .add_generation_prompt = true};
    if (dialogue->grammar) conversation.effort = RP_EFFORT_NONE;
    const rp_preparation how = {
        .prune = dialogue->service->prune, .is_wanted = is_wanted, .context = interrupted};
    const rp_status status = messages.failed ? rp_no_memory(err)
                                             : rp_service_prepare(dialogue->service, conversation,
                                                                  request, &how, out, err);
    if (dialogue->grammar) out->thinking = RP_THINKING_CLOSED; /* the reply is all JSON */
    rp_messages_free(&messages);
    return status;
}

static void override(float *value, rp_maybe_float flag) {
    if (flag.given) *value = flag.value;
}

/* Without its prompt and its stop strings. */
static rp_request plan_request(const rp_options *options, const rp_service *service) {
    rp_request request = service->defaults;
    rp_sampling *sampling = &request.sampling;
    request.max_tokens = options->max_tokens;
    request.ignore_end = options->ignore_end;
    override(&sampling->temperature, options->temperature);
    override(&sampling->top_p, options->top_p);
    override(&sampling->min_p, options->min_p);
    override(&sampling->repetition_penalty, options->repetition_penalty);
    override(&sampling->presence_penalty, options->presence_penalty);
    override(&sampling->frequency_penalty, options->frequency_penalty);
    if (options->top_k >= 0) sampling->top_k = options->top_k;
    /* A drawn seed is kept short enough to type. */
    sampling->seed = options->seed.given ? options->seed.value : rp_random() % 1000000000;
    return request;
}

/* The caller frees them. NULL if there is no memory. */
static rp_stop *list_stops(const rp_texts *texts) {
    rp_stop *stops = rp_alloc(texts->count, sizeof *stops);
    for (size_t i = 0; stops && i < texts->count; i++) {
        stops[i] = (rp_stop){texts->items[i], strlen(texts->items[i])};
    }
    return stops;
}

/* A file or a pipe gets the model's exact text. */
static rp_status print_text(const char *text, size_t size, rp_error *err) {
    if (isatty(STDOUT_FILENO)) {
        rp_terminal_write(stdout, text, size);
    } else {
        fwrite(text, 1, size, stdout);
    }
    if (fflush(stdout) == 0 && !ferror(stdout)) return RP_OK;
    if (errno != EINTR) return rp_fail_errno(err, "cannot write to", "standard output");
    clearerr(stdout); /* Ctrl-C, while the reader was slow */
    return RP_OK;
}

/* NULL if there is none. */
static rp_part *find_part(const reply *answer, rp_part_kind kind) {
    for (size_t i = 0; i < answer->parts.count; i++) {
        if (answer->parts.items[i].kind == kind) return &answer->parts.items[i];
    }
    return NULL;
}

static const rp_buffer *text_of(const reply *answer) {
    static const rp_buffer empty;
    const rp_part *part = find_part(answer, RP_PART_TEXT);
    return part ? &part->text : &empty;
}

/* Reasoning goes to standard error, so that a pipe gets the answer alone. */
static rp_status print_parts(const reply *answer, rp_error *err) {
    rp_part *thought = find_part(answer, RP_PART_REASONING),
            *said = find_part(answer, RP_PART_TEXT);
    size_t size;
    if (thought && !thought->end_sent) {
        const char *text = rp_part_text(thought, &size);
        const bool dim = rp_terminal_is_capable(stderr);
        if (dim) fputs("\033[2m", stderr);
        rp_terminal_write(stderr, text, size);
        if (dim) fputs("\033[0m", stderr);
        if (thought->closed) fputs("\n\n", stderr);
        fflush(stderr);
        thought->text_sent += size;
        thought->end_sent = thought->closed;
    }
    if (!said) return RP_OK;
    const char *text = rp_part_text(said, &size);
    said->text_sent += size;
    return size > 0 ? print_text(text, size, err) : RP_OK;
}

static rp_status take_event(const rp_event *event, reply *out, rp_error *err) {
    if (event->type == RP_EVENT_ERROR) return rp_fail(err, event->status, "%s", event->text);
    if (event->type == RP_EVENT_FINISH) {
        out->summary = event->summary;
        out->tally = event->tally;
        out->finished = true;
        if (event->summary.finish == RP_FINISH_END_TOKEN) rp_reply_parser_end_turn(out->parser);
    }
    const int32_t token = event->type == RP_EVENT_TOKEN ? event->token : -1;
    RP_TRY(rp_reply_parser_push(out->parser, token, event->text, event->text_size, event->held_size,
                                err));
    return print_parts(out, err);
}

static void show_prefill(rp_job *job, rp_bar *bar) {
    const rp_progress progress = rp_job_progress(job);
    if (!progress.started) return;
    bar->start = (uint64_t)progress.cache.prefix_tokens + (uint64_t)progress.cache.shifted_tokens;
    rp_bar_update(bar, (uint64_t)progress.done, (uint64_t)progress.total);
}

static rp_status stream_reply(rp_job *job, reply *out, rp_error *err) {
    rp_bar bar;
    rp_bar_begin(&bar, "reading", RP_BAR_TOKENS, 0);
    bool prefilling = true;
    rp_status status = RP_OK;
    while (status == RP_OK && !out->finished) {
        rp_event event;
        out->interrupted = rp_interrupt_take();
        if (out->interrupted) break;
        if (rp_job_next(job, &event)) {
            prefilling = false;
            rp_bar_end(&bar);
            status = take_event(&event, out, err);
        } else {
            if (prefilling) show_prefill(job, &bar);
            rp_interrupt_wait(rp_job_fd(job), prefilling ? 200 : -1);
        }
    }
    rp_bar_end(&bar);
    if (status == RP_OK) status = rp_reply_parser_finish(out->parser, err);
    if (status == RP_OK) status = print_parts(out, err);
    const rp_buffer *text = text_of(out);
    const bool ends_line = text->size && text->data[text->size - 1] == '\n';
    if (!ends_line && (status == RP_OK || text->size)) {
        const rp_status ended = print_text("\n", 1, status == RP_OK ? err : NULL);
        if (status == RP_OK) status = ended;
    }
    return status;
}

static void report(const rp_options *options, const rp_request *request, const reply *answer,
                   int32_t n_pruned) {
    const rp_summary *summary = &answer->summary;
    const bool cut = summary->finish == RP_FINISH_LENGTH;
    if (!options->stats && !isatty(STDERR_FILENO)) return;
    rp_buffer line = {0};
    const rp_cache_report *cache = &summary->cache;
    rp_buffer_printf(&line, "%d reused", cache->prefix_tokens + cache->shifted_tokens);
    if (cache->shifted_tokens) rp_buffer_printf(&line, " (%d shifted)", cache->shifted_tokens);
    rp_buffer_printf(&line, ", %d computed in %.2f s; ", cache->computed_tokens,
                     summary->prompt_seconds);
    if (n_pruned) rp_buffer_printf(&line, "%d messages pruned; ", n_pruned);
    rp_buffer_printf(&line, "%d generated", summary->n_tokens);
    if (summary->n_tokens > 1 && summary->reply_seconds > 0) {
        rp_buffer_printf(&line, " at %.1f tokens/s",
                         (summary->n_tokens - 1) / summary->reply_seconds);
    }
    if (cut) rp_buffer_text(&line, " (the limit)");
    if (answer->tally.evicted) rp_buffer_printf(&line, "; %d evicted", answer->tally.evicted);
    if (request->sampling.temperature > 0 && !options->seed.given) {
        rp_buffer_printf(&line, "; seed %" PRIu64, request->sampling.seed);
    }
    rp_terminal_note("[%s]", rp_buffer_string(&line));
    rp_buffer_free(&line);
}

/* A number is never known to be whole, since more digits might have followed. */
static bool is_whole_json(const rp_buffer *text) {
    rp_json *json;
    if (rp_json_parse(rp_buffer_string(text), text->size, RP_JSON_REQUEST, &json, NULL) != RP_OK) {
        return false;
    }
    const rp_json_type type = rp_json_type_of(json);
    rp_json_free(&json);
    return type != RP_JSON_INT && type != RP_JSON_FLOAT;
}

static bool has_filled_context(const rp_request *request, const rp_summary *summary) {
    return summary->finish == RP_FINISH_LENGTH && summary->n_tokens != request->max_tokens;
}

/* Text that stops early is still of use. Half of a JSON value is not, nor is reasoning alone. */
static rp_status check_ending(const rp_request *request, const reply *answer, rp_error *err) {
    const rp_summary *summary = &answer->summary;
    const char *cause = NULL, *remedy = NULL;
    if (summary->finish == RP_FINISH_STOP_STRING) {
        cause = "a --stop string", remedy = "leave that out";
    } else if (summary->finish == RP_FINISH_LENGTH) {
        const bool is_full = has_filled_context(request, summary);
        cause = is_full ? "the end of the context" : "the limit that -n (--max-tokens) sets";
        remedy = is_full ? "raise -c, or send less" : "raise it";
    }
    const rp_buffer *text = text_of(answer);
    if (cause && request->grammar && !is_whole_json(text)) {
        return rp_fail(err, RP_INVALID,
                       "the JSON is incomplete: it was cut after %d tokens at %s; %s",
                       summary->n_tokens, cause, remedy);
    }
    if (text->size == 0 && find_part(answer, RP_PART_REASONING)) {
        if (!cause)
            return rp_fail(err, RP_INVALID, "the model reasoned but gave no answer; ask again");
        return rp_fail(err, RP_INVALID,
                       "there is no answer: the model had only reasoned when it was cut at %s; %s",
                       cause, remedy);
    }
    return RP_OK;
}

/* The user chose the other limits of a reply, but not this one. With --ignore-eos and no -n it is
 * the only way for a reply to end. */
static rp_status check_room(const rp_request *request, const rp_summary *summary, rp_error *err) {
    if (!has_filled_context(request, summary)) return RP_OK;
    if (request->ignore_end && request->max_tokens < 0) return RP_OK;
    return rp_fail(err, RP_INVALID,
                   "the reply was cut after %d tokens at the end of the context; raise -c, or send "
                   "less",
                   summary->n_tokens);
}

static rp_status take_turn(rp_dialogue *dialogue, rp_request *request, rp_user_message *message,
                           rp_turn *out, rp_error *err) {
    rp_prompt prompt = {0};
    rp_job *job = NULL;
    reply answer = {0};
    rp_status status = render(dialogue, request, message, &prompt, &out->interrupted, err);
    if (status == RP_OK) {
        rp_request_set_prompt(request, &prompt);
        status = rp_engine_submit(dialogue->service->engine, request, 1, &job, err);
    }
    const rp_reply_form form = {.format = prompt.format,
                                .thinking = prompt.thinking,
                                .stops = request->stops,
                                .n_stops = request->n_stops};
    const rp_cut cut = prompt.cut;
    rp_prompt_free(&prompt);
    if (status == RP_CANCELLED && out->interrupted) return print_text("\n", 1, err);
    if (status != RP_OK) return status;

    rp_history_name_losses(&dialogue->history, cut);
    status = rp_reply_parser_create(&form, &answer.parts, &answer.parser, err);
    if (status == RP_OK) status = stream_reply(job, &answer, err);
    rp_job_free(&job);
    out->interrupted = answer.interrupted;
    if (status == RP_OK && answer.finished) {
        report(dialogue->options, request, &answer, rp_cut_count(cut));
        status = check_ending(request, &answer, err);
    }
    if (status == RP_OK && (answer.finished || text_of(&answer)->size)) {
        status = rp_history_add(&dialogue->history, cut, message, text_of(&answer), err);
        out->kept = status == RP_OK;
    }
    if (out->kept) out->n_pruned = rp_cut_count(cut);
    if (out->kept && answer.finished) status = check_room(request, &answer.summary, err);
    rp_reply_parser_free(&answer.parser);
    rp_parts_free(&answer.parts);
    return status;
}

rp_status rp_dialogue_ask(rp_dialogue *dialogue, rp_user_message *message, rp_turn *out,
                          rp_error *err) {
    *out = (rp_turn){0};
    rp_stop *stops = list_stops(&dialogue->options->stops);
    if (!stops) return rp_no_memory(err);
    rp_request request = plan_request(dialogue->options, dialogue->service);
    request.grammar = dialogue->grammar;
    request.stops = stops;
    request.n_stops = dialogue->options->stops.count;
    const rp_status status = take_turn(dialogue, &request, message, out, err);
    rp_free(stops);
    return status;
}
