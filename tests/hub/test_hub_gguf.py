"""Naming a GGUF model on the hub as owner/name:TAG."""

import pytest
from hub.mock_hub import NAME, NEEDED, Hub

OFFLINE = {"HF_HUB_OFFLINE": "1"}
PARTS = [f"big files/m-Q8_0-0000{part}-of-00002.gguf" for part in (1, 2)]
FILES = [
    "mmproj-m-f16.gguf",
    "m-bf16.gguf",
    "m-UD-Q4_K_M.gguf",
    "m-Q4_K_M-00001-of-00002.gguf",
    "m-Q4_K_M.gguf",
    "m-Q4_K_M-00002-of-00002.gguf",
    "m.q4_k_s.gguf",
    "m-UD-Q5_K_XL.gguf",
    "1b-Q2_K.gguf",
    "13b-Q2_K.gguf",
    "../../../../escaped-Q3_K.gguf",
    *reversed(PARTS),
]


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as hub:
        hub.files = {name: name.encode() for name in FILES}
        yield hub


def resolve(hub, tag, *flags, **options):
    """The content of each file is its name."""
    return hub.resolve(*flags, model=f"{NAME}:{tag}", **options).read_text()


def test_a_tag_or_a_name_picks_one_model(hub):
    for tag, name in [
        ("q4_k_m", "m-Q4_K_M.gguf"),
        ("Q4_K_S", "m.q4_k_s.gguf"),
        ("UD-Q4_K_M", "m-UD-Q4_K_M.gguf"),
        ("Q5_K_XL", "m-UD-Q5_K_XL.gguf"),
        ("1B-Q2_K.gguf", "1b-Q2_K.gguf"),
    ]:
        assert resolve(hub, tag) == resolve(hub, tag, env=OFFLINE) == name
    assert len(list((hub.root / "blobs").iterdir())) == 5 + 1  # and the mmproj file
    for host in "hf.co", "https://huggingface.co":
        assert hub.resolve(model=f"{host}/{NAME}:Q4_K_M").read_text() == "m-Q4_K_M.gguf"


def test_a_tag_that_picks_none_or_several_says_what_there_is(hub):
    tags = "bf16, UD-Q4_K_M, Q4_K_M, q4_k_s, UD-Q5_K_XL, Q2_K, Q8_0\n"
    for tag in "Q4_K", "F16", "Q3_K":
        assert hub.refusal(model=f"{NAME}:{tag}").endswith(f"has no {tag}; it has: {tags}")
    assert "1b-Q2_K.gguf and 13b-Q2_K.gguf" in hub.refusal(model=f"{NAME}:Q2_K")
    assert "no such model" in hub.refusal(model="owner/typo:Q2_K")
    assert hub.refusal().endswith(f"one of these tags: {tags}")
    hub.files["config.json"] = b"{}"
    assert hub.refusal().endswith(f"one of these tags: {tags}")


def test_parts_in_a_folder_arrive_whole_and_huggingface_hub_finds_them(hub):
    from huggingface_hub import try_to_load_from_cache

    hub.body_faults[PARTS[1]] = [{"status": 400}]
    assert "HTTP 400" in hub.refusal(model=f"{NAME}:Q8_0")
    assert "no whole copy" in hub.refusal(model=f"{NAME}:Q8_0", env=OFFLINE)
    assert resolve(hub, "Q8_0") == PARTS[0]
    hub.requests.clear()
    assert resolve(hub, "Q8_0") == resolve(hub, PARTS[0]) == PARTS[0] and hub.requests == []
    for name in PARTS:
        with open(try_to_load_from_cache(NAME, name, hub.root.parent)) as file:
            assert file.read() == name


def test_a_newer_commit_loses_nothing_that_is_cached(hub):
    resolve(hub, "Q4_K_M")
    hub.commit, hub.files["m-Q4_K_M.gguf"] = "d" * 40, b"newer"
    hub.files |= NEEDED
    folder = hub.resolve()
    assert resolve(hub, "Q4_K_M", env=OFFLINE) == "m-Q4_K_M.gguf"
    hub.commit = "e" * 40
    assert resolve(hub, "Q4_K_M", "--refresh") == resolve(hub, "Q4_K_M") == "newer"
    assert hub.resolve(env=OFFLINE) == folder
    hub.route_faults["m-Q4_K_M.gguf"] = [lambda handler: handler.reply(503, {"Retry-After": 0})] * 6
    assert resolve(hub, "Q4_K_M", "--refresh") == "newer" and "cached copy" in hub.stderr


def test_a_list_that_is_refused_for_now_is_not_taken_for_a_missing_file(hub):
    resolve(hub, "Q4_K_M")
    hub.list_status = 429
    assert "HTTP 429 for the list of files" in hub.refusal(model=f"{NAME}:Q4_K_S")
    assert resolve(hub, "Q4_K_M", "--refresh") == "m-Q4_K_M.gguf" and "cached copy" in hub.stderr


def test_a_mirror_without_lists_is_asked_for_the_usual_names(hub):
    hub.mirror, hub.list_status = True, 403
    hub.files["model.Q6_K.gguf"] = b"guessed"
    assert resolve(hub, "q6_k") == "guessed"
    assert resolve(hub, PARTS[1]) == PARTS[0]
    assert "lists no files" in hub.refusal(model=f"{NAME}:Q4_K_S")


COMPANIONS = [
    "imatrix.gguf",
    "imatrix_unsloth.gguf",
    "m-BF16-imatrix.gguf",
    "m.imatrix.gguf",
    "MTP/mtp-m-Q8_0.gguf",
    *(f"{kind}-m-Q4_K_M.gguf" for kind in ["mtp", "eagle3", "dflash", "DSpark", "imatrix"]),
]


def test_companions_are_not_models(hub):
    hub.files = {name: name.encode() for name in COMPANIONS}
    assert "has no GGUF model" in hub.refusal(model=f"{NAME}:Q4_K_M")
    for name in COMPANIONS:  # into the cache, as llama.cpp would put them
        assert resolve(hub, name) == resolve(hub, name, env=OFFLINE) == name
    assert "no whole copy" in hub.refusal(model=f"{NAME}:Q4_K_M", env=OFFLINE)
    hub.files |= {name: name.encode() for name in ["m-Q4_K_M.gguf", "m-eagle3-Q4_K_M.gguf"]}
    assert resolve(hub, "Q4_K_M") == resolve(hub, "Q4_K_M", env=OFFLINE) == "m-Q4_K_M.gguf"
    assert hub.refusal(model=f"{NAME}:Q8_0").endswith("it has: Q4_K_M\n")


@pytest.mark.parametrize(
    "name",
    ["m-imatrix-Q4_K_M.gguf", "m-Q4_K_M-imatrix.gguf", "m-MTP-Q4_K_M.gguf", "smtp-m-Q4_K_M.gguf"],
)
def test_a_model_may_have_a_companions_word_in_its_name(hub, name):
    hub.files = {name: name.encode() for name in [name, *COMPANIONS]}
    assert resolve(hub, "Q4_K_M") == resolve(hub, "Q4_K_M", env=OFFLINE) == name
