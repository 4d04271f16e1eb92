// What outlives a reload. It goes with the tab, and servers under other prefixes have their own.

const entry = (name) => `reprise:${location.pathname}:${name}`;

export function load(name, otherwise) {
    try {
        return JSON.parse(sessionStorage.getItem(entry(name))) ?? otherwise;
    } catch {
        return otherwise;
    }
}

/** False if the browser has no room, or forbids it. An older value is gone either way. */
export function save(name, value) {
    try {
        sessionStorage.removeItem(entry(name));
        sessionStorage.setItem(entry(name), JSON.stringify(value));
        return true;
    } catch {
        return false;
    }
}
