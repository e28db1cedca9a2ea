import pytest

from cluster.work import Resources
from studies.execution import dispatch
from studies.execution.assignment import Outcome
from studies.execution.dispatch import Dispatcher
from studies.plan.schedule import MOST_LOSSES
from studies.shipping.bundle import Delivery
from studies.store.records import Record, write_record
from studies.store.running import heartbeat_path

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


def failed(job, error, **versions):
    record = Record(run_id="", status="failed", error=error, versions=versions)
    return [Outcome(t.run_id, record.model_copy(update={"run_id": t.run_id})) for t in job.tasks]


@pytest.mark.parametrize(
    "error",
    [
        "OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "AcceleratorError: CUDA error: out of memory",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes",
        "MemoryError: ",
        "its process was killed by SIGKILL, as when memory runs out",
        None,
    ],
)
def test_a_pack_that_runs_out_of_memory_splits_and_loses_no_run(dispatcher, error):
    sizes = []
    while job := dispatcher.take(GPU_WORKER, 1):
        sizes.append(len(job.tasks))
        if len(job.tasks) > 3 and error is None:
            dispatcher.lose(job, "its node ran out of memory")
        else:
            dispatcher.complete(job, done(job) if len(job.tasks) <= 3 else failed(job, error))
    assert sizes == [6, 3, 3, 3, 3]
    assert dispatcher.finished


def test_after_a_kernels_fault_each_run_goes_on_alone_and_the_culprit_plainly(dispatcher, caplog):
    culprit, error, plain = None, "AcceleratorError: CUDA error: an illegal memory access", []
    while job := dispatcher.take(GPU_WORKER, 1):
        culprit = culprit or job.tasks[0]
        plain += job.tasks * bool(job.variables)
        is_spoiled = culprit in job.tasks and job.variables != {"ABLATA_NO_FAST_PATH": error}
        dispatcher.complete(job, failed(job, error, fast_path="kernels") if is_spoiled else done(job))
    assert plain == [culprit]
    assert dispatcher.finished
    assert not dispatcher._schedule.failed
    assert caplog.text.count("illegal memory access") == 1


@pytest.mark.parametrize(("error", "tries"), [("diverged: DivergedError: nan", 1), ("KeyError: 'a'", 3)])
def test_a_runs_own_fault_fails_it(dispatcher, error, tries):
    starts = 0
    while job := dispatcher.take(GPU_WORKER, 1):
        starts += len(job.tasks)
        dispatcher.complete(job, failed(job, error, fast_path="graphs"))
    assert dispatcher.finished
    assert len(dispatcher._schedule.failed) == 12
    assert 12 * tries - 1 <= starts <= 12 * tries


def test_a_fallback_within_the_runs_is_said_once(dispatcher, caplog):
    while job := dispatcher.take(GPU_WORKER, 1):
        outcomes = done(job)
        for outcome in outcomes:
            outcome.record.versions["fast_path_fault"] = f"the kernels of {outcome.run_id} differ"
        dispatcher.complete(job, outcomes)
    assert caplog.text.count("the kernels of") == 1


def test_a_run_whose_node_is_cut_off_from_the_head_is_left_to_it_while_it_beats(lab, monkeypatch):
    for pause in ("UNREACHED_SECONDS", "BUCKET_SECONDS"):
        monkeypatch.setattr(dispatch, pause, -1)
    lab.write("train.py", "def train(config, run): pass")
    lab.study(seeds=1)
    session = lab.session()
    found = Dispatcher(session.schedule, [Resources(1)], Delivery(None, {}), sign="sign")
    work = found.take(Resources(1), 1)
    session.plan.store.disk.write(beat := heartbeat_path(work.tasks[0].run_id, found.driver), b".")
    found.lose(work, "its node was lost", may_go_on=True)
    found.tick([])
    assert found.take(Resources(1), 1) is None
    session.plan.store.disk.delete(beat)
    found.tick([])
    assert found.take(Resources(1), 1).tasks == work.tasks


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
