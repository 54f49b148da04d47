"""Nightlies of three families, built by jobs on empty machines, published on S3 and installed from a web server."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import venv
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import obstore
import pytest
from obstore.store import S3Store
from support.cli import wait_for
from support.nightlies import FAMILIES, FAMILY_OPTIONS, add_tracked_components, change_upstream, statuses
from support.stack import script

from rockbuild.store import site_bucket

pytestmark = pytest.mark.services

FRESH_ROOT = Path(__file__).parents[1] / "support/fresh-root"
FORMATS = ["--format", "tar", "--format", "deb", "--format", "rpm", "--format", "wheel"]
KEY = "nightlies@localhost"


class Site:
    """A prefix of the bucket, and a web server in front of it."""

    def __init__(self, s3, prefix):
        self.output = f"s3://cache/{prefix}"
        config = {name.lower(): value for name, value in s3.environment.items()}
        direct = {"allow_http": True, "proxy_url": config["aws_endpoint_url"], "proxy_excludes": "*,0.0.0.0/0"}
        self.store = S3Store.from_url(self.output, config=config, client_options=direct)
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path = os.path.normpath(unquote(self.path) + "index.html" * self.path.endswith("/"))
                try:
                    found = obstore.get(site.store, path.lstrip("/"))
                except FileNotFoundError:
                    return self.send_error(404)
                self.send_response(200)
                self.send_header("Content-Type", found.attributes["Content-Type"])
                self.send_header("Content-Length", found.meta["size"])
                self.end_headers()
                return self.wfile.write(found.bytes())

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def read(self, name):
        return bytes(obstore.get(self.store, name).bytes())

    def names(self, folder=None):
        return {each["path"] for each in obstore.list(self.store, folder).collect()}

    @property
    def index(self):
        return json.loads(self.read("index.json"))

    def latest(self):
        """The day of each family's latest nightly, on which its link, its stable address and the index agree."""
        days = []
        for family in FAMILIES:
            name = self.read(f"latest-{family}").decode().strip()
            assert self.index["families"][family]["latest"] == name
            stable = self.read(f"install/{family}/rocm-latest-{family}.tar.zst")
            assert stable == self.read(f"{name}/rocm-{name}.tar.zst")
            days.append(int(name[10:12]))
        return days

    def commands(self, tool):
        """The lines that the index gives for gfx942, as a script for root."""
        lines = self.index["families"]["gfx942"]["install"][tool]
        return [f"NIGHTS={self.url}", 'sudo() { "$@"; }', *lines]


@pytest.fixture
def site(stack, s3, request):
    add_tracked_components(stack)
    with contextlib.closing(Site(s3, f"site-{request.node.name}")) as running:
        yield running


@pytest.fixture
def keyring(stack):
    with tempfile.TemporaryDirectory() as home:  # The path of its socket must be short.
        stack.environment["GNUPGHOME"] = home
        make_key = ["gpg", "--batch", "--passphrase=", "--quick-generate-key", KEY, "ed25519", "sign", "never"]
        subprocess.run(make_key, env=stack.environment, check=True, capture_output=True)
        yield
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], env=stack.environment, check=True)


@pytest.fixture
def in_root(stack):
    """The words that run a command in a Debian root of the test's own, which reaches the web server."""
    if not shutil.which("apt-get") or subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("the root needs a Debian host with user namespaces")
    words = [FRESH_ROOT, "--with-network", stack.root / "debian"]
    awk = f"ln -s {os.path.realpath('/usr/bin/awk')} /etc/alternatives/awk"  # apt reads keys with it.
    shell([awk, "echo 'APT::Get::Assume-Yes true;' > /etc/apt/apt.conf.d/yes", "mkdir /etc/yum.repos.d"], *words)
    return words


def shell(lines, *before, **options):
    ran = subprocess.run([*before, "sh", "-ec", "\n".join(lines)], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def start_and_kill(machine, arguments, program):
    """Kill a command at the moment at which it runs a program."""
    mark = machine.root / f"{program}.started"
    blocking = script(machine.root / "blocking" / program, f"touch {mark}; sleep 100")
    running = machine.start(*arguments, env={"PATH": f"{blocking.parent}:{os.environ['PATH']}"})
    wait_for(mark.exists)
    os.kill(running.pid, signal.SIGKILL)
    running.wait()


def test_three_nights_of_three_families(stack, site, keyring, dask, in_root):
    """The first and the third are built in stages. One command builds the second, on a cluster."""
    nightly = ["nightly", "--json", "-o", site.output, "--stage"]
    publish = [*nightly, "publish", "--gpg-key", KEY]
    machines = (stack.another(f"machine{number}") for number in range(100))
    venv.create(stack.root / "python", symlinks=True)
    pip_variables = {"PIP_CONFIG_FILE": os.devnull, "PIP_PYTHON": str(stack.root / "python"), "PIP_NO_CACHE_DIR": "1"}

    def resolve(day):
        ran = next(machines).run(*nightly, "resolve", "--push", "--date", f"2026010{day}", *FAMILY_OPTIONS, *FORMATS)
        assert ran.json["shared"]["runtime"]["status"] == "built" and "kernels" not in ran.json["shared"]

    def build(*families):
        ran = next(machines).run(*nightly, "build", *(f"--family={family}" for family in families))
        assert {each["components"]["runtime"]["status"] for each in ran.json["families"].values()} == {"cached"}

    def install():
        """Return what apt's and pip's installations say."""
        shell(site.commands("apt"), *in_root)
        shell(site.commands("pip"), env={"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", **pip_variables})
        from_pip = next(stack.root.glob("python/**/share/runtime/data.txt")).read_text()
        return shell(["cat /opt/rocm/share/runtime/data.txt"], *in_root), from_pip

    resolve(1)
    change_upstream(stack, "second", broken_for="gfx90a")  # The jobs must not see this.
    build("gfx942")
    build("gfx90a", "gfx1100")
    assert site.names() == site.names(".rockbuild-nights")
    for publisher in [next(machines).start(*publish) for _ in range(2)]:
        assert publisher.wait().expect(0).json["result"] == "published"
    assert site.latest() == [1, 1, 1]
    assert install() == ("first", "first")

    dask.start()
    dask.add_workers(1, "--memory", "4G")
    whole = ["nightly", "--json", "-o", site.output, "--date", "20260102", "--cluster", dask.address, *FAMILY_OPTIONS]
    assert stack.run(*whole, code=2).reason == "bad-key"
    ran = stack.run(*whole, "--gpg-key", KEY, code=1)
    assert (ran.err.count("runtime ran on"), ran.err.count("kernels for gfx")) == (1, 3)
    assert site.latest() == [2, 1, 2]
    assert statuses(site.index, "20260102") == {"gfx1100": "good", "gfx90a": "failed", "gfx942": "good"}
    assert b"no kernels for" in site.read("1.0a20260102-gfx90a-failed/kernels.log")
    ends = [f"{site.output}/{name}" for name in ("latest-gfx90a", "1.0a20260101-gfx90a/rocm-1.0a20260101-gfx90a.lock")]
    assert "pin the same things" in stack.run("bisect", *ends, code=2).err

    change_upstream(stack, "third")
    resolve(3)
    start_and_kill(next(machines), [*nightly, "build", "--family", "gfx1100", "--", "gate"], "gate")
    build("gfx90a", "gfx942")
    start_and_kill(next(machines), [*publish, "--remote-timeout", "4"], "apt-ftparchive")
    assert statuses(site.index, "20260103") == {}
    stack.run(*publish, code=1)
    assert site.latest() == [2, 3, 3]
    assert statuses(site.index, "20260103") == {"gfx1100": "missing", "gfx90a": "good", "gfx942": "good"}
    assert install() == ("third", "third")

    query = "dnf -qy --releasever=1 repoquery --location rocm-gfx942"
    urls = shell([*site.commands("dnf")[:-1], query], *in_root).split()[-2:]
    assert [os.path.normpath(url.removeprefix(site.url)) for url in urls] == [
        f"/1.0a2026010{day}-gfx942/rocm-gfx942-1.0~a2026010{day}-1.x86_64.rpm" for day in (1, 3)
    ]

    obstore.put(site.store, "1.0a20260101-gfx942/SHA256SUMS.asc", b"mine")
    stack.run(*publish, "--keep", "1", code=1)
    assert site.latest() == [2, 3, 3]
    assert {name for name in site.names() if name.startswith("1.0a20260101")} == {"1.0a20260101-gfx942/SHA256SUMS.asc"}
    assert b"20260101" not in site.read("install/gfx942/apt/Packages") + site.read("index.html")


def test_a_file_that_is_too_large_for_the_server_to_copy_is_streamed(s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(site_bucket, "_LARGEST_COPY", 1 << 20)
    bucket = site_bucket.SiteBucket("s3://cache/large", 20)
    content = os.urandom(20 << 20)
    bucket.put("staged", content)
    bucket.copy("staged", "published")
    assert bucket.open("published").read() == content


def test_wrong_keys_are_refused_before_anything_is_built(stack, site):
    ran = stack.run(
        "nightly", "--json", "-o", site.output, *FAMILY_OPTIONS, env={"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, code=1
    )
    assert ran.reason == "output" and "wrong-secret" not in ran.err and not (stack.root / "build").exists()


def test_a_key_is_one_key_and_has_something_to_sign(stack, keyring):
    stack.add("base")
    make_key = ["gpg", "--batch", "--passphrase=", "--quick-generate-key", f"old-{KEY}", "ed25519", "sign", "never"]
    subprocess.run(make_key, env=stack.environment, check=True, capture_output=True)
    assert "matches 2 keys" in stack.run("nightly", "--format", "deb", "--gpg-key", KEY, code=2).err
    assert "neither debs nor rpms" in stack.run("nightly", "--gpg-key", f"old-{KEY}", code=2).err


def test_the_published_key_is_replaced_only_on_request(stack, keyring):
    def gpg(*arguments):
        command = ["gpg", "--batch", "--passphrase=", "--with-colons", *arguments]
        return subprocess.run(command, env=stack.environment, check=True, capture_output=True, text=True).stdout

    stack.add("base")
    signing = ["nightly", "--json", "--format", "deb", "--gpg-key"]
    stack.run(*signing, KEY)
    [published] = stack.root.glob("build/nights/install/*/key.asc")
    fingerprint = next(row.split(":")[9] for row in gpg("--list-keys").splitlines() if row.startswith("fpr"))
    gpg("--quick-set-expire", fingerprint, "5y")
    stack.run(*signing, KEY)

    before = published.read_bytes()
    gpg("--quick-generate-key", "other@localhost", "ed25519", "sign", "never")
    gpg("--quick-add-key", fingerprint, "ed25519", "sign")
    for key in ("other@localhost", KEY):
        assert "not the published key" in stack.run(*signing, key, code=2).err
    assert published.read_bytes() == before
    published.unlink()
    stack.run(*signing, "other@localhost")
    assert published.read_bytes() != before
