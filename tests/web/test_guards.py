import asyncio
import datetime
import ipaddress
import logging
import re
import shutil
import socket
import ssl
import sys
from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from isolated import other_host
from lines import find_spots
from starlette.responses import Response
from systems import is_private
from waiting import wait_until
from web_bench import GOOD, RIGHTS, bearer, served, token, write_settings

import boxwright as bw
from boxwright.station.service_tables import HttpTable
from boxwright.web import server
from boxwright.web.access import OtherSitesGuard

UPLOAD = b"POST /api/parts HTTP/1.1\r\nHost: localhost\r\n"
# Every route, and the right that it needs. A new route must be added here.
NEEDS = {
    "GET /api/health": None,
    "GET /api/access": "view",
    "GET /api/status": "view",
    "GET /api/events": "view",
    "GET /metrics": "view",
    "GET /api/parts": "view",
    "GET /api/statistics": "view",
    "GET /api/choices": "view",
    "GET /api/parts.csv": "view",
    "GET /api/report": "view",
    "GET /api/recall": "view",
    "GET /api/recall.csv": "view",
    "GET /api/backup": "configure",
    "POST /api/backup/link": "configure",
    "GET /api/backup/link/{key}": None,  # Its key is given only to who may configure.
    "GET /api/parts/{id}": "view",
    "GET /api/parts/{id}/picture": "view",
    "GET /api/setup": "view",
    "GET /api/setup/live": "view",
    "GET /api/setup/reference": "view",
    "GET /api/review/parts": "view",
    "GET /api/review/parts/{id}/image": "view",
    "GET /api/review/rate": "view",
    "PUT /api/review/parts/{id}/mark": "operate",
    "POST /api/parts": "operate",
    "POST /api/trigger": "operate",
    "PUT /api/job": "operate",
    "PUT /api/lot": "operate",
    "POST /api/reset": "operate",
    "POST /api/challenges": "operate",
    "PUT /api/challenges/next": "operate",
    "DELETE /api/challenges/next": "operate",
    "PUT /api/controls/{name}": "operate",
    "PUT /api/setup/regions": "configure",
    "GET /api/jobs": "view",
    "GET /api/jobs/{number}/versions": "view",
    "POST /api/jobs": "configure",
    "PUT /api/jobs/{number}/name": "configure",
    "DELETE /api/jobs/{number}": "configure",
    "POST /api/jobs/{number}/versions/{version}/restore": "configure",
    "POST /api/jobs/{number}/load-file": "configure",
    "POST /api/jobs/{number}/draft": "configure",
    "GET /api/jobs/{number}/draft": "configure",
    "DELETE /api/jobs/{number}/draft": "configure",
    "PUT /api/jobs/{number}/draft/settings": "configure",
    "POST /api/jobs/{number}/draft/ignore": "configure",
    "POST /api/jobs/{number}/draft/reference-parts": "configure",
    "DELETE /api/jobs/{number}/draft/reference-parts/{id}": "configure",
    "POST /api/jobs/{number}/draft/teach": "configure",
    "POST /api/jobs/{number}/draft/undo": "configure",
    "GET /api/jobs/{number}/draft/parts": "configure",
    "GET /api/jobs/{number}/draft/image": "configure",
    "GET /api/jobs/{number}/draft/images/{id}": "configure",
    "GET /api/jobs/{number}/draft/preview": "configure",
    "GET /api/jobs/{number}/draft/picture": "configure",
    "POST /api/jobs/{number}/draft/release": "configure",
}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with served(tmp_path_factory.mktemp("locked"), tokens=True) as client:
        yield client


def status_of(client, route, headers):
    with client.stream(*route.split(), headers=headers) as response:
        return response.status_code


def test_every_route_has_a_stated_right(locked):
    paths = locked.get("/openapi.json").json()["paths"]
    assert {f"{verb.upper()} {path}" for path in paths for verb in paths[path]} == set(NEEDS)


@pytest.mark.parametrize("route", [route for route in NEEDS if NEEDS[route]])
def test_a_route_needs_its_right_and_no_more(locked, route):
    assert status_of(locked, route, {}) == 401
    assert status_of(locked, route, {"Authorization": "Bearer " + "x" * 30}) == 401
    for right in RIGHTS:
        is_enough = RIGHTS.index(right) >= RIGHTS.index(NEEDS[route])
        assert (status_of(locked, route, bearer(right)) in (401, 403)) != is_enough


def test_a_token_in_the_address_is_not_taken_and_not_logged(locked, caplog):
    caplog.set_level(logging.DEBUG)
    assert locked.get("/api/status", params={"token": token("view")}).status_code == 401
    ours = [line.getMessage() for line in caplog.records if not line.name.startswith("http")]
    assert token("view") not in "".join(ours)


def test_without_a_token_a_caller_on_loopback_may_do_all_but_change_a_recipe(client):
    refused = [route for route in NEEDS if status_of(client, route, {}) in (401, 403)]
    assert refused == [route for route in NEEDS if NEEDS[route] == "configure"]
    assert "configure.token" in client.put("/api/setup/regions").json()["message"]


def test_a_first_start_makes_a_token_for_its_owner_and_says_where(serve, caplog, tmp_path):
    client, file = serve(), tmp_path / "o/configure.token"
    assert is_private(file)
    assert str(file) in caplog.text
    assert client.own_token() not in caplog.text + client.get("/api/status").text
    access = client.get("/api/access", headers={"Authorization": f"Bearer {client.own_token()}"})
    assert access.json() == {"name": "engineer", "rights": list(RIGHTS)}


def test_the_token_outlives_a_restart_and_is_closed_to_others_again(tmp_path):
    with served(tmp_path) as client:
        first = client.own_token()
    (tmp_path / "o/configure.token").chmod(0o644)
    with served(tmp_path) as client:
        assert client.own_token() == first
    assert is_private(tmp_path / "o/configure.token")


@pytest.mark.parametrize("text", ["", "1234"])
def test_a_damaged_token_file_lets_nobody_configure_and_stops_no_line(serve, tmp_path, text):
    (tmp_path / "o").mkdir()
    (tmp_path / "o/configure.token").write_text(text)
    client = serve()
    assert client.inspect(GOOD).json()["verdict"] == "PASS"
    headers = {"Authorization": f"Bearer {text}".strip()}
    assert client.put("/api/setup/regions", headers=headers).status_code == 401


def test_a_station_with_tokens_of_its_own_makes_none(locked):
    assert not (locked.station.settings.output / "configure.token").exists()


def test_the_death_of_the_server_is_an_alarm(client):
    (service,) = client.station.services
    loop = service._server._server.servers[0].get_loop()
    loop.call_soon_threadsafe(sys.exit)
    wait_until(lambda: "The HTTP server has stopped" in str(client.station.status().alarms))
    assert client.station.is_ready


@pytest.mark.parametrize("http", ['host = "0.0.0.0"', 'host_names = ["line1.example"]'])
def test_other_machines_are_not_let_in_without_tokens(tmp_path, http):
    with pytest.raises(bw.BoxwrightError, match="there are no tokens"):
        bw.Station(write_settings(tmp_path, http), models=dict.fromkeys((1, 2, 3), find_spots))


@pytest.mark.parametrize(("text", "cause"), [("1234", "at least 16"), (token("operate"), "share")])
def test_a_weak_token_keeps_the_station_from_starting(tmp_path, text, cause):
    settings = write_settings(tmp_path, tokens=True)
    (tmp_path / "view.token").write_text(text)
    with pytest.raises(bw.BoxwrightError, match=cause) as refusal:
        bw.Station(settings, models=dict.fromkeys((1, 2, 3), find_spots)).start()
    assert text not in str(refusal.value).replace(str(tmp_path), "")


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(bw.BoxwrightError, match=f"port {port}"), served(tmp_path, port=port):
            pass


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "localhost.other.example"},
    ],
)
def test_other_sites_cannot_trigger(locked, headers):
    before = len(locked.records())
    answer = locked.post("/api/trigger", headers=headers | bearer("operate"))
    assert (answer.status_code, len(locked.records())) == (403, before)


def test_another_site_may_link_to_the_page_but_not_frame_it(locked):
    answer = locked.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert answer.status_code == 200
    assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("host", "code"), [("192.0.2.7:8700", 200), ("LINE1.example", 200), ("line2.example", 403)]
)
def test_on_a_network_the_station_goes_by_its_addresses_and_listed_names(host, code):
    tokens = [{"name": "panel", "right": "view", "token": {"env": "UNUSED"}}]
    table = HttpTable.checked(host="0.0.0.0", host_names=["line1.example"], tokens=tokens)
    in_process = httpx.ASGITransport(OtherSitesGuard(Response(), table))
    request = httpx.Request("GET", "http://localhost/", headers={"Host": host})
    assert asyncio.run(in_process.handle_async_request(request)).status_code == code


@pytest.mark.parametrize(
    ("http", "headers", "code"),
    [
        ("", {"X-Forwarded-Proto": "https", "Origin": "https://line1.example"}, 200),
        ("", {"X-Forwarded-Proto": "http"}, 403),
        ("", {"Origin": "http://line1.example"}, 403),
        ("tls = false", {"X-Forwarded-Proto": "http"}, 200),
    ],
)
def test_a_proxy_without_https_is_refused_unless_the_file_allows_it(serve, http, headers, code):
    client = serve(f'host_names = ["line1.example"]\n{http}', tokens=True)
    assert client.get("/", headers=headers | {"Host": "line1.example"}).status_code == code


def test_no_request_names_a_file(client, tmp_path):
    image = str(tmp_path / "samples/1.png")
    assert client.inspect(image.encode()).json()["cause"] == "unreadable_image"
    assert client.post("/api/parts", params={"path": image}).status_code == 422
    assert client.get("/api/setup/live", params={"camera": image}).status_code == 404
    assert client.get("/page/%2e%2e/app.py").status_code == 404
    assert client.get(f"/page/{image}").status_code == 404


def test_no_request_names_an_address(client):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/part.png"
        for body in (address, f"#EXTM3U\n#EXTINF:1,\n{address}\n"):
            assert client.inspect(body.encode(), address).json()["verdict"] == "ERROR"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_an_upload_that_says_it_is_too_large_is_refused_before_it_is_sent(client):
    with client.connect(UPLOAD + b"Content-Length: 9000000000\r\n\r\n") as bare:
        assert bare.recv(100).startswith(b"HTTP/1.1 413")


def test_an_upload_that_turns_out_too_large_is_refused(serve):
    client = serve("max_upload_mb = 0.01")
    answer = client.inspect(iter([GOOD, bytes(20_000)]))
    assert (answer.json()["refused"], client.records()) == ("too_large", [])


def test_an_upload_that_stalls_is_refused(serve):
    client = serve("upload_seconds = 0.1")
    with client.connect(UPLOAD + b"Content-Length: 100\r\n\r\nhalf") as bare:
        assert bare.recv(100).startswith(b"HTTP/1.1 408")


def test_stalled_uploads_take_only_their_own_places(serve):
    client = serve("max_uploads = 1\nupload_seconds = 60")
    head = UPLOAD + b"Expect: 100-continue\r\nContent-Length: 100\r\n\r\n"
    with client.connect(head) as bare:
        assert bare.recv(100).startswith(b"HTTP/1.1 100")
        assert client.inspect(GOOD).json()["refused"] == "busy"
        assert client.post("/api/trigger").json()["verdict"] == "PASS"
    wait_until(lambda: client.inspect(GOOD).status_code == 200)
    assert len(client.records()) == 2


def test_a_connection_that_never_asks_is_cut(client, monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 0.1)
    with client.connect() as bare:
        assert bare.recv(100) == b""


def write_certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=station")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "s.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "s.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


def test_a_verdict_comes_over_tls(serve, tmp_path):
    write_certificate(tmp_path)
    url = serve('certificate = "s.crt"\nprivate_key = "s.key"').station.url
    trust = ssl.create_default_context(cafile=tmp_path / "s.crt")
    answer = httpx.post(f"{url}/api/parts", content=GOOD, verify=trust, trust_env=False, timeout=60)
    assert (url[:8], answer.json()["verdict"]) == ("https://", "PASS")


def test_a_bad_certificate_never_falls_back_to_plain_http(serve, tmp_path):
    write_certificate(tmp_path)
    (tmp_path / "s.key").write_text("no key")
    with pytest.raises(bw.BoxwrightError, match=r"HTTPS cannot use .*s\.crt"):
        serve('certificate = "s.crt"\nprivate_key = "s.key"')


def test_other_machines_get_https_on_a_certificate_that_the_station_keeps(tmp_path):
    with other_host() as host:
        for start in range(2):
            with served(tmp_path, f'host = "{host}"', tokens=True) as client:
                if start == 0:
                    trusted = shutil.copy(tmp_path / "o/https.crt", tmp_path)
                trust, url = ssl.create_default_context(cafile=trusted), client.station.url
                with httpx.Client(verify=trust, trust_env=False, timeout=60) as panel:
                    assert panel.get(f"{url}/api/status", headers=bearer("view")).is_success
                    with pytest.raises(httpx.TransportError):
                        panel.get(url.replace("https", "http"))
    assert is_private(tmp_path / "o/https.key")


def test_other_machines_get_plain_http_only_if_the_file_asks_for_it(tmp_path):
    with (
        other_host() as host,
        served(tmp_path, f'host = "{host}"\ntls = false', tokens=True) as client,
    ):
        assert client.station.url.startswith(f"http://{host}:")
        assert client.get("/api/status", headers=bearer("view")).is_success


def test_uvicorn_has_each_method_that_the_server_overrides():
    ours = vars(server.ImpatientConnection)
    overridden = [name for name in ours if not name.startswith("_")]
    assert [name for name in overridden if not hasattr(server.H11Protocol, name)] == []


def routes_in_the_manual():
    """Each route of the page's tables, with the right that heads its table."""
    page = (Path(__file__).parents[2] / "docs/http-mqtt.md").read_text(encoding="utf-8")
    for right, table in re.findall(r"With the right `(\w+)`(.*?)\n\n", page, re.DOTALL):
        for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE):
            for group in cell.replace("…", "/api/jobs/N/draft").split(";"):
                for method in re.findall(r"GET|PUT|POST|DELETE", group):
                    yield from ((f"{method} {path}", right) for path in re.findall("/[^`]+", group))


def test_the_manual_lists_every_route_under_its_right():
    listed = {re.sub("/[A-Z]+", "/*", route): right for route, right in routes_in_the_manual()}
    needed = {re.sub(r"{\w+}", "*", route): right for route, right in NEEDS.items()}
    assert listed.keys() == needed.keys()
    assert [route for route, right in needed.items() if right not in (None, listed[route])] == []
