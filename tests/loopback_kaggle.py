"""A Kaggle server on the loopback interface, for the real client. It runs the notebooks that it is sent.

The client has no URL setting, so this server is its HTTP proxy, and serves nothing but `localhost`.
"""

import base64
import io
import json
import os
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
from kaggle_inputs import mount, run_notebook
from sklearn.metrics import roc_auc_score

USER, KEY = "tester", "made-up-key"
HANG_UP = object()


class Refusal(Exception):
    """An HTTP status and a message."""


class LoopbackKaggle:
    def __init__(self, folder, data_root):
        self.folder, self.data_root = folder, data_root
        self.calls, self.blobs, self.datasets, self.kernels, self.submissions = [], {}, {}, [], []
        self.faults = {}  # method -> one-off replacements, each called with the real method and the request
        self.allowance = 5
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.kaggle = self

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def environment(self):
        """For a client that can reach only this server, and has only made-up credentials."""
        proxy, home = f"http://127.0.0.1:{self.server.server_port}", self.folder / "home"
        home.mkdir(parents=True, exist_ok=True)
        inherited = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "BIRDCLEF", "PIP"))}
        credentials = {"KAGGLE_USERNAME": USER, "KAGGLE_KEY": KEY, "KAGGLE_API_ENVIRONMENT": "LOCALHOST"}
        places = {"http_proxy": proxy, "https_proxy": proxy, "HOME": str(home), "TMPDIR": str(home)}
        return inherited | credentials | places

    def answer(self, method, request):
        self.calls.append(method)
        real = getattr(self, method)
        return self.faults[method].pop(0)(real, request) if self.faults.get(method) else real(request)

    def execute(self, kernel, hidden):
        root = Path(tempfile.mkdtemp(dir=self.folder))
        (source,) = kernel["datasetDataSources"]
        mount(root, self.data_root, self.datasets[source]["folder"], hidden=hidden)
        return run_notebook(root, kernel["text"]), root / "working" / "submission.csv"

    def GetSubmissionLimits(self, request):
        return {"numToday": 5 - self.allowance, "numTotal": 5 - self.allowance, "numAllowedNow": self.allowance}

    def StartBlobUpload(self, request):
        token = str(len(self.blobs))
        self.blobs[token] = {"name": request["name"]}
        return {"token": token, "createUrl": f"http://localhost/upload/{token}"}

    def CreateDataset(self, request):
        if len(request["files"]) > 50 or not 6 <= len(request["slug"]) <= 50:
            return {"status": "error", "error": "Too many files, or a bad slug"}
        folder = self.folder / request["slug"]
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
        dataset["status"] = "BLOBS_RECEIVED" if dataset["status"] == "NOT_YET_PERSISTED" else "READY"
        return {"status": dataset["status"]}

    def SaveKernel(self, request):
        unready = [ref for ref in request["datasetDataSources"] if self.datasets.get(ref, {}).get("status") != "READY"]
        self.kernels.append(request | {"status": "QUEUED"})
        return {"versionNumber": len(self.kernels), "invalidDatasetSources": unready}

    def GetKernelSessionStatus(self, request):
        kernel = self.kernels[int(request["versionLabel"][1:]) - 1]
        if kernel["status"] == "QUEUED":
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
        if "status" not in submission:
            submission["status"] = "PENDING"
            raise Refusal(404, "Not found")
        if submission["status"] == "PENDING":
            truth = pd.read_csv(self.data_root / "solution.csv", index_col=0)
            scores = pd.read_csv(self.execute(kernel, hidden=True)[1], index_col=0).loc[truth.index, truth.columns]
            submission |= {"status": "COMPLETE", "publicScore": f"{roc_auc_score(truth, scores):.9f}"[:6]}
        return submission

    def ListSubmissions(self, request):
        return {"submissions": [submission for submission, _ in reversed(self.submissions)]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request, url = json.loads(self.body()), urlsplit(self.path)
        try:
            if url.netloc != "localhost":
                raise Refusal(403, "Only localhost is served")
            if self.headers["Authorization"] != "Basic " + base64.b64encode(f"{USER}:{KEY}".encode()).decode():
                raise Refusal(401, "Unauthenticated")
            reply = self.server.kaggle.answer(url.path.rpartition("/")[2], request)
            if reply is not HANG_UP:
                self.reply(200, reply)
        except Refusal as refusal:
            status, message = refusal.args
            self.reply(status, {"error": {"code": status, "message": message}})

    def do_PUT(self):
        self.server.kaggle.blobs[self.path.rpartition("/")[2]]["bytes"] = self.body()
        self.reply(200, {})

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def reply(self, status, values):
        content = values if isinstance(values, bytes) else json.dumps(values).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
