/* cli/flag_table.c: every command and flag. docs/cli.md names each of them; a test checks that. */
#include "arch/encoder_config.h"
#include "backend/options.h"
#include "cli/flags.h"
#include "engine/engine.h"

const rp_command_info rp_commands[RP_COMMAND_COUNT] = {
    [RP_COMMAND_SERVE] = {"serve", NULL, "Serve a model over HTTP, with OpenAI's API",
                          "SIGTERM or Ctrl-C ends the running requests and stops the server."},
    [RP_COMMAND_CHAT] = {"chat", NULL, "Talk with a model in the terminal",
                         "Ctrl-C stops a reply, Ctrl-D ends the chat, and /help lists the rest."},
    [RP_COMMAND_RUN] = {"run", "[PROMPT]", "Answer one prompt",
                        "The message is the files, then piped input, and then the prompt."},
    [RP_COMMAND_PULL] = {"pull", "[NAME...]", "Download models from the Hugging Face hub",
                         "Prints each model's path. With --weight-format it packs them too."},
    [RP_COMMAND_BENCH] = {"bench", NULL, "Measure this engine and other servers, in turns",
                          "Every test runs at every depth, on the same token ids for all."},
    [RP_COMMAND_LONG_CONTEXT] =
        {"bench long-context", NULL, "Send many questions on one long text, all at once",
         "Each target computes each size of the context once, from a cold cache."},
    [RP_COMMAND_EVAL] =
        {"eval", NULL, "Measure what each setting costs in quality, on your text",
         "Compares formats, token eviction and shifted reuse on prompts cut from the text."},
    [RP_COMMAND_CACHE] = {"cache", NULL, "List the packed weights and the stored pages",
                          "Pages are counted in the tiers that the flags name."},
    [RP_COMMAND_CACHE_CLEAR] = {"cache clear", NULL, "Remove what `cache` lists",
                                "Running servers go on. Downloads and other files are left alone."},
    [RP_COMMAND_DEVICES] = {"devices", NULL, "List the devices that can run a model",
                            "Each line starts with the names that --device takes."},
};

enum {
    SERVE = 1 << RP_COMMAND_SERVE,
    CHAT = 1 << RP_COMMAND_CHAT,
    RUN = 1 << RP_COMMAND_RUN,
    PULL = 1 << RP_COMMAND_PULL,
    SPEED = 1 << RP_COMMAND_BENCH,
    LOAD = 1 << RP_COMMAND_LONG_CONTEXT,
    BENCH = SPEED | LOAD,
    EVAL = 1 << RP_COMMAND_EVAL,
    ENGINE = SERVE | CHAT | RUN | BENCH,
    COMPUTE = ENGINE | EVAL,
    CACHE = 1 << RP_COMMAND_CACHE | 1 << RP_COMMAND_CACHE_CLEAR,
    TIERS = SERVE | CHAT | RUN,
    ALL = COMPUTE | PULL,
    DEVICES = 1 << RP_COMMAND_DEVICES,
};

static const rp_flag_choice tasks[] = {{"text_generation", 0}, {0}};
static const rp_flag_choice devices[] = {
    {"cpu", RP_DEVICE_CPU}, {"gpu", RP_DEVICE_GPU}, {"opencl:0", RP_DEVICE_OPENCL}, {0}};
static const rp_flag_choice isas[] = {{"auto", RP_ISA_COUNT},    {"scalar", RP_ISA_SCALAR},
                                      {"avx2", RP_ISA_AVX2},     {"avx-vnni", RP_ISA_AVX_VNNI},
                                      {"avx512", RP_ISA_AVX512}, {"amx", RP_ISA_AMX},
                                      {"neon", RP_ISA_NEON},     {0}};
static const rp_flag_choice weight_formats[] = {
    {"auto", RP_WEIGHTS_AUTO}, {"int8", RP_WEIGHTS_INT8}, {"f16", RP_WEIGHTS_F16},
    {"fp16", RP_WEIGHTS_F16},  {"int4", RP_WEIGHTS_INT4}, {0}};
static const rp_flag_choice kv_formats[] = {
    {"u8", RP_KV_U8}, {"f16", RP_KV_F16}, {"fp16", RP_KV_F16}, {0}};
static const rp_flag_choice reuses[] = {
    {"exact", RP_REUSE_EXACT}, {"shift", RP_REUSE_SHIFT}, {"off", RP_REUSE_OFF}, {0}};
static const rp_flag_choice overflows[] = {{"error", 0}, {"prune", 1}, {0}};
static const rp_flag_choice details[] = {
    {"auto", RP_DETAIL_AUTO}, {"low", RP_DETAIL_LOW}, {"high", RP_DETAIL_HIGH}, {0}};
static const rp_flag_choice prefix_caching[] = {
    {"true", RP_REUSE_EXACT}, {"false", RP_REUSE_OFF}, {0}};
static const rp_flag_choice tests[] = {{"cold", RP_TEST_COLD},     {"cached", RP_TEST_CACHED},
                                       {"decode", RP_TEST_DECODE}, {"streams", RP_TEST_STREAMS},
                                       {"shared", RP_TEST_SHARED}, {0}};
static const rp_flag_choice cache_parts[] = {
    {"pages", RP_ONLY_PAGES}, {"weights", RP_ONLY_WEIGHTS}, {"stale", RP_ONLY_STALE}, {0}};
static const rp_flag_choice dataset_formats[] = {
    {"jsonl", RP_DATASET_JSONL}, {"sharegpt", RP_DATASET_SHAREGPT}, {0}};
static const rp_flag_choice eval_tests[] = {{"formats", RP_EVAL_FORMATS},
                                            {"eviction", RP_EVAL_EVICTION},
                                            {"recall", RP_EVAL_RECALL},
                                            {"shift", RP_EVAL_SHIFT},
                                            {0}};
const rp_flag_choice rp_edit_choices[] = {
    {"none", RP_EDIT_NONE},       {"clock", RP_EDIT_CLOCK},     {"insert", RP_EDIT_INSERT},
    {"delete", RP_EDIT_DELETE},   {"halve", RP_EDIT_HALVE},     {"replace", RP_EDIT_REPLACE},
    {"reorder", RP_EDIT_REORDER}, {"rolling", RP_EDIT_ROLLING}, {0}};

#define FLAG(flag_name, value, type, member, users)                                                \
    .name = (flag_name), .placeholder = (value), .kind = RP_FLAG_##type,                           \
    .offset = offsetof(rp_options, member), .commands = (users)

#define ENCODING_HELP                                                                              \
    "Of the documents, such as cp1252 (default: UTF-8, or what a byte-order mark says)"

static const rp_flag model_flags[] = {
    {FLAG("model", "MODEL", TEXT, model, ALL), .letter = 'm',
     .aliases = {"source_model", "model_path"},
     .help =
         "A hub name, a folder, a GGUF file, or owner/name:Q4_K_M (default: " RP_DEFAULT_MODEL ")"},
    {FLAG("model_name", "NAME", TEXT, model_name, SERVE | PULL),
     .help = "The name that clients see (default: as given to --model)"},
    {FLAG("speech-model", "MODEL", TEXT, speech_model, SERVE | CHAT | RUN | PULL),
     .help = "A Whisper model that transcribes recordings, such as openai/whisper-base"},
    {FLAG("draft-model", "MODEL", TEXT, draft_model, (ENGINE & ~SPEED) | PULL),
     .aliases = {"draft_source_model"},
     .help = "A small model with the same vocabulary, whose drafts speed up replies and change "
             "nothing else"},
    {FLAG("mmproj", "FILE", TEXT, mmproj, SERVE | CHAT | RUN),
     .help = "The image and sound encoders of a GGUF model (default: the mmproj file beside it)"},
    {FLAG("no-mmproj", NULL, SWITCH, is_text_only, SERVE | CHAT | RUN),
     .help = "Leave the encoders of a Gemma or Qwen3.5 aside, and take only text"},
    {FLAG("image-max-tokens", "N", INT, image_tokens, SERVE | CHAT | RUN), .least = 1,
     .most = 16384,
     .help = "The most tokens of a picture for Gemma 4 and Qwen3.5 (default: by its detail)"},
    {FLAG("model_repository_path", "FOLDER", TEXT, repository, ALL),
     .help = "Where downloads go (default: the Hugging Face cache)"},
    {FLAG("task", "TASK", CHOICE, task, ALL), .choices = tasks, .help = "What the model is for"},
    {FLAG("weight-format", "FORMAT,...", CHOICES, weight_formats, PULL), .choices = weight_formats,
     .help = "Pack the weights too, so that the first start is immediate"},
    {0},
};

static const rp_flag server_flags[] = {
    {FLAG("host", "HOST", TEXT, host, SERVE), .aliases = {"rest_bind_address"},
     .preset = "127.0.0.1", .help = "The address to listen on"},
    {FLAG("port", "PORT", INT, port, SERVE), .aliases = {"rest_port"}, .most = 65535,
     .preset = "8080", .help = "The port; 0 takes any free one"},
    {FLAG("api-key", "KEY", TEXTS, api_keys, SERVE),
     .help = "A key that clients must send; each key has a cache of its own"},
    {FLAG("api-key-file", "FILE", TEXTS, api_key_files, SERVE),
     .help = "A file of keys, one on each line; # starts a comment"},
    {FLAG("cors-origins", "ORIGIN,...", TEXTS, cors_origins, SERVE), .aliases = {"allowed_origins"},
     .help = "Web origins that may call, such as https://example.org, or *"},
    {FLAG("request-memory", "SIZE", SIZE, request_memory, SERVE),
     .help = "The bound on what all requests hold outside the KV cache; a bare number is GiB "
             "(default: 1G, or less on a small machine)"},
    {0},
};

static const rp_flag request_flags[] = {
    {FLAG("file", "FILE", TEXTS, files, RUN), .letter = 'f',
     .help = "A document to put before the prompt; - is standard input"},
    {FLAG("file", "FILE", TEXTS, files, CHAT), .letter = 'f',
     .help = "A document to put before the first message"},
    {FLAG("encoding", "NAME", TEXT, encoding, RUN | CHAT), .help = ENCODING_HELP},
    {FLAG("image", "FILE", TEXTS, media, RUN | CHAT),
     .help =
         "A picture to go with the first message: JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF"},
    {FLAG("audio", "FILE", TEXTS, media, RUN | CHAT),
     .help =
         "A recording to go with the first message: WAV, FLAC, MP3, Ogg, AAC, M4A, MP4 or WebM"},
    {FLAG("image-detail", "DETAIL", CHOICE, image_detail, RUN | CHAT), .choices = details,
     .preset = "auto", .help = "How many tokens pictures get; low is much quicker"},
    {FLAG("system", "TEXT", TEXT, system, RUN | CHAT), .least = -1,
     .help = "The system message (default: the template's)"},
    {FLAG("max-tokens", "N", INT, max_tokens, RUN | CHAT), .letter = 'n', .most = INT32_MAX,
     .aliases = {"max-completion-tokens"},
     .help = "The longest reply (default: to the end of the context)"},
    {FLAG("temperature", "X", FLOAT, temperature, RUN | CHAT), .most = 100,
     .help = "0 takes the likeliest token (default: the model's)"},
    {FLAG("top-k", "N", INT, top_k, RUN | CHAT), .most = INT32_MAX,
     .help = "Keep the N likeliest tokens; 0 is off (default: the model's)"},
    {FLAG("top-p", "X", FLOAT, top_p, RUN | CHAT), .most = 1,
     .help = "Keep the likeliest tokens up to this mass; 1 is off (default: the model's)"},
    {FLAG("min-p", "X", FLOAT, min_p, RUN | CHAT), .most = 1,
     .help = "Drop tokens below this share of the likeliest; 0 is off (default: the model's)"},
    {FLAG("repetition-penalty", "X", FLOAT, repetition_penalty, RUN | CHAT), .least = 0.01,
     .most = 100, .help = "Against tokens in the prompt or reply; 1 is off (default: the model's)"},
    {FLAG("presence-penalty", "X", FLOAT, presence_penalty, RUN | CHAT), .least = -2, .most = 2,
     .preset = "0", .help = "Against tokens that the reply has used"},
    {FLAG("frequency-penalty", "X", FLOAT, frequency_penalty, RUN | CHAT), .least = -2, .most = 2,
     .preset = "0", .help = "The same, once for each use"},
    {FLAG("seed", "N", SEED, seed, RUN | CHAT),
     .help = "The same seed gives the same reply (default: drawn for each reply)"},
    {FLAG("stop", "TEXT", TEXTS, stops, RUN | CHAT), .help = "End the reply before this text"},
    {FLAG("json-schema", "FILE", TEXT, schema_path, RUN),
     .help = "Answer with JSON that is valid under this schema"},
    {FLAG("ignore-eos", NULL, SWITCH, ignore_end, RUN | CHAT),
     .help = "Go on past the model's end token"},
    {FLAG("stats", NULL, SWITCH, stats, RUN | CHAT),
     .help = "Report tokens and speed even if standard error is not a terminal"},
    {0},
};

static const rp_flag bench_flags[] = {
    {FLAG("tests", "TEST,...", CHOICES, tests, SPEED), .choices = tests,
     .help = "Tests to run (by default the first three, unless --concurrency or --shared-prefix is "
             "given)"},
    {FLAG("depths", "N,...", INTS, depths, SPEED), .aliases = {"depth"}, .least = 8,
     .most = 1 << 24, .preset = "128,1024", .help = "Lengths of the prompt, in tokens"},
    {FLAG("tokens", "N", INT, n_tokens, SPEED), .letter = 'n', .least = 4, .most = 1 << 20,
     .preset = "64", .help = "Tokens in each reply of decode, streams and shared"},
    {FLAG("concurrency", "N,...", INTS, concurrency, SPEED), .least = 1, .most = RP_MAX_WAITING,
     .help = "Run streams: decode N separate prompts at once, beside one alone"},
    {FLAG("shared-prefix", "N", INT, n_questions, SPEED), .least = 1, .most = RP_MAX_WAITING,
     .help = "Run shared: send N questions at once on one cold context"},
    {FLAG("repeat", "N", INT, n_repeats, SPEED), .letter = 'r', .least = 1, .most = 1000,
     .preset = "3", .help = "Rounds; the best one counts"},
    {FLAG("cold-repeat", "N", INT, n_cold_repeats, SPEED), .least = 1, .most = 1000,
     .help = "Only the first N rounds prefill; the rest reuse the last prompt (default: all)"},
    {FLAG("file", "FILE", TEXTS, files, SPEED), .letter = 'f',
     .help = "Take the prompts from this text, not from random tokens"},
    {FLAG("limits", NULL, SWITCH, limits, SPEED),
     .help = "Measure this machine's integer peak and bandwidth, and each local result's share"},
    {FLAG("profile", NULL, SWITCH, profile, SPEED),
     .help = "Show where the local engine's time goes, by operation"},
    {FLAG("context-tokens", "N,...", INTS, depths, LOAD), .aliases = {"limit_context_tokens"},
     .least = 64, .most = 1 << 24, .preset = "10000", .help = "Sizes of the shared context"},
    {FLAG("requests", "N", INT, n_requests, LOAD), .least = 1, .most = RP_MAX_WAITING,
     .preset = "100", .help = "Requests in the load; they take the questions in turn"},
    {FLAG("tokens", "N", INT, n_tokens, LOAD), .letter = 'n', .least = 2, .most = 1 << 20,
     .preset = "50", .help = "Tokens in each reply"},
    {FLAG("repeat", "N", INT, n_repeats, LOAD), .letter = 'r', .most = 1000, .preset = "3",
     .help = "New questions sent alone after the load; the best one counts"},
    {FLAG("file", "FILE", TEXTS, files, LOAD), .letter = 'f',
     .help = "The text (default: Don Quixote)"},
    {FLAG("encoding", "NAME", TEXT, encoding, BENCH), .help = ENCODING_HELP},
    {FLAG("question", "TEXT", TEXTS, questions, LOAD),
     .help = "A question on the text (default: ten that are built in)"},
    {FLAG("facts", "N", INT, n_facts, LOAD), .least = 1, .most = 64,
     .help = "Plant this many facts through the text, ask about them, and score the replies"},
    {FLAG("write-dataset", "FILE", TEXT, dataset_path, LOAD),
     .help = "Write the requests for another client, and measure nothing; - is standard output"},
    {FLAG("dataset-format", "FORMAT", CHOICE, dataset_format, LOAD), .choices = dataset_formats,
     .preset = "jsonl", .help = "For --write-dataset"},
    {FLAG("seed", "N", SEED, seed, BENCH),
     .help = "Decides the prompts (default: drawn, so that no server has seen them)"},
    {FLAG("json", NULL, SWITCH, json, BENCH), .help = "Print JSON, not a table"},
    {FLAG("save", "FILE", TEXT, save_path, BENCH),
     .help = "Keep the JSON in this file too, after each measurement"},
    {0},
};

static const rp_flag target_flags[] = {
    {FLAG("url", "[NAME=]URL", TEXTS, urls, BENCH),
     .help = "An OpenAI-compatible server to measure too"},
    {FLAG("no-local", NULL, SWITCH, no_local, BENCH), .help = "Leave the local engine out"},
    {FLAG("model_name", "NAME", TEXT, model_name, BENCH),
     .help = "The model to ask the servers for (default: the first that each lists)"},
    {FLAG("api-key", "KEY", TEXT, url_key, BENCH), .help = "Sent to every --url"},
    {FLAG("no-load", "NAME[=N]", TEXTS, no_loads, LOAD),
     .help = "Send this target one cold request in place of the load, from N tokens up"},
    {FLAG("timeout", "SECONDS", INT, timeout, BENCH), .least = 1, .most = 1 << 20,
     .preset = "43200", .help = "The longest wait for one request, its time in a queue included"},
    {0},
};

static const rp_flag eval_flags[] = {
    {FLAG("file", "FILE", TEXTS, files, EVAL), .letter = 'f',
     .help = "The text, which piped input follows (default: Don Quixote)"},
    {FLAG("encoding", "NAME", TEXT, encoding, EVAL), .help = ENCODING_HELP},
    {FLAG("tests", "TEST,...", CHOICES, tests, EVAL), .choices = eval_tests,
     .help = "What to measure (by default all)"},
    {FLAG("weight-format", "FORMAT,...", CHOICES, weight_formats, EVAL), .choices = weight_formats,
     .help = "Weight formats to compare; shift and eviction use the first (by default all)"},
    {FLAG("kv-cache-precision", "FORMAT,...", CHOICES, kv_formats, EVAL), .choices = kv_formats,
     .help = "KV formats to compare; shift and eviction use the first (by default all)"},
    {FLAG("kv-budget", "N,...", INTS, kv_budgets, EVAL), .most = INT32_MAX,
     .help =
         "Budgets for eviction and recall; 0 is none (default: a half and a quarter of the depth)"},
    {FLAG("facts", "N", INT, n_facts, EVAL), .least = 1, .most = 64,
     .help = "Facts that recall plants through each prompt (default: 8, or one in 32 tokens if "
             "that is fewer)"},
    {FLAG("depth", "N", INT, depth, EVAL), .least = 128, .most = 1 << 24, .preset = "1024",
     .help = "Tokens in the prompt, before the edit"},
    {FLAG("tokens", "N", INT, n_scored, EVAL), .letter = 'n', .least = 1, .most = 1 << 20,
     .preset = "64", .help = "Tokens of the text that are scored after each prompt"},
    {FLAG("samples", "N", INT, n_samples, EVAL), .least = 1, .most = 10000, .preset = "4",
     .help = "Prompts, spread over the text"},
    {FLAG("edits", "EDIT,...", CHOICES, edits, EVAL), .choices = rp_edit_choices,
     .help = "Kinds of edit (by default all)"},
    {FLAG("turns", "N,...", INTS, turns, EVAL), .least = 1, .most = 1 << 20, .preset = "1,32",
     .help = "Turns of rolling; each drops the oldest sixteenth and adds a new one"},
    {FLAG("cache-reuse", "N,...", INTS, least_runs, EVAL), .most = INT32_MAX, .preset = "32",
     .help = "Least runs of tokens to shift, each with rows of its own; 0 is off"},
    {FLAG("seed", "N", SEED, seed, EVAL),
     .help = "Decides where the prompts and the edits fall (default: 0)"},
    {FLAG("json", NULL, SWITCH, json, EVAL), .help = "Print JSON, with every sample"},
    {0},
};

static const rp_flag engine_flags[] = {
    {FLAG("ctx-size", "N", INT, context_size, COMPUTE), .letter = 'c', .aliases = {"max-model-len"},
     .most = 1 << 30, .help = "Tokens in one sequence (default: the model's)"},
    {FLAG("threads", "N", INT, n_threads, COMPUTE), .letter = 't', .least = 1,
     .most = RP_MAX_THREADS,
     .help = "Threads (default: physical cores within the affinity mask and the cgroup's quota)"},
    {FLAG("isa", "ISA", CHOICE, isa, COMPUTE), .choices = isas, .preset = "auto",
     .help = "The instruction set; all give the same bits"},
    {FLAG("device", "DEVICE", DEVICE, device, ENGINE | PULL), .aliases = {"target_device"},
     .choices = devices, .preset = "cpu",
     .help = "Where the model runs (`reprise devices` lists all the names)"},
    {FLAG("weight-format", "FORMAT", CHOICE, weight_format, ENGINE), .choices = weight_formats,
     .preset = "auto",
     .help = "How weights are stored; auto is int8, but keeps tensors that have fewer bits"},
    {FLAG("kv-cache-precision", "FORMAT", CHOICE, kv_format, ENGINE), .choices = kv_formats,
     .preset = "u8", .help = "How keys and values are stored"},
    {FLAG("cache-size", "SIZE", SIZE, cache_bytes, ENGINE),
     .help = "The bound on all KV, such as 512M; a bare number is GiB (default: half of the "
             "memory left after the weights, taken as needed)"},
    {FLAG("reuse", "MODE", CHOICE, reuse, ENGINE), .choices = reuses, .preset = "exact",
     .help =
         "How requests use the cache; shift also reuses text that has moved, which is approximate"},
    {FLAG("enable_prefix_caching", "BOOL", CHOICE, reuse, ENGINE), .choices = prefix_caching,
     .help = "Another way to set --reuse"},
    {FLAG("cache-reuse", "N", INT, least_run, ENGINE), .most = INT32_MAX,
     .help =
         "--reuse shift, for runs of at least N tokens; 0 is off (--reuse shift alone takes 32)"},
    {FLAG("allow-shift", NULL, SWITCH, allow_shift, SERVE),
     .help = "Requests may ask for shift though it is not the default"},
    {FLAG("overflow", "MODE", CHOICE, prune, SERVE | CHAT | RUN), .choices = overflows,
     .help = "What a conversation that outgrows the context gets (by default an error, but `chat` "
             "drops its oldest turns)"},
    {FLAG("kv-budget", "N", INT, kv_budget, ENGINE), .most = INT32_MAX,
     .help = "Keep at most N tokens of KV for a reply, which is approximate; 0 is off"},
    {FLAG("num-assistant-tokens", "N", INT, draft_tokens, SPEED), .most = RP_MAX_DRAFT_TOKENS,
     .preset = "0", .help = "Tokens that prompt lookup may draft; replies that loop flatter it"},
    {FLAG("num-assistant-tokens", "N", INT, draft_tokens, ENGINE & ~SPEED),
     .most = RP_MAX_DRAFT_TOKENS, .preset = "15",
     .help = "The most tokens that are drafted in one step; 0 is off"},
    {FLAG("max-ngram-size", "N", INT, draft_ngram, ENGINE), .least = 1, .most = RP_MAX_DRAFT_NGRAM,
     .preset = "3", .help = "The longest run of tokens that prompt lookup searches for"},
    {FLAG("max-batch-tokens", "N", INT, max_batch_tokens, ENGINE),
     .aliases = {"max_num_batched_tokens"}, .least = 1, .most = RP_MAX_BATCH_TOKENS, .lowers = true,
     .help = "The most tokens in one step"},
    {FLAG("max-seqs", "N", INT, max_sequences, ENGINE), .aliases = {"max_num_seqs"}, .least = 1,
     .most = RP_MAX_BATCH_TOKENS, .help = "The most sequences in one step"},
    {0},
};

static const rp_flag tier_flags[] = {
    {FLAG("cache-dir", "FOLDER", TEXT, cache_folder, TIERS),
     .help = "Keep the cache in this folder too, so that it outlives the process"},
    {FLAG("cache-dir-size", "SIZE", SIZE, cache_folder_bytes, TIERS),
     .help = "The bound on that folder; a bare number is GiB (default: 16G)"},
    {FLAG("cache-url", "URL", TEXT, cache_url, TIERS),
     .help = "Share the cache through Valkey or Redis: valkey://[USER:PASSWORD@]HOST[:PORT][/DB]"},
    {FLAG("cache-password-file", "FILE", TEXT, cache_password_path, TIERS | CACHE),
     .help = "The password for --cache-url (default: $REPRISE_CACHE_PASSWORD)"},
    {FLAG("cache-dir", "FOLDER", TEXT, cache_folder, CACHE), .help = "A folder with stored pages"},
    {FLAG("cache-url", "URL", TEXT, cache_url, CACHE), .help = "A server with stored pages"},
    {FLAG("only", "PART", CHOICE, only, CACHE), .choices = cache_parts,
     .help = "Leave the rest out; stale is the packed weights that no start will use"},
    {0},
};

static const rp_flag general_flags[] = {
    {FLAG("help", NULL, SWITCH, help, ALL | CACHE | DEVICES), .letter = 'h',
     .help = "Print this help"},
    {FLAG("version", NULL, SWITCH, version, ALL | CACHE | DEVICES), .help = "Print the version"},
    {0},
};

const rp_flag_group rp_flag_groups[] = {
    {"Model", model_flags},     {"Server", server_flags},
    {"Request", request_flags}, {"Measurement", bench_flags},
    {"Targets", target_flags},  {"Evaluation", eval_flags},
    {"Engine", engine_flags},   {"Tiers", tier_flags},
    {"General", general_flags}, {0},
};
