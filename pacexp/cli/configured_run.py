"""Carry out one run, from Hydra's config to a finished run folder or to one line that says why not."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import chdir, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import yaml
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pacexp.cli import resuming
from pacexp.cli.arguments import PATH_KEYS, Command
from pacexp.cli.catalogue import built_in_folder
from pacexp.cli.keys import checked_studies
from pacexp.cli.printing import Stopped, one_line, print_where, shortened
from pacexp.cli.user_files import user_files
from pacexp.store.names import ERROR_FILE, resume_command, sweep_of

# What needs torch, pandas or matplotlib is imported where it is used, after the keys are checked.
if TYPE_CHECKING:
    from pacexp.cli.running import WatchedRecorder
    from pacexp.report.result import Result


def _with_absolute_paths(node: Any, key: str = "") -> Any:
    """Return a config whose data files are still found after a change of the working folder."""
    if isinstance(node, dict):
        return {name: _with_absolute_paths(value, name) for name, value in node.items()}
    return str(Path(node).expanduser().absolute()) if key in PATH_KEYS and isinstance(node, str) else node


def _final_test_risk(result: "Result") -> float | None:
    """Return the first learner's mean test risk at its largest m and last step, under the first loss.

    Of several settings the least counts. A protocol that measures no test risk gives None.
    """
    from pacexp.report.hparams import final_rows

    risks = result.select({"quantity": "test_risk"})
    if risks.summary.empty:
        return None
    first = risks.summary.iloc[0].filter(["study", "learner", "loss"]).to_dict()
    return float(min(rows["mean"].iloc[0] for _, rows in final_rows(risks.select(first))))


class ConfiguredRun:
    """Carries out the config that Hydra has composed. `arguments` are those of the whole command."""

    def __init__(self, composed: DictConfig, arguments: Sequence[str]) -> None:
        settings: HydraConf = HydraConfig.get()
        self.composed, self.arguments = composed, arguments
        self.works_in_folder = bool(settings.job.chdir)
        if self.works_in_folder:
            # The config's relative paths start where the command was typed. Hydra restores its own folder.
            os.chdir(settings.runtime.cwd)
        self.folder = shortened(Path(settings.runtime.output_dir))
        self.in_sweep = settings.mode == RunMode.MULTIRUN
        self.typed = Command.parse(settings.overrides.task).overrides
        sources = settings.runtime.config_sources
        self.config_dirs = [Path(each.path) for each in sources if each.provider == "command-line"]
        self.recorder: WatchedRecorder | None = None

    def run(self) -> float | None:
        """Run and show the experiment, and return its final test risk, for a sweeper to minimise."""
        # Users' own classes live where they run the command, or beside their config files.
        sys.path += [path for path in map(str, [Path.cwd(), *self.config_dirs]) if path not in sys.path]
        taken = (self.folder / "run.json").exists()
        if self.composed.resume is not None:
            (self.folder / ERROR_FILE).unlink(missing_ok=True)
        try:
            result = self._result()
        except (Exception, KeyboardInterrupt) as error:
            reported = self._with_advice(error)
            if self.in_sweep and not taken:
                with suppress(OSError):
                    (self.folder / ERROR_FILE).write_text(one_line(reported), "utf-8", "replace")
            if reported is error:
                raise
            raise reported from error
        finally:
            # Hydra made the folder; a refused run leaves none behind.
            with suppress(OSError):
                self.folder.rmdir()
        self._show(result)
        return _final_test_risk(result)

    def _show(self, result: "Result") -> None:
        from pacexp.report.terminal import show

        (self.folder / ERROR_FILE).unlink(missing_ok=True)
        show(result)
        if not self.in_sweep:
            print_where("Run folder", self.folder)

    def _with_advice(self, error: BaseException) -> BaseException:
        """Reword a failure of the machine, and add the command that resumes the run."""
        # On the CPU, torch has no class for this.
        refused = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
        if refused or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            asked = re.search(r"allocate (\d[\d.]* ?\w+)", str(error))
            cause = f"out of memory, when asking for {asked[1]}" if asked else "out of memory"
            cause += "; use smaller sizes or dimensions, or fewer workers"
        elif isinstance(error, OSError | KeyboardInterrupt):
            cause = one_line(error)
        else:
            return error
        sweep = sweep_of(self.folder) if self.in_sweep else None
        if sweep or (self.recorder is not None and self.recorder.has_work):
            cause += f". Finished work is kept. To go on: {resume_command(shortened(sweep or self.folder))}"
        return KeyboardInterrupt(cause) if isinstance(error, KeyboardInterrupt) else Stopped(cause)

    def _result(self) -> "Result":
        config = cast(
            dict[str, Any], OmegaConf.to_container(self.composed, resolve=True, throw_on_missing=True)
        )
        record = {}
        # A resumed sweep also has jobs that never began.
        if (config["resume"] is not None or resuming.is_requeued()) and (self.folder / "run.json").exists():
            from pacexp.store.folder import read_record

            record = read_record(self.folder)
            config = resuming.resumed_config(self.folder, record, config, self._written())
            if "device" not in self.typed:
                # Devices round differently, and a run's trials should be computed alike.
                earlier = record.get("device") or config["device"]
                # A GPU that "auto" chose is chosen again, so that the run still leaves out the kernels.
                config["device"] = "auto" if (config["device"], earlier) == ("auto", "cuda") else earlier

        modules = set(sys.modules)
        configs = checked_studies(config, set(self.typed) - {"exp"}, self._optional_keys)
        return self._build_and_run(config, configs, record, modules)

    def _build_and_run(
        self, config: dict[str, Any], configs: dict[str, Any], record: dict[str, Any], modules: set[str]
    ) -> "Result":
        """Run the studies in `configs`. `modules` names what was imported before any code of the user's."""
        from pacexp.cli import building
        from pacexp.cli.running import Studies, WatchedRecorder
        from pacexp.report.loading import load
        from pacexp.store.folder import DamagedRun

        if self.works_in_folder:
            configs = _with_absolute_paths(configs)
        calls = building.protocol_calls(configs, self._optional_keys)
        # The exp file's titles speak of its own learner and distribution.
        swapped = bool({"learner", "distribution"} & set(self.typed))
        studies = Studies(calls, building.figures(config["figures"], titled=not swapped))
        read = {key: value for key, value in config.items() if key not in resuming.FREE_KEYS}
        files = user_files(read, set(sys.modules) - modules)
        digests = resuming.digests(files)
        if record.get("finished"):
            try:
                result = load(self.folder)
            except DamagedRun:
                record["finished"] = False
            else:
                resuming.require_unchanged(record, files, digests)
                return result
        if record:
            resuming.require_unchanged(record, files, digests)

        folder = self.folder.absolute() if self.works_in_folder else self.folder
        self.recorder = WatchedRecorder(folder, self._info(config, digests), resume=bool(record))
        with self.recorder, chdir(folder) if self.works_in_folder else nullcontext():
            return studies.run(self.recorder, config["device"], config["workers"], config["scheduler"])

    def _written(self) -> set[str]:
        """Return every word of the user's overrides and config files."""
        texts = [path.read_text("utf-8") for folder in self.config_dirs for path in folder.rglob("*.yaml")]
        return set(re.findall(r"\w+", " ".join([*self.typed, *self.typed.values(), *texts])))

    @cached_property
    def _optional_keys(self) -> set[str]:
        """Return the keys that a protocol may lack: untouched defaults, and those that others refer to."""
        defaults = {
            *yaml.safe_load((built_in_folder() / "config.yaml").read_bytes()),
            "learner",
            "distribution",
        }
        set_by_user = {key.partition(".")[0] for key, value in self.typed.items() if value != "null"}
        interpolated = re.findall(r"\$\{(?:oc\.select:)?(\w+)", OmegaConf.to_yaml(self.composed))
        return (defaults - set_by_user) | set(interpolated)

    def _info(self, config: dict[str, Any], digests: dict[str, str]) -> dict[str, Any]:
        from pacexp.engine.options import device_of

        overrides = {key: value for key, value in self.typed.items() if key not in resuming.EXECUTION_KEYS}
        overrides |= {"hydra.job.chdir": "true"} if self.works_in_folder else {}
        return {
            "config": config,
            "command": {"overrides": overrides, "config_dirs": [str(path) for path in self.config_dirs]},
            "device": str(device_of({"device": config["device"], "scheduler": config["scheduler"]})),
            "user_files": digests,
            "slurm_task": resuming.slurm_task(self.arguments),
        }
