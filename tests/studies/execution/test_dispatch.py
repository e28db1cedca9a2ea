import pytest

from cluster.work import Resources
from studies.execution.assignment import Outcome
from studies.execution.dispatch import Dispatcher
from studies.plan.schedule import MOST_LOSSES
from studies.shipping.bundle import Delivery
from studies.store.records import Record, write_record

GPU_NODE, GPU_WORKER = Resources(8, 1), Resources(1, 1)


def dispatcher_of(session, node):
    return Dispatcher(session.schedule, [node], Delivery(None, {}))


def done(job, **fields):
    return [
        Outcome(t.run_id, Record(run_id=t.run_id, status="done", attempt="0"), **fields) for t in job.tasks
    ]


@pytest.fixture
def dispatcher(lab):
    """Twelve training runs on a GPU node, whose data is ready."""
    lab.write("study.yaml", "extends: quickstart")
    found = dispatcher_of(lab.session(), GPU_NODE)
    assert found.take(GPU_WORKER, 1) is None
    assert found.demand()[GPU_WORKER] == (0, 12)
    while job := found.take(Resources(1), 1):
        found.complete(job, done(job))
    return found


def test_packs_are_even_and_split_for_free_workers(dispatcher):
    assert len(dispatcher.take(GPU_WORKER, 1).tasks) == 6
    assert [len(dispatcher.take(GPU_WORKER, free).tasks) for free in (3, 2, 1)] == [2, 2, 2]


def test_packs_follow_the_measured_memory(dispatcher):
    job = dispatcher.take(GPU_WORKER, 1)
    dispatcher.complete(job, done(job, gpu_share=0.25 * len(job.tasks)))
    assert len(dispatcher.take(GPU_WORKER, 1).tasks) == 3


def test_a_pack_that_runs_out_of_memory_splits_and_loses_no_run(dispatcher):
    computed = []
    while job := dispatcher.take(GPU_WORKER, 1):
        fits = len(job.tasks) <= 2
        computed += job.tasks * fits
        dispatcher.complete(
            job, done(job) if fits else [Outcome(t.run_id, needs_room=True) for t in job.tasks]
        )
    assert len(computed) == len(set(computed)) == 12
    assert dispatcher.finished


def test_a_users_function_has_a_gpu_to_itself(lab):
    lab.write("train.py", "import torch\ndef train(config, run): pass")
    lab.study()
    assert len(dispatcher_of(lab.session(), GPU_NODE).take(GPU_WORKER, 1).tasks) == 1


@pytest.mark.parametrize(("seeds", "cores"), [(1, 8), (3, 2), (20, 1)])
def test_a_run_takes_one_core_unless_cores_would_stand_idle(lab, seeds, cores):
    lab.write("train.py", "def train(config, run): pass")
    lab.study(seeds=seeds)
    assert list(dispatcher_of(lab.session(), Resources(8)).demand()) == [Resources(cores)]


def test_a_run_that_keeps_killing_its_worker_fails(lab):
    lab.write("train.py", "def train(config, run): pass")
    lab.study(seeds=1)
    session = lab.session()
    found = dispatcher_of(session, Resources(1))
    for _ in range(MOST_LOSSES):
        found.lose(found.take(Resources(1), 1), "segmentation fault")
    assert found.finished
    assert "segmentation fault" in next(iter(session.schedule.failed.values()))


def test_a_run_that_checkpoints_between_its_losses_goes_on(lab):
    lab.write("train.py", "def train(config, run): pass")
    lab.study(seeds=1)
    session = lab.session()
    found = dispatcher_of(session, Resources(1))
    for _ in range(3 * MOST_LOSSES):
        work = found.take(Resources(1), 1)
        write_record(session.plan.store.disk, Record(run_id=work.tasks[0].run_id, status="checkpoint"))
        found.lose(work, "pre-empted")
    assert not session.schedule.failed
    assert found.take(Resources(1), 1)


@pytest.mark.parametrize(("helper", "gpus"), [("import torch.nn", 1), ("import sklearn", 0)])
def test_a_function_takes_a_gpu_if_its_own_modules_import_a_library_for_one(lab, helper, gpus):
    lab.write("train.py", "from parts import helper\ndef train(config, run): pass")
    lab.write("parts/helper.py", helper)
    lab.write("other.py", "import torch")
    lab.study()
    assert list(dispatcher_of(lab.session(), GPU_NODE).demand()) == [Resources(1, gpus)]
