"""The records in which an operation says what it will do. Planning starts no job and asks no server."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Generic, Mapping, NamedTuple, Sequence, TypeVar, Union

from _k8s_formula.host.upgrades import Waypoint
from _k8s_formula.operations import survey
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.operations.survey import Membership
from _k8s_formula.runner import clusters
from _k8s_formula.runner.clusters import Cluster
from _k8s_formula.runner.options import OperationOptions

if TYPE_CHECKING:
    from typing import Concatenate, ParamSpec

    _Arguments = ParamSpec("_Arguments")

_Options = TypeVar("_Options", bound=OperationOptions)
_Node = TypeVar("_Node", bound=Membership)


class Request(NamedTuple):
    """A function of the folder `operations` that a node is to run, and its arguments."""

    name: str
    arguments: Mapping[str, Any]


def request(
    function: Callable[Concatenate[StepContext, _Arguments], object],
    /,
    *args: _Arguments.args,
    **kwargs: _Arguments.kwargs,
) -> Request:
    """Return the request for a function, whose keyword arguments mypy can then check."""
    assert not args
    return Request(f"{function.__module__.partition('.operations.')[2]}.{function.__name__}", kwargs)


class StateJob(NamedTuple):
    """A state run on some minions: first the `sls` files, and then the `request`."""

    title: str
    minions: Sequence[str]
    request: Request | None = None
    sls: Sequence[str] = ()
    waypoint: Waypoint | None = None  # see validation/waypoint.py
    reports: bool = False  # whether the user is shown what the request returns
    announces: bool = False  # whether that is shown at once, and not only at the end
    repeat_for: float = 0  # for how many seconds a job that fails, or gets no answer, is sent again
    interruptible: bool = False  # whether a stop after this job undoes the step, instead of finishing it
    defers_failure: bool = False  # whether the step's other jobs still run if this one fails


def checking(minion: str, check: Request) -> StateJob:
    """Return the job in which a master checks the cluster, and reports what the user should know."""
    return StateJob("checking the cluster", [minion], check, reports=True)


class RefreshJob(NamedTuple):
    """Makes minions load their pillar again. That also clears the salt master's pillar_cache."""

    title: str
    minions: Sequence[str]


class LocalJob(NamedTuple):
    """Work on the salt master itself. The user is shown what it returns."""

    title: str
    work: Callable[[], Changes]


Job = Union[StateJob, RefreshJob, LocalJob]


class Step(NamedTuple):
    """Jobs that belong together, such as the drain, update and uncordoning of one node.

    A run is stopped only between two steps, so each step must leave the cluster working.
    """

    nodes: Sequence[str]  # the names of the nodes that it changes
    purpose: str  # what it does and why, as the plan shows it
    jobs: Sequence[Job]
    undo: Sequence[StateJob] = ()  # These run if a job fails.
    phase: str = ""  # such as the next release of an upgrade across several
    is_master: bool = False  # The plan shows masters apart from the workers, which go in batches.
    undone: str = ""  # what the user is told once `undo` has succeeded


class Plan(NamedTuple):
    """Everything that an operation will do."""

    checks: Sequence[Job] = ()  # These change nothing, and a dry run has them too.
    steps: Sequence[Step] = ()
    notes: Mapping[str, object] = {}  # what the user should know beforehand, by its heading
    outline: Sequence[str] = ()  # replaces the list of steps where that would not fit on a screen
    confirm: str = ""  # why the operation needs confirm=True, if it does
    afterwards: Sequence[str] = ()  # what the user must do next
    unfinished: Sequence[str] = ()  # why the steps end before the goal, if they do


class Discovered(NamedTuple):
    """What is known of the salt master's minions, besides the descriptions of the cluster's nodes."""

    cluster: Cluster
    others: Sequence[Cluster] = ()
    finished: Sequence[str] = ()  # the nodes that an interrupted run of the same command has dealt with


class Operation(Generic[_Options, _Node]):
    """The base of the operations. The engine calls the methods in the order in which they stand here."""

    name: str
    options: type[_Options]
    question = request(survey.describe)  # gives a `_Node`
    rehearsed = "kubernetes._check"  # the sls whose dry run precedes the question
    adopts = False  # whether the states may run on a node that kubeadm has set up
    moves = False  # whether its jobs may take a node to the pillar's minor release
    masters_only = False
    minds_other_clusters = False  # whether `Discovered.others` must hold those outside the target too
    # What it does about another operation on the cluster: "refuse", "wait" or "ignore".
    when_locked = "refuse"
    tolerates_silence = False  # whether it goes on without the nodes whose minions do not answer

    def target(self, options: _Options) -> str | list[str]:
        """Return a compound target, or a list of minions, that covers the cluster."""
        return options.target or "*"

    def choose(self, found: Sequence[Cluster], options: _Options) -> Cluster:
        """Return the cluster to act on."""
        return clusters.choose(found, options.cluster)

    def prepare(self, options: _Options) -> None:
        """Do what must precede the questions to the nodes in a real run."""

    def plan(self, nodes: Sequence[_Node], options: _Options, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        raise NotImplementedError
