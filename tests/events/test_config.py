import pytest

from stream_ts.errors import StreamTsError
from stream_ts.events.config import load_experiments

FILE = """
[experiments.home]
arms = ["red", 7]
window = "90s"
prior = [2, 50]

[experiments."café ads".arms]
a = { value = 2 }
b = {}

[sources.clicks]
topic = "clicks"
type = "click"
fields = { experiment = "page", id = "id" }
"""


@pytest.mark.parametrize("saved", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")])
def test_experiments_are_read_however_the_file_was_saved(tmp_path, saved):
    path = tmp_path / "ads.toml"
    path.write_bytes(saved.encode())
    home, ads = load_experiments(path)
    assert (list(home.arm_map()), home.window_ms(), home.prior) == (["red", "7"], 90_000, (2, 50))
    assert (ads.experiment, ads.arm_map()["a"].value) == ("café ads", 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[experiments.a]\narms = [", "not valid TOML"),
        ("[experiments.a]\narms =\xa0[1]".encode(), r"line 2.*'arms =\\xa0\[1\]'"),
        (b"[experiment.a]\narms = [1]", "'experiment' at its top level"),
        (b"[experiments]\narms = [1]", r"headed \[experiments.NAME\]"),
        (b"[[experiments]]\narms = [1]", r"headed \[experiments.NAME\]"),
        (b"[experiments.a]\narms = [1]\nwindw = 1", r"a\]: windw is not a setting.*write window"),
        (b"[experiments.a]\narms = [1]\nwindow = 'soon'", r"a\]: window must be"),
        (b"[experiments.a]\narms = [1]\nfloor = nan", "floor"),
        (b"[experiments.a]\nwindow = 1", "arms is missing"),
        ("[experiments.a]".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, content, message):
    path = tmp_path / "ads.toml"
    path.write_bytes(content)
    with pytest.raises(StreamTsError, match=f"ads.toml.*{message}"):
        load_experiments(path)
