"""The nodes of the Ray that this process is connected to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rsweep.errors import SpecError
from rsweep.execute import preflight
from rsweep.execute.machine import Need
from rsweep.spec.secrets import redact

PREFLIGHT_SECONDS = 300


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: float
    gpus: float


def nodes() -> list[Node]:
    return [
        Node(
            node["NodeID"],
            f"{node['NodeName']} ({node['NodeID'][:8]})",
            node["Resources"].get("CPU", 0),
            node["Resources"].get("GPU", 0),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def promised() -> list[Node]:
    """The kinds of node that an autoscaler may add."""
    config = ray._private.state.state.get_cluster_config()
    return [
        Node("", group.name, group.resources.get("CPU", 0), group.resources.get("GPU", 0))
        for group in (config.node_group_configs if config else ())
        if group.max_count
    ]


def room(need: Need, among: list[Node]) -> int:
    return sum(need.fits(node.cpus, node.gpus) for node in among)


def check_room(need: Need) -> None:
    if not room(need, present := nodes()) and not room(need, promised()):
        most = max(present, key=lambda node: (node.gpus, node.cpus))
        raise SpecError(
            f"A task needs {need}, but no node has that and none can be scaled up: the largest, "
            f"{most.name}, has {most.cpus:g} CPU and {most.gpus:g} GPU. Add a node, or lower "
            "resources.gpus_per_task or resources.cpus_per_task."
        )


def on_node(node: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A small task that waits for no free core."""
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=there, **options)(function)
    return task.remote(*arguments)


def check_nodes(probe: preflight.Probe, need: Need, runtime_env: dict[str, Any]) -> frozenset[str]:
    """The ids of the nodes that passed. Raises if one that would get tasks cannot do them."""
    working = [node for node in nodes() if need.fits(node.cpus, node.gpus)]
    looks = {on_node(node.id, preflight.look, probe, runtime_env=runtime_env): node for node in working}
    ray.wait(list(looks), num_returns=len(looks), timeout=PREFLIGHT_SECONDS)
    problems = {node.name: found for look, node in looks.items() if (found := _problems(look))}
    if problems:
        raise SpecError(preflight.complaint(problems))
    return frozenset(node.id for node in working)


def _problems(look: Any) -> list[str]:
    try:
        return list(ray.get(look, timeout=0))
    except ray.exceptions.GetTimeoutError:
        ray.cancel(look, force=True)
        return [
            f"did not answer within {PREFLIGHT_SECONDS} s. Check its mounts and its route to the storage."
        ]
    except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
        last = redact(str(getattr(error, "cause", error)).strip().rpartition("\n")[2])
        if isinstance(error, OSError):
            return [f"cannot use the storage: {last}. Check its credentials and its route there."]
        return [f"cannot run rsweep: {last}. Install it on every node, or use `rsweep submit`."]
    except ray.exceptions.RayError:
        return []  # the node has left; should it come back, it has another id
