"""A real SPIRE server and agent on loopback. MESHPASS_SPIRE names the folder of their programs."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.ports import free_port
from tests.support.programs import Program, save

VARIABLE = "MESHPASS_SPIRE"
FOLDER = Path(os.environ[VARIABLE]).absolute() if os.environ.get(VARIABLE) else None

_PLUGINS = 'KeyManager "memory" { plugin_data {} }\nNodeAttestor "join_token" { plugin_data {} }'


class _Daemon(Program):
    def __init__(self, folder, role, domain, settings, plugin):
        self.socket, path = folder / "api.sock", folder / "spire.conf"
        super().__init__(folder, [FOLDER / f"spire-{role}", "run", "-config", path])
        text = f"""
            {role} {{
              socket_path = "{self.socket}"
              trust_domain = "{domain}"
              data_dir = "{folder}"
              {settings}
            }}
            plugins {{
              {_PLUGINS}
              {plugin}
            }}
        """
        save(path, text)


class SpireServer(_Daemon):
    """`settings` are more lines of its `server` block. Call it to run one of its commands."""

    def __init__(self, folder, domain, settings):
        self.domain, self.port = domain, free_port()
        listening = f'bind_address = "127.0.0.1"\nbind_port = {self.port}'
        store = f"""
            DataStore "sql" {{ plugin_data {{
              database_type = "sqlite3"
              connection_string = "{folder}/data.sqlite3"
            }} }}
        """
        super().__init__(folder, "server", domain, f"{listening}\n{settings}", store)

    def __call__(self, *arguments, check=True):
        command = [self.command[0], *map(str, arguments), "-socketPath", self.socket]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert not (check and result.returncode), result.stdout + result.stderr
        return result.stdout

    def ready(self):
        self.until(lambda: self("bundle", "show", check=False), "SPIRE's server")
        return self

    def agent_for(self, folder, spiffe_id, *entry_flags):
        """Returns an agent, not yet started, that gives this user's processes `spiffe_id`."""
        node = f"spiffe://{self.domain}/node"
        token = json.loads(self("token", "generate", "-spiffeID", node, "-output", "json"))
        self(
            *("entry", "create", "-parentID", node, "-spiffeID", spiffe_id),
            *("-selector", f"unix:uid:{os.getuid()}", *entry_flags),
        )
        settings = f"""
            server_address = "127.0.0.1"
            server_port = {self.port}
            trust_bundle_path = "{folder}/roots.pem"
            join_token = "{token["value"]}"
        """
        attestor = 'WorkloadAttestor "unix" { plugin_data {} }'
        agent = _Daemon(folder, "agent", self.domain, settings, attestor)
        save(folder / "roots.pem", self("bundle", "show"))
        return agent
