"""Reports on loopback, for the UI to link to. Each is written afresh when it is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock, Thread

from rainier_ab.errors import NotFoundError, RainierError
from rainier_ab.experiments.registry import find_rows
from rainier_ab.workspace import open_workspace

LOOPBACK = "127.0.0.1"
URL_VARIABLE = "RAINIER_AB_REPORTS_URL"


@contextmanager
def serving_reports(root: Path, port: int) -> Iterator[int]:
    """Serve `/EXPERIMENT_ID`, and give the port."""
    writing = Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.headers.get("Host", "").partition(":")[0] not in (LOOPBACK, "localhost"):
                self.send_error(HTTPStatus.FORBIDDEN)
                return
            try:
                with writing:
                    page = _report(root, self.path.strip("/"))
            except RainierError as error:
                self.send_error(HTTPStatus.NOT_FOUND, "There is no report", str(error))
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(page)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer((LOOPBACK, port), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _report(root: Path, experiment_id: str) -> bytes:
    from rainier_ab.report.experiment import write_experiment_page
    from rainier_ab.services.report_data import experiment_report

    workspace = open_workspace(root)
    # An id, and never a path that the request chose.
    if not find_rows(workspace.store, ["row_id"], experiment_id=experiment_id, stage="train"):
        raise NotFoundError(f"{experiment_id} has not been run on train")
    data = experiment_report(workspace, experiment_id)
    return write_experiment_page(workspace, data).read_bytes()
