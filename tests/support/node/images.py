"""Images, made of the programs that are installed here, over the host's /usr.

Ours follow deploy/Dockerfile, but can import every package that the tests can.
"""

import compileall
import shutil
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from meshpass_cli.demo.processes import packaged_envoy
from tests.support import upstream

CHECKOUT = Path(__file__).parents[3]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_VENV = "opt/venv"
_LIBRARIES = f"{_VENV}/lib/python{sysconfig.get_python_version()}/site-packages"


@dataclass
class Image:
    folder: Path
    entrypoint: list = field(default_factory=list)
    user: int = 0
    variables: dict = field(default_factory=lambda: {"PATH": PATH})
    lent: dict = field(default_factory=dict)  # from a path in the image to one on the host

    def __post_init__(self):
        for name in ("usr/local/bin", "proc", "sys", "dev/shm", "run", "tmp", "var"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "var/run").symlink_to("../run")
        (self.folder / "dev/fd").symlink_to("/proc/self/fd")
        for link in Path("/").iterdir():
            if link.name.startswith(("bin", "sbin", "lib")):
                self._as_on_the_host(link)
        for name in ("alternatives", "ld.so.cache", "protocols"):
            self._as_on_the_host(Path("/etc", name))
        self.write("etc/nsswitch.conf", "hosts: files dns\n")
        self.write("etc/passwd", "root:x:0:0::/:\nistio-proxy:x:1337:1337::/:\n")
        self.write("etc/group", "root:x:0:\nistio-proxy:x:1337:\n")

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def add_program(self, name, source):
        self.write(f"usr/local/bin/{name}", "")
        self.lent[f"/usr/local/bin/{name}"] = str(source)

    def add_script(self, name, code):
        self.write(f"usr/local/bin/{name}", f"#!/{_VENV}/bin/python\n{code}\n")

    def add_python(self, *packages):
        """A virtual environment of its own, as the tests' may lie where a volume would hide it."""
        python = Path(sys.executable).resolve()
        if not python.is_relative_to("/usr"):
            self._as_on_the_host(Path(sys.base_prefix).resolve())
        self.lent["/opt/dependencies"] = sysconfig.get_path("purelib")
        self.write(f"{_VENV}/pyvenv.cfg", f"home = {python.parent}\n")
        self.write(f"{_LIBRARIES}/dependencies.pth", "/opt/dependencies\n")
        (self.folder / _VENV / "bin").mkdir()
        (self.folder / _VENV / "bin/python").symlink_to(python)
        for source in (CHECKOUT / package for package in packages):
            copy = shutil.copytree(source, self.folder / _LIBRARIES / source.name)
            compileall.compile_dir(copy, quiet=2)

    def finished(self):
        """For any user to read and run."""
        for path in (self.folder, *self.folder.rglob("*")):
            if not path.is_symlink():
                path.chmod(0o755)
        (self.folder / "tmp").chmod(0o1777)
        return self

    def _as_on_the_host(self, path):
        if path.is_symlink() and path.parent == Path("/"):
            (self.folder / path.name).symlink_to(path.readlink())
        elif path.exists():
            self.lent[str(path)] = str(path)


def istiod(folder):
    image = Image(folder, ["meshpass-istiod"], 65532)
    image.add_python("meshpass", "istiod/meshpass_istiod")
    image.add_script("meshpass-istiod", "from meshpass_istiod.app.main import main\nmain()")
    return image.finished()


def sidecar(folder):
    image = Image(folder, ["meshpass-agent"], 1337)
    image.add_python("meshpass", "agent/meshpass_agent")
    for name in ("meshpass-agent", "pilot-agent"):
        image.add_script(name, "from meshpass_agent.app.main import main\nmain()")
    image.variables["XTABLES_LOCKFILE"] = "/dev/null"
    image.add_program("envoy", packaged_envoy())
    return image.finished()


def application(folder):
    image = Image(folder, ["application"], 1000)
    image.add_python()
    image.add_script("application", Path(__file__).with_name("application.py").read_text())
    return image.finished()


def tools(folder):
    """Stands in for the public images `python` and `curl`, whose pods name their own command."""
    image = Image(folder, user=1000, variables={"PATH": f"/{_VENV}/bin:{PATH}"})
    image.add_python()
    return image.finished()


def upstream_istiod(folder):
    return _upstream(folder, "pilot-discovery").finished()


def upstream_sidecar(folder):
    """With stock Envoy in place of Istio's build."""
    image = _upstream(folder, "pilot-agent")
    image.add_program("envoy", packaged_envoy())
    template = upstream.FOLDER / "envoy_bootstrap.json"
    image.lent["/var/lib/istio/envoy/envoy_bootstrap_tmpl.json"] = str(template)
    return image.finished()


def _upstream(folder, program):
    image = Image(folder, [program], 1337)
    image.add_program(program, upstream.FOLDER / program)
    image.variables["CLOUD_PLATFORM"] = "none"  # or it probes the clouds' metadata addresses
    return image


# By the last part of an image's name, without its tag.
BUILDERS = {
    "istiod": istiod,
    "sidecar": sidecar,
    "application": application,
    "python": tools,
    "curl": tools,
    "pilot": upstream_istiod,
    "proxyv2": upstream_sidecar,
}
