"""Serve the tab. TensorBoard imports this at every start, so pandas and matplotlib wait for a visit."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorboard.backend.http_util import Respond
from tensorboard.plugins.base_plugin import FrontendMetadata, TBContext, TBPlugin
from werkzeug.exceptions import abort
from werkzeug.wrappers import Request, Response

from pacexp._core.errors import InputError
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
        routes = {"/tab.js": self._script, "/page": self._page, "/file": self._file}
        return {path: Request.application(serve) for path, serve in routes.items()}

    def _script(self, request: Request) -> Response:
        return Respond(request, Path(__file__).with_name("tab.js").read_bytes(), "text/javascript")

    def _entries(self, request: Request) -> tuple[dict[str, Entry], list[str]]:
        """Return the menu, and the names of the `run`, by default the latest, and of those to `compare`."""
        found = entries(root_of(self._logdir)) if self._logdir else {}
        names = [request.args.get("run", next(iter(found), "")), *request.args.getlist("compare")]
        if missing := [name for name in names if name not in found]:
            message = f"There is no pacexp run {missing[0]} in the log folder."
            abort(Respond(request, message, "text/plain", code=404))
        return found, list(dict.fromkeys(names))

    def _page(self, request: Request) -> Response:
        """Send the page that the query asks for, unless the browser already has that `version`."""
        found, names = self._entries(request)
        progress = [str(run.progress) for name in names for run in found[name].runs if run.running]
        menu = [entry.label for entry in found.values()]
        version = str(hash((*(found[name] for name in names), *progress, *sorted(menu))))
        if request.args.get("version") == version:
            return Respond(request, "", "text/plain", code=204)

        from pacexp.report.board.view import page_of

        page = page_of(found, names, request.args.to_dict(flat=False))
        return Respond(request, page, "text/html", headers=[("X-Version", version)])

    def _file(self, request: Request) -> Response:
        """Send the figure or a table of the page that the query asks for, in its `format`."""
        from pacexp.report.board.view import file_of

        try:
            content, kind = file_of(*self._entries(request), request.args.to_dict(flat=False))
        except InputError as error:
            return Respond(request, str(error), "text/plain", code=400)
        return Respond(request, content, kind)
