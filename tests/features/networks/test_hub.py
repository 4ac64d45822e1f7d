"""Downloading, against a stand-in for the hub on this machine."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from mklseg.files.archive import read_archive

COMMIT = "ab" * 20


@pytest.fixture
def hub(write_dinov2):
    """Serves someone/tiny at `main`, `v1` and its commit, and lists the files that were downloaded."""
    folder = Path(write_dinov2("served")).resolve()
    downloads = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            *_, revision, name = self.path.split("/")
            known = revision in ("main", "v1", COMMIT) and (folder / name).is_file()
            content = (folder / name).read_bytes() if known else b""
            self.send_response(200 if known else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            downloads.append(self.path.rpartition("/")[2])
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield SimpleNamespace(address=f"http://127.0.0.1:{server.server_port}", downloads=downloads)
        server.shutdown()


def test_jobs_share_one_download_and_then_run_offline(hub, run, album, tmp_path):
    Path("net.toml").write_text('[channels.own]\ndescriptor = "network"\nmodel = "someone/tiny"\nrevision = "v1"')
    message = run("features photos -c net.toml -o f.npz", code=1)
    assert "mklseg fetch" in message
    assert "HF_HOME" in message

    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    environment |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": hub.address, "NO_PROXY": "127.0.0.1"}
    command = [sys.executable, "-m", "mklseg", "fetch", "net.toml"]
    jobs = [subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    notes = "".join(job.communicate()[1] for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0], notes
    assert "downloading someone/tiny: model.safetensors, 0 MB" in notes
    assert hub.downloads.count("model.safetensors") == 1

    run("features photos -c net.toml -o f.npz")
    assert read_archive("f.npz").meta["config"]["channels"]["own"]["revision"] == COMMIT
