import json

import pytest

from tests.support import xds


def bootstrap_of(agent):
    return json.loads(
        (agent.start().ready().folder / "etc/istio/proxy/grpc-bootstrap.json").read_text()
    )


def test_it_names_the_socket_and_the_files_from_any_directory(world, fake):
    agent = world.agent(fake, OUTPUT_CERTS="certs")

    bootstrap = bootstrap_of(agent)

    assert bootstrap["xds_servers"][0]["server_uri"] == f"unix://{agent.xds_socket}"
    assert bootstrap["node"]["id"] == xds.NODE_ID
    assert bootstrap["node"]["metadata"]["GENERATOR"] == "grpc"
    files = bootstrap["certificate_providers"]["default"]["config"]
    assert files["private_key_file"] == f"{agent.folder}/certs/key.pem"


@pytest.mark.parametrize(
    ("lifetime", "reload", "refresh"),
    [("24h", None, "2s"), ("24h", "5m", "60s"), ("2m", "5m", "14s"), ("4s", None, "1s")],
)
def test_its_refresh_interval_suits_the_lifetime(world, fake, lifetime, reload, refresh):
    variables = {"SECRET_TTL": lifetime, "MESHPASS_RELOAD_TIME": reload}
    bootstrap = bootstrap_of(world.agent(fake, OUTPUT_CERTS="certs", **variables))

    assert bootstrap["certificate_providers"]["default"]["config"]["refresh_interval"] == refresh


def test_with_no_files_it_offers_no_certificates(world, fake):
    assert "certificate_providers" not in bootstrap_of(world.agent(fake))
