// The server's memory and its totals, from /metrics. A figure that the server lacks is left out.

import { bar, legend } from "./bar.js";
import { byId, element, fill, setText } from "./dom.js";
import { bytes, number, percent } from "./format.js";
import { tokenShares } from "./report.js";

const line = (name, value) =>
    element("p", { class: "line" }, element("span", {}, name), element("span", {}, value));

function gauge(name, used, limit, shares = [{ kind: "reused", value: used }]) {
    if (!limit) return null;
    return element("div", { class: "gauge" },
        line(name, `${bytes(used)} of ${bytes(limit)}`),
        bar(shares, limit),
        shares.length > 1 && legend(shares));
}

export function showMemory(metrics) {
    const { kv_used_bytes: used, kv_active_bytes: active, peak_resident_bytes: peak } = metrics;
    const share = (kind, value, name) => ({ kind, value, text: `${bytes(value)} ${name}` });
    fill(byId("memory"),
        gauge("KV cache", used, metrics.kv_limit_bytes,
            [share("reused", Math.max(0, used - active), "kept"), share("computed", active, "in use")]),
        peak > 0 && line("Peak of the whole process", bytes(peak)));
}

export function showTotals(metrics) {
    const from = (source) => metrics[`prompt_tokens_total{source="${source}"}`];
    const [prefix, shifted, computed] = ["prefix", "shifted", "computed"].map(from);
    const shares = tokenShares({ prefix_tokens: prefix, shifted_tokens: shifted, computed_tokens: computed });
    const { requests_running: running, requests_waiting: waiting } = metrics;
    setText(byId("requests"), `${number(running)} running, ${number(waiting)} waiting`);
    fill(byId("totals"), element("div", { class: "gauge" },
        line("Tokens from the cache", percent(prefix + shifted, prefix + shifted + computed)),
        bar(shares),
        legend(shares)));
}
