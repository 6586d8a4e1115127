import httpx2

from core.model.roles import Grants, Role
from core.services import accounts
from tests.support.sign_on import CLIENT_ID, CLIENT_SECRET, new_key, running_provider

ANALYST = {"sub": "1", "email": "Analyst@example.com", "email_verified": True}
FAILED = "Single sign-on failed"
REFUSED = [
    ({"email": "stranger@example.com"}, "has no account here"),
    ({"email_verified": False}, "no verified email"),
    ({"sub": "2"}, "first signed in as another person"),
    ({"nonce": "replayed"}, FAILED),
    ({"aud": "another-client"}, FAILED),
    ({"iss": "http://127.0.0.1:1"}, FAILED),
    ({"exp": 1}, FAILED),
]


def test_only_a_sound_token_for_a_known_account_signs_in(admin, define, serve, tmp_path):
    accounts.add(admin, "analyst@example.com", Grants(role=Role.SUPER_USER), None)
    with running_provider() as provider:
        define(
            f'[sso]\nissuer = "{provider.issuer}"\n'
            f'client_id = "{CLIENT_ID}"\nclient_secret = "{CLIENT_SECRET}"'
        )
        address = serve("up", "--no-worker")

        def attempt(claims, path="sso?next=coverage"):
            provider.claims = ANALYST | claims
            with httpx2.Client(follow_redirects=True, timeout=60) as client:
                return client.get(f"{address}/{path}")

        assert "Use single sign-on" in attempt({}, "").text
        assert attempt({}).url.path == "/coverage"
        for claims, cause in REFUSED:
            refused = attempt(claims)
            assert (refused.url.path, cause in refused.text) == ("/login", True), claims
        assert FAILED in attempt({}, "sso/callback?code=x&state=unasked").text
        provider.signing_key = new_key()
        assert FAILED in attempt({}).text
    assert CLIENT_SECRET not in (tmp_path / "server.log").read_text()
