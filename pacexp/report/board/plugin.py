"""Serve the tab. TensorBoard imports this at every start, so pandas and matplotlib wait for a visit."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorboard.backend.http_util import Respond
from tensorboard.plugins.base_plugin import FrontendMetadata, TBContext, TBPlugin
from werkzeug.wrappers import Request, Response

from pacexp.report.board.runs import Entry, entries, root_of, runs_under


class Plugin(TBPlugin):
    plugin_name = "pacexp"

    def __init__(self, context: TBContext) -> None:
        # Empty under --logdir_spec.
        self._logdir: str = context.logdir

    def is_active(self) -> bool:
        return bool(self._logdir) and any(runs_under(root_of(self._logdir)))

    def frontend_metadata(self) -> FrontendMetadata:
        return FrontendMetadata(es_module_path="/tab.js", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, Callable[..., Any]]:
        return {"/tab.js": Request.application(self._script), "/page": Request.application(self._page)}

    def _script(self, request: Request) -> Response:
        return Respond(request, Path(__file__).with_name("tab.js").read_bytes(), "text/javascript")

    def _page(self, request: Request) -> Response:
        """Send the page of `run`, by default the latest, unless the browser already has that `version`."""
        found: dict[str, Entry] = entries(root_of(self._logdir)) if self._logdir else {}
        name = request.args.get("run", next(iter(found), ""))
        if name not in found:
            return Respond(request, "There is no such pacexp run in the log folder.", "text/plain", code=404)
        version = str(hash((found[name].written, frozenset(found))))
        if request.args.get("version") == version:
            return Respond(request, "", "text/plain", code=204)

        from pacexp.report.board.view import page_of

        page = page_of(found, name, request.args.to_dict(flat=False))
        return Respond(request, page, "text/html", headers=[("X-Version", version)])
