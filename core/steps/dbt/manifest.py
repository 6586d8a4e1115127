"""Reading dbt's `manifest.json` into the models that a step builds."""

import json
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from graphlib import TopologicalSorter
from hashlib import sha256
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from core.model.dbt_project import Model, Relation

Node = dict[str, Any]

_KINDS_WITH_TABLES = ("model", "seed", "snapshot")
_WINDOW_END = "BYNINE_END"


class _Reads(NamedTuple):
    """The unique ids of what a node reads, looking through ephemeral models and other views."""

    parents: set[str]
    sources: set[str]
    views: set[str]
    ephemeral: set[str]


class Manifest:
    def __init__(self, manifest: Node, selected: Collection[str], variables: object) -> None:
        self._manifest, self._selected, self._variables = manifest, set(selected), variables
        self._nodes: dict[str, Node] = manifest["nodes"] | manifest["sources"]
        self._parents: dict[str, list[str]] = manifest["parent_map"]
        self._built = {id for id in self._selected if self._has_table(id)}

    def models(self) -> tuple[Model, ...]:
        """Return the models, each after its parents.

        Seeds come first, since a source may be one.
        """
        reads = {id: self._reads(id) for id in sorted(self._built)}
        order = TopologicalSorter({id: sorted(each.parents) for id, each in reads.items()})
        seeds_first = sorted(order.static_order(), key=lambda id: not id.startswith("seed."))
        return tuple(self._model(id, reads[id]) for id in seeds_first)

    def _model(self, id: str, reads: _Reads) -> Model:
        node = self._nodes[id]
        config = node["config"]
        code = [self._nodes[each] for each in (id, *sorted(reads.ephemeral))]
        made_from = [[each["checksum"] for each in code], config, self._relation(id), self._shared]
        source_tests = (test for source in reads.sources for test in self._tests.get(source, ()))
        return Model(
            id=id,
            relation=self._relation(id),
            materialized=config["materialized"],
            selector=self._selector(node),
            checksum=_digest(made_from),
            parents=tuple(map(self._relation, sorted(reads.parents))),
            sources=tuple(map(self._relation, sorted(reads.sources))),
            views=tuple(map(self._relation, sorted(reads.views))),
            tests=tuple(self._tests.get(id, ())),
            source_tests=tuple(sorted(self._nodes[test]["name"] for test in source_tests)),
            exposures=tuple(self._exposures.get(id, ())),
            uses_window=any(_WINDOW_END in json.dumps([each["raw_code"], config]) for each in code)
            or (self._macros_use_window and config["materialized"] == "incremental"),
            is_microbatch=config.get("incremental_strategy") == "microbatch",
        )

    def _has_table(self, id: str) -> bool:
        is_kind = id in self._nodes and self._nodes[id]["resource_type"] in _KINDS_WITH_TABLES
        return is_kind and self._nodes[id]["config"]["materialized"] != "ephemeral"

    def _reads(self, id: str) -> _Reads:
        found = _Reads(set(), set(), set(), set())
        seen, waiting = set(), list(self._parents.get(id, ()))
        while waiting:
            if (each := waiting.pop()) in seen or each not in self._nodes:
                continue
            seen.add(each)
            materialized = self._nodes[each]["config"].get("materialized")
            if each in self._built:
                found.parents.add(each)
            elif materialized in ("ephemeral", "view"):
                (found.views if materialized == "view" else found.ephemeral).add(each)
                waiting += self._parents[each]
            else:
                found.sources.add(each)
        return found

    def _relation(self, id: str) -> Relation:
        node = self._nodes[id]
        return node["schema"], node.get("identifier") or node["alias"]

    def _selector(self, node: Node) -> str:
        """Return a selector for this node alone.

        A bare name would also select a folder or package of that name, and all of a model's
        versions.
        """
        name: str = node["name"]
        if node.get("version") is not None:
            return f"{name}.v{node['version']}"
        file = PureWindowsPath(node["original_file_path"]).name  # it takes either kind of slash
        return f"{name},file:{file}" if name in self._folders else name

    @cached_property
    def _folders(self) -> set[str]:
        return {part for node in self._manifest["nodes"].values() for part in node["fqn"][:-1]}

    @cached_property
    def _tests(self) -> dict[str, list[str]]:
        """The selected tests of each model and source."""
        found = defaultdict(list)
        for id in sorted(self._selected):
            if id.startswith(("test.", "unit_test.")):
                attached = self._nodes.get(id, {}).get("attached_node")
                tested = [attached] if attached in self._built else self._parents.get(id, ())
                for each in tested:
                    if each in self._built or id in self._nodes:
                        found[each].append(id)
        return found

    @cached_property
    def _exposures(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for id, exposure in self._manifest.get("exposures", {}).items():
            for parent in self._reads(id).parents:
                found[parent].append(exposure["name"])
        return found

    @cached_property
    def _macros(self) -> list[str]:
        return [macro["macro_sql"] for _, macro in sorted(self._manifest["macros"].items())]

    @cached_property
    def _macros_use_window(self) -> bool:
        return any(_WINDOW_END in sql for sql in self._macros)

    @cached_property
    def _shared(self) -> str:
        """A digest of what any model may depend on, besides its own file."""
        return _digest([self._macros, self._variables])


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
