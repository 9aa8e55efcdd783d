"""Fails if a crate's files import each other in a circle, or a layer imports from a later one.

usage: layers.py [--layered] ROOT_FILE

With --layered, the modules that the root file declares are its layers, lowest first. A name counts
against the file that defines it, so a parent that declares and re-exports its children makes no
cycle. Unit tests may import anything. Calls of methods, which name no file, are not seen.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import networkx
import tree_sitter_rust
from tree_sitter import Language, Node, Parser

PARSER = Parser(Language(tree_sitter_rust.language()))
Name = list[str]


@dataclass(eq=False)
class Module:
    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)
    imports: list[tuple[str, Name]] = field(default_factory=list)
    # The paths that its code and its private imports name, each with its line.
    mentions: list[tuple[Name, int]] = field(default_factory=list)
    # Those that it re-exports.
    exports: list[tuple[Name, int]] = field(default_factory=list)

    def family(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.family()

    def is_local(self, name: Name) -> bool:
        return name[0] in ("crate", "$crate", "self", "super", *self.children)

    def resolve(self, name: Name) -> set["Module"]:
        """The modules that may define `name`: this one, if it is another crate's."""
        if not name:
            return {self}
        first, rest = name[0], name[1:]
        if first in ("crate", "$crate"):
            return self.parent.resolve(name) if self.parent else self.resolve(rest)
        if first in ("self", "super"):
            return (self if first == "self" else self.parent).resolve(rest)
        if first in self.children:
            return self.children[first].resolve(rest)
        paths = [path + rest for alias, path in self.imports if alias == first != path[0]]
        if not paths and first not in self.items:
            paths = [path for alias, path in self.imports if alias == "*" and self.is_local(path)]
        return {found for path in paths for found in self.resolve(path)} if paths else {self}


def text(node: Node) -> str:
    return node.text.decode()


def imported(node: Node, prefix: Name) -> Iterator[tuple[str, Name]]:
    """Each name that a `use` brings in, with its path."""
    if node.type == "scoped_use_list":
        prefix = prefix + text(node.child_by_field_name("path")).split("::")
        yield from imported(node.child_by_field_name("list"), prefix)
    elif node.type == "use_list":
        for child in node.named_children:
            yield from imported(child, prefix)
    else:
        path, _, alias = text(node).partition(" as ")
        name = prefix + path.split("::")
        yield alias or name[-2 if name[-1] == "self" else -1], name[: -1 if "*" in name else None]


def read(module: Module, node: Node, folder: Path) -> None:
    is_test = False
    for child in node.children:
        line, name = child.start_point.row + 1, child.child_by_field_name("name")
        if child.type == "attribute_item":
            is_test |= text(child) == "#[cfg(test)]"
        elif child.type.endswith("comment") or child.type == "visibility_modifier":
            pass
        elif is_test:
            is_test = False
        elif child.type == "mod_item":
            inner, body = folder / text(name), child.child_by_field_name("body")
            file = inner / "mod.rs" if (inner / "mod.rs").exists() else inner.with_suffix(".rs")
            # A module may have a form for each target.
            new = module.children.setdefault(
                text(name), Module(module.file if body else file, module)
            )
            read(new, body or PARSER.parse(file.read_bytes()).root_node, inner)
        elif child.type == "use_declaration":
            is_export = child.children[0].type == "visibility_modifier"
            for alias, path in imported(child.child_by_field_name("argument"), []):
                module.imports.append((alias, path))
                (module.exports if is_export else module.mentions).append((path, line))
        elif child.type in ("scoped_identifier", "scoped_type_identifier") and "<" not in text(
            child
        ):
            module.mentions.append((text(child).split("::"), line))
        elif child.type in ("identifier", "type_identifier", "crate", "super", "metavariable"):
            # In a macro a path is loose tokens.
            path, last = [text(child)], child
            while (colons := last.next_sibling) and colons.type == "::" and colons.next_sibling:
                last = colons.next_sibling
                path.append(text(last))
            is_inside = child.prev_sibling and child.prev_sibling.type == "::"
            if not is_inside and (len(path) > 1 or path[0][0].isupper()):
                module.mentions.append((path, line))
        else:
            if name and node.type == "source_file":
                module.items.add(text(name))
            read(module, child, folder)


def import_graph(root: Module) -> networkx.DiGraph:
    graph = networkx.DiGraph()
    for module in root.family():
        own_files = {member.file for member in module.family()}
        for names, allowed in (module.mentions, {module.file}), (module.exports, own_files):
            for name, line in names:
                if not module.is_local(name) and name[0] not in dict(module.imports):
                    continue
                for file in {found.file for found in module.resolve(name)} - allowed:
                    if not graph.has_edge(module.file, file):
                        place = f"{module.file}:{line}: {'::'.join(name)} is in {file}"
                        graph.add_edge(module.file, file, place=place)
    return graph


def main() -> None:
    arguments = argparse.ArgumentParser()
    arguments.add_argument("--layered", action="store_true")
    arguments.add_argument("root", type=Path)
    options = arguments.parse_args()
    root = Module(options.root, None)
    read(root, PARSER.parse(root.file.read_bytes()).root_node, root.file.parent)
    graph, problems = import_graph(root), []

    for files in networkx.strongly_connected_components(graph):
        if len(files) > 1:
            shortest = min(networkx.chordless_cycles(graph.subgraph(files)), key=len)
            steps = networkx.utils.pairwise(shortest, cyclic=True)
            problems.append(f"an import cycle among {len(files)} files, such as:")
            problems += [f"  {graph.edges[step]['place']}" for step in steps]
    if options.layered:
        layers = enumerate(root.children.values())
        height = {member.file: index for index, layer in layers for member in layer.family()}
        height[root.file] = len(root.children)
        for user, used, place in graph.edges(data="place"):
            if height[used] > height[user]:
                problems.append(f"an upward import: {place}")
    if problems:
        sys.exit("\n".join(problems))
    print(f"{root.file}: {len(graph)} files, {graph.number_of_edges()} imports, no cycle")


if __name__ == "__main__":
    main()
