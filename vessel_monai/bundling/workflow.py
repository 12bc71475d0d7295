"""The `monai.bundle` workflow that is evaluating a config."""

import difflib
import functools
import inspect
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from vessel_monai.core.errors import VesselError, find_vessel_error

JSON_LITERALS = {"true": True, "false": False, "null": None}


def get_running_workflow() -> ConfigWorkflow:
    """The nearest workflow among the callers.

    MONAI 1.6 gives a config neither its path nor its overrides. Without them, `bundle_root` is the
    working directory, a misspelt override is ignored, and a run cannot store its own config.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(caller := frame.f_locals.get("self"), ConfigWorkflow):
            return caller
        frame = frame.f_back
    raise VesselError("set bundle_root, or run this config with monai.bundle")


def bundle_root() -> str:
    return str(get_running_workflow().config_root_path.absolute().parent)


def check_settings() -> None:
    """Reject unknown overrides and parse `true`, `false` and `null` as JSON does.

    Under `python -m monai.bundle`, a `VesselError` then exits with its message and no traceback.
    """
    workflow = get_running_workflow()
    workflow.run = exit_on_user_error(workflow.run)  # type: ignore[method-assign]
    exit_on_user_error(_reject_unknown_settings)(workflow)
    config = workflow.parser.get()
    config.update(_parse_json_literals(config))
    workflow.parser.parse(reset=True)


def parse_path(setting: str | Path) -> Path:
    """The absolute path. MONAI replaces each `#` in a config's strings with `::`."""
    return Path(str(setting).replace("::", "#")).expanduser().absolute()


def find_references(config: Any) -> set[str]:
    """The top-level names that `config` refers to."""
    return set(re.findall(r"@(\w+)", json.dumps(config, default=str)))


def get_config(workflow: ConfigWorkflow) -> dict[str, Any]:
    """A copy of the workflow's config with its overrides, as JSON would store it."""
    config = {key: value for key, value in workflow.parser.get().items() if key != "_meta_"}
    return dict(json.loads(json.dumps(config, default=str)))


def find_overrides(workflow: ConfigWorkflow, config_file: Path) -> dict[str, Any]:
    """The top-level items that differ from those of `config_file`."""
    stored = ConfigParser(ConfigParser.load_config_file(config_file))
    stored.resolve_macro_and_relative_ids()
    return {
        key: value
        for key, value in get_config(workflow).items()
        if key not in stored.get() or stored[key] != value
    }


def is_command_line() -> bool:
    """Whether this process is `python -m monai.bundle`."""
    main_spec = getattr(sys.modules["__main__"], "__spec__", None)
    return main_spec is not None and main_spec.parent == "monai.bundle"


def exit_on_user_error[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A program that hosts the workflow, such as MONAI Label, still gets the exception."""
    if not is_command_line():
        return function

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except KeyboardInterrupt:
            print("Stopped.", file=sys.stderr)
            sys.exit(130)
        except Exception as error:
            if cause := find_vessel_error(error):
                sys.exit(" ".join(["Error:", str(cause), *getattr(cause, "__notes__", ())]))
            raise

    return call


def _reject_unknown_settings(workflow: ConfigWorkflow) -> None:
    config: dict[str, Any] = workflow.parser.get()
    known = {"_meta_", "imports", "initialize", "run", "finalize"} | find_references(config)
    for path in Path(workflow.config_root_path).glob("*.json"):
        if path.name != "metadata.json":
            known |= set(ConfigParser.load_config_file(path))
    for name in config.keys() - known:
        similar = difflib.get_close_matches(name, known, n=1)
        hint = f"; did you mean {similar[0]}?" if similar else ""
        raise VesselError(f"this bundle has no setting {name}{hint}")


def _parse_json_literals(config: Any) -> Any:
    """The command line passes `false` as a string, which is truthy."""
    if isinstance(config, dict):
        return {key: _parse_json_literals(value) for key, value in config.items()}
    if isinstance(config, list):
        return [_parse_json_literals(value) for value in config]
    return JSON_LITERALS.get(config, config) if isinstance(config, str) else config
