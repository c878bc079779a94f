"""A Kaggle server on the loopback interface, for the real client. It runs the notebooks that it is sent.

The client has no URL setting, so this server is its HTTP proxy, and serves nothing but `localhost`.
"""

import base64
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from subprocess import PIPE
from urllib.parse import urlsplit

import pandas as pd
from kaggle_inputs import mount, run_notebook
from sklearn.metrics import roc_auc_score

USER, KEY, TOKEN = "tester", "made-up-key", "KGAT_made-up-token"
HANG_UP = object()
PAGE_SIZE = 4
NEXT_STATUS = {"NOT_YET_PERSISTED": "BLOBS_RECEIVED", "BLOBS_RECEIVED": "READY"}


class Refusal(Exception):
    """An HTTP status and a message."""


class Redirect(str):
    """A URL."""


@dataclass
class Download:
    """A file from byte `first`, whose connection breaks at byte `end`."""

    content: bytes
    first: int = 0
    end: int | None = None


class Trickle:
    """A reply that never falls silent, and never ends."""


def refuse(status, message):
    def fault(real, request):
        raise Refusal(status, message)

    return fault


def answer(**reply):
    return lambda real, request: reply


def lose_reply(real, request):
    real(request)
    return HANG_UP


class LoopbackKaggle:
    def __init__(self, folder, data_root):
        self.folder, self.data_root = folder, data_root
        self.calls, self.blobs, self.datasets, self.kernels, self.submissions = [], {}, {}, [], []
        self.faults = {}  # method -> one-off replacements, each called with the real method and the request
        self.allowance, self.runs_notebooks, self.lock = 5, True, threading.Lock()
        self.closing, self.timeout_s = threading.Event(), 60
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.kaggle = self

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()

    def environment(self):
        """For a client that can reach only this server, and has only made-up credentials."""
        proxy, home = f"http://127.0.0.1:{self.server.server_port}", self.folder / "home"
        home.mkdir(parents=True, exist_ok=True)
        inherited = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "BIRDCLEF", "PIP"))}
        credentials = {"KAGGLE_USERNAME": USER, "KAGGLE_KEY": KEY, "KAGGLE_API_ENVIRONMENT": "LOCALHOST"}
        places = {"http_proxy": proxy, "https_proxy": proxy, "HOME": str(home), "TMPDIR": str(home)}
        return inherited | credentials | places | {"BIRDCLEF_KAGGLE_TIMEOUT_S": str(self.timeout_s)}

    def start(self, *arguments, cwd=None, **variables):
        """The kit's real command, as a client of this server. A variable of None is unset."""
        command = [Path(sys.executable).with_name("birdclef"), *arguments]
        environment = {name: value for name, value in (self.environment() | variables).items() if value is not None}
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background passes on that it is ignored
        return subprocess.Popen(command, cwd=cwd, env=environment, stdout=PIPE, stderr=PIPE, text=True)

    def command(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            try:
                output = process.communicate(timeout=200)
            finally:
                process.kill()
        assert "Traceback" not in output[1] or "ended as ERROR" in output[1], output[1]
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def answer(self, method, request):
        self.calls.append(method)

        def real(request):
            with self.lock:
                return getattr(self, method)(request)

        return self.faults[method].pop(0)(real, request) if self.faults.get(method) else real(request)

    def execute(self, kernel, hidden):
        root = Path(tempfile.mkdtemp(dir=self.folder))
        first, *others = kernel["datasetDataSources"]
        mount(root, self.data_root, self.datasets[first]["folder"], hidden=hidden)
        for source in others:
            shutil.copytree(self.datasets[source]["folder"], root / "input" / "datasets" / source)
        return run_notebook(root, kernel["text"]), root / "working" / "submission.csv"

    def IntrospectToken(self, request):
        return {"active": request["token"] == TOKEN, "username": USER}

    def GetCompetition(self, request):
        return {"userHasEntered": True, "maxDailySubmissions": 5}

    def DownloadDataFiles(self, request):
        return Redirect("http://localhost/archive.zip")

    def Archive(self, request):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for path in sorted(self.data_root.rglob("*.*")):
                archive.write(path, path.relative_to(self.data_root))
        return Download(content.getvalue(), request["first"])

    def GetSubmissionLimits(self, request):
        return {"numToday": 5 - self.allowance, "numTotal": 5 - self.allowance, "numAllowedNow": self.allowance}

    def StartBlobUpload(self, request):
        token = str(len(self.blobs))
        self.blobs[token] = {"name": request["name"]}
        return {"token": token, "createUrl": f"http://localhost/upload/{token}"}

    def Upload(self, request):
        if not request["bytes"]:  # a client that asks how much has arrived
            raise Refusal(404, "Start again")
        self.blobs[request["token"]]["bytes"] = request["bytes"]
        return {}

    def CreateDataset(self, request):
        if len(request["files"]) > 50 or not 6 <= len(request["slug"]) <= 50:
            return {"status": "error", "error": "Too many files, or a bad slug"}
        folder = self.folder / request["slug"]
        if folder.exists():
            return {"status": "error", "error": "The slug is already in use"}
        folder.mkdir()
        for blob in (self.blobs[file["token"]] for file in request["files"]):
            if blob["name"].endswith(".zip"):
                zipfile.ZipFile(io.BytesIO(blob["bytes"])).extractall(folder / blob["name"].removesuffix(".zip"))
            else:
                (folder / blob["name"]).write_bytes(blob["bytes"])
        ref = f"{request['ownerSlug']}/{request['slug']}"
        self.datasets[ref] = request | {"folder": folder, "status": "NOT_YET_PERSISTED"}
        return {"status": "Ok", "ref": ref}

    def GetDatasetStatus(self, request):
        dataset = self.datasets.get(f"{request['ownerSlug']}/{request['datasetSlug']}")
        if dataset is None:
            raise Refusal(403, "Permission 'datasets.get' was denied")
        dataset["status"] = NEXT_STATUS.get(dataset["status"], dataset["status"])
        return {"status": dataset["status"]}

    def ListDatasetFiles(self, request):
        folder, first = self.folder / request["datasetSlug"], int(request.get("pageToken") or 0)
        names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))
        files = [{"name": name, "totalBytes": (folder / name).stat().st_size} for name in names[first:][:PAGE_SIZE]]
        return {"datasetFiles": files, "nextPageToken": str(first + PAGE_SIZE) if names[first + PAGE_SIZE :] else ""}

    def SaveKernel(self, request):
        unready = [ref for ref in request["datasetDataSources"] if self.datasets.get(ref, {}).get("status") != "READY"]
        self.kernels.append(request | {"status": "QUEUED"})
        return {"versionNumber": len(self.kernels), "invalidDatasetSources": unready}

    def GetKernelSessionStatus(self, request):
        kernel = self.kernels[int(request["versionLabel"][1:]) - 1]
        if not self.runs_notebooks:
            kernel |= {"status": "COMPLETE", "log": ""}
        elif kernel["status"] == "QUEUED":
            kernel["status"] = "RUNNING"
        elif kernel["status"] == "RUNNING":
            process, csv = self.execute(kernel, hidden=False)
            kernel["status"] = "COMPLETE" if process.returncode == 0 and csv.exists() else "ERROR"
            kernel["log"] = process.stdout + process.stderr
        return {"status": kernel["status"]}

    def ListKernelSessionOutput(self, request):
        lines = self.kernels[int(request["versionLabel"][1:]) - 1]["log"].splitlines(keepends=True)
        return {"log": json.dumps([{"stream_name": "stdout", "time": 0, "data": line} for line in lines])}

    def CreateCodeSubmission(self, request):
        kernel = self.kernels[request["kernelVersion"] - 1]
        if kernel["status"] != "COMPLETE" or kernel.get("enableInternet") or request["fileName"] != "submission.csv":
            raise Refusal(400, "This notebook version cannot be submitted")
        self.allowance -= 1
        submission = {"ref": 100 + len(self.submissions), "description": request["submissionDescription"]}
        self.submissions.append((submission, kernel))
        return {"ref": submission["ref"]}

    def GetSubmission(self, request):
        submission, kernel = self.submissions[request["ref"] - 100]
        if not self.runs_notebooks:
            submission |= {"status": "COMPLETE", "publicScore": "0.61"}
        if "status" not in submission:
            submission["status"] = "PENDING"
            raise Refusal(404, "Not found")
        if submission["status"] == "PENDING":
            truth = pd.read_csv(self.data_root / "solution.csv", index_col=0)
            scores = pd.read_csv(self.execute(kernel, hidden=True)[1], index_col=0).loc[truth.index, truth.columns]
            submission |= {"status": "COMPLETE", "publicScore": f"{roc_auc_score(truth, scores):.9f}"[:6]}
        return submission

    def ListSubmissions(self, request):
        newest_first = [submission for submission, _ in reversed(self.submissions)]
        return {"submissions": newest_first[PAGE_SIZE * (request["page"] - 1) :][:PAGE_SIZE]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request, method = json.loads(self.body()), self.path.rpartition("/")[2]
        accepted = ("Basic " + base64.b64encode(f"{USER}:{KEY}".encode()).decode(), f"Bearer {TOKEN}")
        self.serve(method, request, self.headers["Authorization"] in accepted or method == "IntrospectToken")

    def do_PUT(self):
        self.serve("Upload", {"token": self.path.rpartition("/")[2], "bytes": self.body()})

    def do_GET(self):
        self.serve("Archive", {"first": int(self.headers.get("Range", "bytes=0-")[6:-1])})

    def serve(self, method, request, is_allowed=True):
        with suppress(ConnectionError):  # the client has given up, or was killed
            try:
                if urlsplit(self.path).netloc != "localhost":
                    raise Refusal(403, "Only localhost is served")
                if not is_allowed:
                    raise Refusal(401, "Unauthenticated")
                reply = self.server.kaggle.answer(method, request)
                if reply is Trickle:
                    self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99999\r\n\r\n")
                    while not self.server.kaggle.closing.wait(0.1):
                        self.wfile.write(b" ")
                elif isinstance(reply, Download):
                    self.send_response(206 if reply.first else 200)
                    self.send_header("Content-Length", str(len(reply.content) - reply.first))
                    self.send_header("Accept-Ranges", "bytes")
                    self.send_header("ETag", str(len(reply.content)))
                    self.end_headers()
                    self.wfile.write(reply.content[reply.first : reply.end])
                elif reply is not HANG_UP:
                    self.reply(302 if isinstance(reply, Redirect) else 200, reply)
            except Refusal as refusal:
                status, message = refusal.args
                self.reply(status, {"error": {"code": status, "message": message}})

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def reply(self, status, values):
        content = values if isinstance(values, bytes) else json.dumps(values).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if isinstance(values, Redirect):
            self.send_header("Location", values)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
