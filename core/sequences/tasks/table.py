"""The tasks by name. A new one also needs its name in `settings.TaskName`."""

from core.sequences.settings import TaskName
from core.sequences.tasks.base import Task
from core.sequences.tasks.classification import Classification
from core.sequences.tasks.complexity import Complexity
from core.sequences.tasks.continuation import Continuation
from core.sequences.tasks.contrastive_continuation import ContrastiveContinuation
from core.sequences.tasks.contrastive_unmasking import ContrastiveUnmasking
from core.sequences.tasks.nspp import NextPart
from core.sequences.tasks.similarity import Similarity
from core.sequences.tasks.unmasking import Unmasking

TASKS: dict[TaskName, type[Task]] = {
    "unmasking": Unmasking,
    "classification": Classification,
    "complexity": Complexity,
    "nspp": NextPart,
    "continuation": Continuation,
    "contrastive_unmasking": ContrastiveUnmasking,
    "contrastive_continuation": ContrastiveContinuation,
    "similarity": Similarity,
}
