"""The dependency graph as a tree, as DOT and as Mermaid. A dashed or marked edge is needed only to build."""

from collections.abc import Callable, Iterator, Mapping

Edges = Mapping[str, Mapping[str, bool]]  # component: what it needs, and whether at run time too


def as_tree(edges: Edges) -> Iterator[str]:
    seen: set[str] = set()
    needed = {name for needs in edges.values() for name in needs}
    pending = [(name, "", "", "") for name in reversed(list(edges)) if name not in needed]
    while pending:
        name, mark, branch, indent = pending.pop()
        repeated = name in seen and bool(edges[name])
        yield f"{branch}{name}{mark}{' ...' if repeated else ''}"
        seen.add(name)
        for index, (child, runtime) in enumerate(reversed(list(edges[name].items())) if not repeated else ()):
            fork, rail = ("|-- ", "|   ") if index else ("`-- ", "    ")
            pending.append((child, "" if runtime else " (build)", indent + fork, indent + rail))


def as_dot(edges: Edges) -> Iterator[str]:
    yield "digraph rockbuild {"
    for name, needs in edges.items():
        yield f'  "{name}";'
        yield from (f'  "{name}" -> "{to}"{"" if runtime else " [style=dashed]"};' for to, runtime in needs.items())
    yield "}"


def as_mermaid(edges: Edges) -> Iterator[str]:
    # A name such as "end" is a keyword there, so names appear only as labels.
    node = {name: f"n{index}" for index, name in enumerate(edges)}
    yield "graph TD"
    yield from (f'  {node[name]}["{name}"]' for name in edges)
    for name, needs in edges.items():
        yield from (f"  {node[name]} {'-->' if runtime else '-.->'} {node[to]}" for to, runtime in needs.items())


FORMATS: dict[str, Callable[[Edges], Iterator[str]]] = {"tree": as_tree, "dot": as_dot, "mermaid": as_mermaid}
