// The server's routes. Every failure is an Error whose message is fit to show.

import { askForKey, currentKey } from "./key.js";

async function refusal(response) {
    const body = await response.json().catch(() => null); // a proxy's is not JSON
    const message = body?.error?.message ?? `The server answered with status ${response.status}.`;
    return Object.assign(new Error(message), { status: response.status });
}

/** With `ask`, a 401 opens the key's dialog and the request is made again. */
async function request(path, { ask = true, ...options } = {}) {
    for (;;) {
        const key = currentKey();
        // Not Authorization, which a reverse proxy may want for a password of its own.
        const headers = key ? { "x-api-key": key } : {};
        if (options.body) headers["Content-Type"] = "application/json";
        const response = await fetch(path, { ...options, headers }).catch(() => {
            throw new Error("The server cannot be reached.");
        });
        if (response.ok) return response;
        const error = await refusal(response);
        if (error.status !== 401) throw error;
        if (key !== currentKey()) continue;
        const reason = key ? "The server does not know that key." : "This server needs a key.";
        if (!ask || !(await askForKey(reason))) throw error;
    }
}

export const readModel = async () => (await (await request("v1/models")).json()).data[0];

export const readCache = async () => (await request("cache", { ask: false })).json();

/** Each sample under its name and labels, without "reprise_". */
export async function readMetrics() {
    const text = await (await request("metrics", { ask: false })).text();
    const samples = [...text.matchAll(/^reprise_(\S+) (\S+)$/gm)];
    return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
}

async function* lines(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
        const { value, done } = await reader.read().catch(() => ({ done: true }));
        if (done) return;
        const whole = (rest + value).split("\n");
        rest = whole.pop();
        yield* whole;
    }
}

/** Yields {progress: {phase, done, total}, cache} for a comment, and
 * {text, reasoning, finish, cache, timings} for a chunk. Any member may be undefined. */
export async function* streamChat(fields, signal) {
    const stream_options = { include_progress: true };
    const body = JSON.stringify({ ...fields, stream: true, stream_options });
    const response = await request("v1/chat/completions", { method: "POST", body, signal });
    let complete = false;
    for await (const line of lines(response)) {
        const comment = /^: (\w+) (\d+)\/(\d+)(?: (\{.*))?/.exec(line);
        if (comment) {
            const [, phase, done, total, report = "{}"] = comment;
            const progress = { phase, done: Number(done), total: Number(total) };
            yield { progress, cache: JSON.parse(report).cache };
        } else if (line.startsWith("data: [DONE]")) {
            complete = true;
        } else if (line.startsWith("data: ")) {
            const { error, choices, cache, timings } = JSON.parse(line.slice(6));
            if (error) throw new Error(error.message);
            const { delta, finish_reason: finish } = choices[0] ?? {};
            const [text, reasoning] = [delta?.content, delta?.reasoning_content];
            yield { text, reasoning, finish, cache, timings };
        }
    }
    if (!complete) throw new Error("The connection ended before the reply did.");
}
