"""A SPIRE server and agent on loopback. MESHPASS_SPIRE names the folder of their programs."""

import json
import os
import subprocess
from pathlib import Path

from tests.support import pki
from tests.support.ports import free_port
from tests.support.programs import Program, save
from tests.support.world import World

VARIABLE = "MESHPASS_SPIRE"
FOLDER = Path(os.environ[VARIABLE]).absolute() if os.environ.get(VARIABLE) else None

_DOMAIN = "cluster.local"
_ADMIN, _NODE = f"spiffe://{_DOMAIN}/admin", f"spiffe://{_DOMAIN}/node"


class Spire:
    """Its keys are P-256 and in memory, and its rate limit on signing is off."""

    def __init__(self, world: World) -> None:
        self._world, self.port = world, free_port()
        self.server = self._start_server()
        self.server.until(lambda: self._command("healthcheck").returncode == 0, "SPIRE's server")
        self.admin = self.server.folder  # which gets svid.pem, key.pem and bundle.pem
        self._output("x509", "mint", "-spiffeID", _ADMIN, "-write", str(self.admin))
        entry = ("-parentID", _NODE, "-spiffeID", pki.WEB, "-selector", f"unix:uid:{os.getuid()}")
        self._output("entry", "create", *entry)
        self.agent = self._start_agent()
        self.socket = self.agent.folder / "api.sock"

    def _start_server(self) -> Program:
        folder = self._world.new_folder("spire-server")
        self._admin_socket = folder / "admin.sock"
        settings = f"""
            server {{
              bind_address = "127.0.0.1"
              bind_port = {self.port}
              socket_path = "{self._admin_socket}"
              trust_domain = "{_DOMAIN}"
              data_dir = "{folder}"
              admin_ids = ["{_ADMIN}"]
              ratelimit {{ signing = false }}
            }}
            plugins {{
              DataStore "sql" {{
                plugin_data {{
                  database_type = "sqlite3"
                  connection_string = "{folder}/data.sqlite3"
                }}
              }}
              KeyManager "memory" {{ plugin_data {{}} }}
              NodeAttestor "join_token" {{ plugin_data {{}} }}
            }}
        """
        return self._run("spire-server", folder, settings)

    def _start_agent(self) -> Program:
        folder = self._world.new_folder("spire-agent")
        token = json.loads(self._output("token", "generate", "-spiffeID", _NODE, "-output", "json"))
        settings = f"""
            agent {{
              server_address = "127.0.0.1"
              server_port = {self.port}
              socket_path = "{folder}/api.sock"
              trust_domain = "{_DOMAIN}"
              trust_bundle_path = "{self.admin}/bundle.pem"
              join_token = "{token["value"]}"
              data_dir = "{folder}"
            }}
            plugins {{
              KeyManager "memory" {{ plugin_data {{}} }}
              NodeAttestor "join_token" {{ plugin_data {{}} }}
              WorkloadAttestor "unix" {{ plugin_data {{}} }}
            }}
        """
        return self._run("spire-agent", folder, settings)

    def _run(self, name: str, folder: Path, settings: str) -> Program:
        save(path := folder / "spire.conf", settings)
        return self._world.keep(Program(folder, [FOLDER / name, "run", "-config", path])).start()

    def _command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        words = [FOLDER / "spire-server", *arguments, "-socketPath", self._admin_socket]
        return subprocess.run(words, capture_output=True, text=True, timeout=60)

    def _output(self, *arguments: str) -> str:
        done = self._command(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout
