"""Turn what users type into what Hydra accepts: no quoting of paths, no `+` rules, flags anywhere."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from pacexp._core.errors import InputError, require_choice
from pacexp.cli.catalogue import GROUPS, options, registered_in
from pacexp.cli.resuming import FREE_KEYS
from pacexp.store.names import SWEEP_FILE, is_sweep, legal_name

_GLOBAL_PACKAGE = re.compile(r"#\s*@package\s+_global_")
PATH_KEYS = ("data", "train", "test", "unlabelled", "resume", "dir")
_TEXT_KEYS = (*PATH_KEYS, "target", "positive", "bound", "loss", "scheduler")
_REPLACED_WHOLE = ("sweep", "compare", "studies")
_FLAGS_WITH_VALUE = ("--config-dir", "-cd", "--config-path", "-cp", "--config-name", "-cn", "--package", "-p")
_FLAGS_WITH_OPTIONAL_VALUE = ("--cfg", "-c", "--info", "-i")
#: The parsers of Hydra and YAML recurse, and deep nesting overflows Python's stack.
MOST_NESTING = 20
_LONGEST_TITLE = 40
OUR_CALLBACK = "hydra.callbacks.sweep_folder"


def _require_shallow(source: object, text: str) -> None:
    depths = itertools.accumulate(1 if mark in "([{" else -1 for mark in re.findall(r"[][(){}]", text))
    if max(depths, default=0) > MOST_NESTING:
        raise InputError(f"{source}: brackets are nested deeper than the limit of {MOST_NESTING} levels")


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _reads_as(value: str) -> str:
    """Return how Hydra's grammar reads a value: "single", "sweep" or "error"."""
    try:
        override = OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return "error"
    return "sweep" if override.is_sweep_override() else "single"


@dataclass
class Command:
    """Holds a command line. `overrides` maps each key, without its `+`, to its value as typed."""

    overrides: dict[str, str] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    config_dirs: list[Path] = field(default_factory=list)

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "Command":
        command, remaining = cls(), iter(arguments)
        for argument in remaining:
            key, equals, value = argument.partition("=")
            _require_shallow(key[:60], argument)
            previous = command.flags[-1] if command.flags else ""
            if key in ("--config-dir", "-cd"):
                command.config_dirs = [Path(value if equals else next(remaining, "")).expanduser().resolve()]
            elif argument in _FLAGS_WITH_VALUE:
                command.flags += [argument, next(remaining, "")]
            elif equals and not key.startswith(("-", "~")):
                # Only for group@package does Hydra need to be told whether the entry is new.
                command.overrides[key if "@" in key else key.lstrip("+")] = value
            elif argument.startswith(("-", "~")) or previous in _FLAGS_WITH_OPTIONAL_VALUE:
                command.flags.append(argument)
            else:
                raise InputError(f"{argument!r} is not of the form key=value; quote a value that has spaces")
        return command

    @property
    def multirun(self) -> bool:
        return bool({"-m", "--multirun"} & set(self.flags)) or self.overrides.get("hydra.mode") == "MULTIRUN"

    @property
    def resumed(self) -> Path | None:
        typed = self.overrides.get("resume", "null")
        return None if typed == "null" else Path(typed.strip("'\"")).expanduser()

    def inherit_from_resumed_run(self) -> None:
        """Add the overrides of the command that began the run or the sweep, which its folder holds."""
        if (folder := self.resumed) is None:
            return
        if is_sweep(folder):
            self._inherit_from_sweep(folder)
            return
        if self.multirun:
            raise InputError(f"resume: {folder} is not the folder of a sweep, so leave out -m")
        try:
            began = json.loads((folder / "run.json").read_bytes())["command"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"resume: {folder} is not the folder of a run begun on the command line"
            ) from None
        self.overrides = began["overrides"] | self.overrides | {"hydra.run.dir": str(folder)}
        self.config_dirs = self.config_dirs or [Path(path) for path in began["config_dirs"]]

    def _inherit_from_sweep(self, folder: Path) -> None:
        # A job that never began has no config of its own that would show a change.
        if changed := [
            key for key in self.overrides if not re.match(rf"hydra\b|({'|'.join(FREE_KEYS)})$", key)
        ]:
            raise InputError(f"resume: a sweep keeps its settings, so leave out {changed[0]}")
        try:
            hydra = yaml.safe_load((folder / SWEEP_FILE).read_bytes())["hydra"]
            began = Command.parse([*hydra["overrides"]["hydra"], *hydra["overrides"]["task"]])
            sources = [
                each for each in hydra["runtime"]["config_sources"] if each["provider"] == "command-line"
            ]
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise InputError(f"resume: {folder / SWEEP_FILE} is damaged") from error
        kept = {key: value for key, value in began.overrides.items() if not key.startswith(OUR_CALLBACK)}
        self.overrides = kept | self.overrides | {"hydra.sweep.dir": str(folder)}
        self.flags += [*began.flags, "-m"]
        self.config_dirs = self.config_dirs or [Path(each["path"]) for each in sources]

    def check_names(self) -> None:
        if self.multirun and (shown := set(_FLAGS_WITH_OPTIONAL_VALUE) & set(self.flags)):
            raise InputError(f"{min(shown)} describes one job, so leave out -m and give each key one value")
        for folder in self.config_dirs:
            if not folder.is_dir():
                raise InputError(f"--config-dir: there is no folder {folder}")
            for path in (path for group in GROUPS for path in (folder / group).rglob("*.yaml")):
                _require_shallow(path, re.sub(r"#.*", "", path.read_text("utf-8", "replace")))
        for group in GROUPS:
            files, typed = options(group, self.config_dirs), self.overrides.get(group, "null")
            if typed == "null" or "(" in typed:
                continue
            classes = registered_in(self.config_dirs) if group == "distribution" else {}
            for name in typed.split(",") if self.multirun else [typed]:
                require_choice(group, name, files | classes)
                if name in classes and name in options(group, []):
                    raise InputError(f"{classes[name].address} has the name of a built-in {group}: rename it")
                if group == "exp" and not _GLOBAL_PACKAGE.search(files[name].read_text("utf-8")):
                    raise InputError(
                        f"{files[name]} would change nothing: begin it with '# @package _global_'"
                    )

    @property
    def title(self) -> str:
        """Return a few words for a default folder's name: the experiment, and what was chosen or swept.

        >>> Command.parse(["-m", "+exp=svm", "trials=9", "distribution=moons", "learner.lam=0.1,1"]).title
        'svm_moons_lam'
        """
        words = [self.overrides.get("exp", "curve")]
        for key, typed in self.overrides.items():
            name = key.rpartition(".")[2]
            if key == "exp" or key.startswith("hydra") or typed == "null":
                continue
            if key == "sweep":
                words += re.findall(r"(\w+):", typed)
            elif key.startswith("sweep.") or (self.multirun and _reads_as(typed) == "sweep"):
                words.append(name)
            elif key in (*GROUPS, "data"):
                words.append(Path(typed.strip("'\"")).stem)
            elif key.partition(".")[0] in GROUPS and len(typed) <= 8:
                words.append(f"{name}={typed}")
        return legal_name(re.sub(r"[^\w.=-]+", "-", "_".join(words))[:_LONGEST_TITLE])

    def for_hydra(self) -> list[str]:
        overrides, swept = [], []
        for key, typed in self.overrides.items():
            value = self._spelt_for_hydra(key, typed)
            if key in _REPLACED_WHOLE and value.startswith("{"):
                overrides.append(f"++{key}=null")
            overrides.append(f"{self._prefix(key)}{key}={value}")
            if _reads_as(value) == "sweep" and key.rpartition(".")[2] not in _TEXT_KEYS and "@" not in key:
                source = f"hydra.runtime.choices.{key}" if key in GROUPS else key
                swept.append(f"{key}=${{pacexp_legal_name:${{{source}}}}}")
        if self.multirun and "hydra.sweep.subdir" not in self.overrides:
            # TensorBoard names runs by their folders.
            overrides.append("hydra.sweep.subdir=" + _quoted("_".join(["${hydra.job.num}", *swept])))
        if "hydra.job.title" not in self.overrides:
            overrides.append(f"++hydra.job.title={_quoted(self.title)}")
        deletions = [flag for flag in self.flags if flag.startswith("~")]
        flags = [flag for flag in self.flags if flag not in deletions]
        return overrides + deletions + flags + [f"--config-dir={folder}" for folder in self.config_dirs]

    @staticmethod
    def _prefix(key: str) -> str:
        """Return the `+` or `++` that Hydra needs before a key. Unknown keys are refused later."""
        if key == "exp":
            return "+"
        return "" if key in GROUPS or "/" in key or "@" in key else "++"

    def _spelt_for_hydra(self, key: str, typed: str) -> str:
        name = key.rpartition(".")[2]
        if typed == "null" or (len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "'\""):
            return typed

        def literal(text: str) -> str:
            text = str(Path(text).expanduser()) if name in PATH_KEYS and text.startswith("~/") else text
            return _quoted(text if key.startswith("hydra.") else text.replace("${", "\\${"))

        # A discrete distribution's `target` lists probabilities, where a table's names a column.
        if name in _TEXT_KEYS and not (key.endswith(".target") and re.fullmatch(r"\[[-\d.,e ]+\]", typed)):
            several = self.multirun and name != "dir" and not Path(typed).expanduser().exists()
            return ",".join(map(literal, typed.split(",") if several else [typed]))
        reading = _reads_as(typed)
        if reading == "single" or (reading == "sweep" and self.multirun):
            return typed
        if reading == "sweep":
            raise InputError(f"{key}={typed}: add -m for one run of each value, or write a list as [{typed}]")
        if name in ("bounds", "losses", "record"):
            return f"[{','.join(literal(entry.strip()) for entry in typed.strip('[]').split(','))}]"
        return literal(typed)
