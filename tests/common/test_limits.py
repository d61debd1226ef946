import json
import re
import sys
from pathlib import Path

import openpyxl
import pytest

from ddpg.common import limits, spreadsheets
from ddpg.common.tables import Table
from ddpg.compiler.library import MOST_CACHED
from ddpg.errors import InputError
from ddpg.plotting.score_files import read_scores
from tests.helpers import ROOT, finish, spawn


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on a process's memory")
def test_a_file_past_a_limit_is_refused_within_a_cap_on_memory_and_time():
    out, _ = finish(spawn(Path(__file__).with_name("oversized.py")))
    for file in filter(Path.is_file, Path().iterdir()):
        file.unlink()
    outcomes = json.loads(out)
    assert len(outcomes) > 30
    assert {name: said for name, (words, said) in outcomes.items() if words not in said} == {}


def test_the_docs_state_each_limit():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    stated = [int(number.replace(",", "")) for number in re.findall(r"\| ([\d,]+) [a-z ]+ \|", page)]
    assert stated == [value for name, value in vars(limits).items() if name.isupper()]
    assert f"newest {MOST_CACHED:,} kernels" in page


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_line_may_reach_its_limit_in_any_encoding(monkeypatch, encoding, end):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 10)
    Path("log.csv").write_bytes((f"x,note{end}1,12345678{end}2,\xe9{end}" + "\0" * 50).encode(encoding))
    assert Table("log.csv", ["x"]).numbers(["x"])["x"].tolist() == [1, 2]
    Path("log.csv").write_bytes(f"x,note{end}1,123456789{end}".encode(encoding))
    with pytest.raises(InputError, match="row 2: is longer than the limit of 10 "):
        Table("log.csv", ["x"])


def test_scores_in_json_may_be_one_long_line(monkeypatch):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 10)
    Path("scores.json").write_text(json.dumps([1.5] * 30))
    assert read_scores("scores.json").values.tolist() == [1.5] * 30


def test_only_filled_cells_count_towards_a_sheets_size(monkeypatch):
    monkeypatch.setattr(spreadsheets, "_BLOCK_BYTES", 50)
    monkeypatch.setattr(limits, "SHEET_CELLS", 3)
    book = openpyxl.Workbook()
    for value in ("score", 1, 2):
        book.active.append([value])
    book.active["XFD1048576"].number_format = "0.0"
    book.save("scores.xlsx")
    assert read_scores("scores.xlsx").values.tolist() == [1, 2]
    book.active["AB2"] = 1
    book.save("scores.xlsx")
    with pytest.raises(InputError, match="has 84 cells from A1 to AB3"):
        read_scores("scores.xlsx")
