"""Starting SeaweedFS and Dask, with every address and key given."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request

from support.cli import wait_for


def free_ports(count):
    with contextlib.ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def make_certificate(folder):
    folder.mkdir(mode=0o700)
    request = "req -x509 -newkey ed25519 -nodes -days 365 -subj /CN=rockbuild -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    shutil.copy(folder / "cert.pem", folder / "ca.pem")
    return folder


class S3Server:
    def __init__(self, folder):
        self._folder, self._process = folder, None
        roles = ("master", "volume", "filer", "s3")
        self._ports = dict(
            zip([f"{role}.port{kind}" for role in roles for kind in ("", ".grpc")], free_ports(8), strict=True)
        )
        keys = {"accessKey": "test-access", "secretKey": "test-secret"}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        }

    def start(self):
        if self._process:
            return
        options = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        options += ["-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=20"]
        options += [f"-{name}={port}" for name, port in self._ports.items()]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(["weed", "server", *options], cwd=self._folder, stdout=log, stderr=log)
        wait_for(lambda: is_listening(self._ports["s3.port"]) and self._accepts_a_file(), 120)

    def _filer(self, path, **request):
        url = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/cache/{path}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, **request), timeout=20) as answer:
            return answer.read()

    def _accepts_a_file(self):
        """Which also makes the bucket."""
        with contextlib.suppress(OSError):
            return self._filer("ready", data=b"x" * 100_000, method="PUT") is not None

    def is_receiving_parts(self):
        with contextlib.suppress(OSError):
            return bool(json.loads(self._filer(".uploads/", headers={"Accept": "application/json"}))["Entries"])

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None


class Dask:
    def __init__(self, stack):
        self._stack, self._scheduler, self.workers = stack, None, []

    def start(self):
        """Also gives the stack the certificate."""
        (port,) = free_ports(1)
        self.address = f"tls://127.0.0.1:{port}"
        tls = make_certificate(self._stack.root / "tls")
        self._stack.environment["ROCKBUILD_TLS"] = str(tls)
        command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", self.address, "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", f"--tls-ca-file={tls}/ca.pem"]
        command += [f"--tls-cert={tls}/cert.pem", f"--tls-key={tls}/key.pem"]
        self._scheduler = subprocess.Popen(
            command, cwd=self._stack.root, env=self._stack.environment, stderr=subprocess.DEVNULL
        )
        wait_for(lambda: is_listening(port))

    def add_workers(self, count, *options):
        """Each has a store and a build folder of its own."""
        machines = [self._stack.another(f"worker{len(self.workers) + number}") for number in range(count)]
        joining = [each.start("worker", self.address, "--listen", "127.0.0.1", "-j1", *options) for each in machines]
        self.workers += joining
        wait_for(lambda: all("joined" in each.read("err") for each in joining))

    def close(self):
        for worker in self.workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker.pid, signal.SIGKILL)
            worker.wait()
        if self._scheduler:
            self._scheduler.kill()
            self._scheduler.wait()
