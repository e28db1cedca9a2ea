import csv
import io

from torch.utils.tensorboard import SummaryWriter

from studies.logs.events import EventFile
from studies.logs.files import LogFiles
from studies.logs.logbook import Kind, Logbook, LogEntry, LogSource


def following(folder, began=0.0):
    (folder / "calls").touch()
    files, logbook = LogFiles(folder / "calls", began), Logbook()

    def look():
        files.notice(sorted(map(str, folder.rglob("*"))))
        logbook.add_all(files.read())
        return logbook

    return look


def test_an_event_that_is_half_written_waits(tmp_path):
    with SummaryWriter(tmp_path / "log") as writer:
        writer.add_scalar("a", 0.5, 3)
        writer.add_scalar("b", 0.25, 4, new_style=True)
        writer.add_text("c", "no number")
    data, growing = next((tmp_path / "log").iterdir()).read_bytes(), tmp_path / "growing"
    file, found = EventFile(growing), []
    for size in range(len(data) + 1):
        growing.write_bytes(data[:size])
        found += [scalar[:3] for scalar in file.read()]
    assert found == [("a", 3, 0.5), ("b", 4, 0.25)]


def test_one_tag_in_two_folders_gives_two_metrics_and_hparams_add_none(tmp_path):
    for split, loss in (("train", 1), ("validation", 2)):
        with SummaryWriter(tmp_path / "logs" / split) as writer:
            writer.add_scalar("loss", loss, 1)
    with SummaryWriter(tmp_path / "other") as writer:
        writer.add_scalar("acc", 0.5, 1)
        writer.add_hparams({"lr": 0.1}, {"acc": 0.5})
    assert following(tmp_path)().results() == {"train/loss": 1, "validation/loss": 2, "acc": 0.5}


def test_events_from_before_the_run_are_not_its_own(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("copied", 1, 1, walltime=100)
        writer.add_scalar("own", 1, 1, walltime=300)
    assert following(tmp_path, began=200)().results() == {"own": 1}


def test_a_csv_that_is_written_anew_with_more_columns_is_read_once(tmp_path):
    rows, look = [{"step": 0, "loss": 3}, {"step": 1, "loss": 2}, {"step": 1, "val": 5}], following(tmp_path)
    for count in (1, 2, 3):
        text = io.StringIO()
        writer = csv.DictWriter(text, sorted({name for row in rows[:count] for name in row}))
        writer.writeheader()
        writer.writerows(rows[:count])
        (tmp_path / "metrics.csv").write_text(text.getvalue()[:-3])
        look()
        (tmp_path / "metrics.csv").write_text(text.getvalue())
    assert look().points() == [(0, "loss", 3), (1, "loss", 2), (1, "val", 5)]


def test_sources_that_disagree_are_named_and_rounding_is_no_disagreement():
    logbook = Logbook()
    logbook.add(LogEntry(LogSource(Kind.EVENTS), {"acc": 0.8537, "loss": 0.2}, 100))
    logbook.add(LogEntry(LogSource(Kind.DICTS), {"acc": 0.85, "loss": 0.7}))
    assert logbook.results() == {"acc": 0.85, "loss": 0.7}
    (warning,) = logbook.disagreements()
    assert "'loss'" in warning and "event files" in warning
