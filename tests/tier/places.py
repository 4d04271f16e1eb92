"""Where pages are stored, as a test can see and damage them; and requests with checked bits."""

from server.wire import TEXT, metrics, text, wait_for

PAGE = 64


class Disk:
    name = "disk"

    def __init__(self, folder):
        self.folder = folder
        self.flags = ("--cache-dir", folder)

    def items(self, ending=".page"):
        return {path.name: path.read_bytes() for path in self.folder.glob("*" + ending)}

    def put(self, name, data):
        (self.folder / name).write_bytes(data)

    def remove(self, name):
        (self.folder / name).unlink()

    def in_order(self):
        """The pages, the most recently used first."""
        paths = sorted(self.folder.glob("*.page"), key=lambda path: -path.stat().st_mtime_ns)
        return [path.name for path in paths]

    def size(self):
        return sum(path.stat().st_size for path in self.folder.iterdir())


class Remote:
    name = "valkey"

    def __init__(self, server):
        self.server = server
        self.flags = ("--cache-url", server.url)

    def items(self, ending=".page"):
        keys = self.server.ask("KEYS", "reprise:*" + ending)
        return {key.decode()[8:]: self.server.ask("GET", key) for key in keys}

    def put(self, name, data):
        self.server.ask("SET", "reprise:" + name, data)

    def remove(self, name):
        self.server.ask("DEL", "reprise:" + name)


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else None


def send(server, prompt, key=None, **fields):
    return server.call(TEXT, text(prompt, logprobs=2, ignore_eos=True) | fields, bearer(key))


class Cold:
    """Compares replies with those of a server that has no cache."""

    def __init__(self, server):
        self.server, self.known = server, {}

    def check(self, reply, prompt, **fields):
        """Returns the reply's reused tokens."""
        question = repr((prompt, fields))
        if question not in self.known:
            self.known[question] = send(self.server, prompt, **fields)["choices"]
        assert reply["choices"] == self.known[question]
        assert reply["cache"]["exact"]
        return reply["cache"]["prefix_tokens"]

    def hit(self, server, prompt, key=None, salt=None, **fields):
        reply = send(server, prompt, key, cache_salt=salt, **fields)
        return self.check(reply, prompt, **fields)


def figures(server, place, key=None):
    ending = f'{{tier="{place.name}"}}'
    return {
        name.removeprefix("tier_").removesuffix(ending).removesuffix("_total"): value
        for name, value in metrics(server, bearer(key)).items()
        if name.endswith(ending)
    }


def settled(server, place, key=None):
    """The tier's figures, once it has nothing left to write."""
    return wait_for(lambda: (now := figures(server, place, key))["pending_pages"] == 0 and now)
