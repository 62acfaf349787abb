"""An agent that joined by a mesh token needs that token only once."""

import jwt
import pytest

from meshpass._internal import rpc
from meshpass._internal.xds.type_urls import CLUSTER
from tests.agent.doctor.rig import doctor
from tests.support import pki
from tests.support.programs import ALWAYS_RENEWING, run, save

pytestmark = pytest.mark.system  # these scenarios take long

SIGNED = "got a certificate"


def renews(agent):
    """Two, as the first may have been asked for already."""
    return agent.wait_for_log(SIGNED, agent.log.count(SIGNED) + 2)


def relays(agent):
    stream = agent.ads()
    stream.subscribe(CLUSTER)
    return stream.receive().type_url == CLUSTER


@pytest.mark.cold_start
def test_it_renews_and_reconnects_after_its_token_has_expired(world, istiod):
    agent = world.agent(istiod, **ALWAYS_RENEWING).start().ready()
    save(agent.token_file, istiod.token(lifetime=-600))
    renews(agent)

    istiod.stop()
    agent.wait_for_log("cannot follow the root bundle")
    istiod.start().ready()

    agent.wait_for_log("following the root bundle")
    assert relays(agent)
    renews(agent)
    report = doctor(agent)
    assert report.status == 0
    assert report.said("ok", "accepted").count("accepts the certificate") == 2
    assert "no valid token for a restart" in report.said("warn", "token")

    agent.token_file.unlink()
    renews(agent)


@pytest.mark.parametrize(
    "setting", [{"OUTPUT_CERTS": "certs"}, {"MESHPASS_KEEP_CREDENTIAL": "true"}]
)
@pytest.mark.cold_start
def test_a_certificate_on_disk_outlasts_a_restart(world, istiod, setting):
    agent = world.agent(istiod, **setting).start().ready()
    agent.stop()
    save(agent.token_file, istiod.token(lifetime=-600))
    assert doctor(agent).checks("FAIL") == {"agent"}
    agent.variables |= ALWAYS_RENEWING

    renews(agent.start())

    assert relays(agent)
    assert "UNAUTHENTICATED" not in istiod.log


def test_the_token_and_not_the_output_folder_decides_the_identity(world, istiod):
    agent = world.agent(istiod, SERVICE_ACCOUNT=None, OUTPUT_CERTS="certs", **ALWAYS_RENEWING)
    agent.start().ready()
    save(agent.token_file, istiod.token(account="api"))
    agent.wait_for_log(f"{SIGNED} for .*/sa/api")
    agent.stop()
    agent.token_file.unlink()

    agent.start().unready("no token was sent")


@pytest.mark.parametrize("provisioned", [None, "certs"])
def test_a_refused_certificate_gives_way_to_a_new_token_with_no_restart(world, istiod, provisioned):
    agent = world.agent(istiod, OUTPUT_CERTS="certs", PROV_CERT=provisioned, **ALWAYS_RENEWING)
    agent.variables |= dict.fromkeys(("CA_ROOT_CA", "XDS_ROOT_CA"), agent.root_file)
    other = world.istiod(f"--secureGRPCAddr={istiod.address}")
    agent.start().ready()
    istiod.stop()
    save(agent.root_file, other.start().ready().root_pem)
    agent.wait_for_log("not signed by this mesh .the call with its certificate failed too")

    made = run(
        *("meshpass", "token", "create", "--namespace=shop", "--service-account=web"),
        *(f"--state-dir={other.state}", f"--output={agent.token_file}"),
    )

    assert (made.returncode, made.stdout) == (0, "")
    renews(agent)
    agent.token_file.unlink()
    renews(agent)
    assert relays(agent)


def test_an_expired_certificate_gives_way_to_the_token(world, istiod):
    agent = world.agent(istiod, SECRET_TTL="2s").start().ready()
    istiod.stop()
    agent.unready("the certificate expired")

    istiod.start()

    agent.ready()


def test_no_certificate_stands_in_for_a_pods_token(world, istiod):
    agent = world.agent(istiod, **ALWAYS_RENEWING).start().ready()
    claims = jwt.decode(istiod.token(), options={"verify_signature": False})
    claims["iss"] = "https://kubernetes.default.svc"

    save(agent.token_file, jwt.encode(claims, pki.new_key(), "ES256"))

    istiod.wait_for_log("not from an issuer that this mesh trusts")
    agent.token_file.unlink()
    istiod.wait_for_log("neither a bearer token nor a client certificate")


@pytest.mark.parametrize(
    ("is_mesh_token", "output", "expected"),
    [(True, None, "memory"), (True, "certs", "disk"), (False, "certs", None)],
)
def test_the_first_csr_says_where_the_certificate_will_be_kept(
    world, fake, is_mesh_token, output, expected
):
    agent = world.agent(fake, OUTPUT_CERTS=output)
    if is_mesh_token:
        claims = {"iss": "meshpass", "sub": "system:serviceaccount:shop:web"}
        save(agent.token_file, jwt.encode(claims, pki.new_key(), "ES256"))

    agent.start().ready()

    assert dict(fake.calls[0].request.metadata.items()).get(rpc.CSR_KEEPS_CERTIFICATE) == expected
