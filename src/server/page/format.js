// Numbers as people read them.

export const number = (value, maximumFractionDigits = 0) =>
    value.toLocaleString("en", { maximumFractionDigits });

export const count = (value, one, many = `${one}s`) =>
    `${number(value)} ${value === 1 ? one : many}`;

export const brief = (value) => value.toLocaleString("en", { notation: "compact" });

/** Rounds down, so that 100% means all. */
export const percent = (part, whole) => `${whole ? Math.floor((100 * part) / whole) : 0}%`;

export function bytes(size) {
    const units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
    let unit = 0;
    for (; size >= 1024 && unit < units.length - 1; unit++) size /= 1024;
    return `${number(size, size < 100 ? 1 : 0)}\u00a0${units[unit]}`;
}

export const duration = (ms) =>
    ms < 1000 ? `${number(ms)}\u00a0ms` : `${number(ms / 1000, 1)}\u00a0s`;
