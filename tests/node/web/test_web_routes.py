"""Every route, for every kind of visitor, on a site whose patient is named to do harm."""

import csv
import io
import re
import time
from html.parser import HTMLParser

import pytest
from PIL import Image

from node.operations import downloads
from node.web.app import ROUTERS
from pipelines.simulator.cephalogram import average_cephalogram
from tests.helpers.common import radiograph, wait_for
from tests.helpers.web import AS_BROWSER, USERS, WebSite, client_for
from tests.helpers.work import receive, work_off

NAME, PATIENT_ID, ACCESSION = "<script>alert(1)</script>^O'Neil\"", "=1+cmd|' /C calc'!A0", '"><img src=x>'
RESULT = "/studies/{study_id}/results/{result_id}"
SERIES = "/studies/{study_id}/series/{series_id}"
SCAN, PAIR = SERIES + "/scan", RESULT + "/partners/{other_study_id}/{other_result_id}"
NEXT = "GET /review/next"
OPEN = {"GET /login", "POST /login", "POST /logout", "GET /sign-on", "GET /sign-on/callback"}
# Written out, so that a route's right cannot change, nor a route be added, without this table.
WHO_MAY = {
    "admin reviewer viewer helpdesk auditor": """
        GET /me, GET /api, GET /api/v1/openapi.json, GET /api/v1/me, POST /api/v1/me/password,
        GET /api/v1/tokens, POST /api/v1/tokens, DELETE /api/v1/tokens/{number}""",
    "admin reviewer viewer helpdesk": "GET /tracking, GET /api/v1/tracking",
    "admin reviewer viewer": f"""
        GET /, GET /studies, GET /studies/{{study_id}}, GET /review, GET /review/next, GET {RESULT},
        GET {SERIES}, GET {PAIR},
        GET /api/v1/overview, GET /api/v1/status, GET /api/v1/studies, GET /api/v1/studies/{{study_id}},
        GET /api/v1{RESULT}, GET /api/v1{RESULT}/picture, GET /api/v1{RESULT}/partners, GET /api/v1{PAIR}""",
    "admin reviewer": f"""
        GET /api/v1{SCAN}, GET /api/v1{SCAN}/plane, GET /api/v1{SCAN}/panorama,
        GET /upload, POST /api/v1/uploads, GET /api/v1{RESULT}/files/{{name}}, GET /api/v1{RESULT}/archive,
        POST /api/v1{RESULT}/withdraw, POST /api/v1{RESULT}/removed, POST /api/v1/leftovers/{{number}}/removed,
        GET /api/v1/measurements.csv, GET /api/v1/measurements.xlsx, GET /api/v1{PAIR}/pdf""",
    "admin viewer auditor": "GET /audit, GET /api/v1/audit, GET /api/v1/audit/export",
    "reviewer": f"""
        POST {RESULT}, POST {SERIES}, POST /api/v1{RESULT}/release, POST /api/v1{RESULT}/reject,
        GET /api/v1{RESULT}/film, GET /api/v1{RESULT}/news,
        POST /api/v1{RESULT}/tracing, POST /api/v1{RESULT}/correct, POST /api/v1{RESULT}/draft,
        POST /api/v1{SERIES}/correct, POST /api/v1{SERIES}/draft, GET /api/v1{SERIES}/news""",
    "admin": f"""
        POST /api/v1/studies/{{study_id}}/retry, POST /api/v1/studies/{{study_id}}/rerun, POST /api/v1/echo,
        POST /api/v1/studies/{{study_id}}/delete, POST /api/v1{RESULT}/resend, GET /accounts, GET /api/v1/accounts,
        POST /api/v1/accounts, PATCH /api/v1/accounts/{{name}}, DELETE /api/v1/accounts/{{name}},
        POST /api/v1/accounts/{{name}}/password, POST /api/v1/accounts/{{name}}/disable,
        POST /api/v1/accounts/{{name}}/enable""",
}
ROLES_FOR = {route.strip(): roles.split() for roles, routes in WHO_MAY.items() for route in routes.split(",")}


@pytest.fixture(scope="module")
def site(models, module_pacs, tmp_path_factory):
    site = WebSite(tmp_path_factory.mktemp("web"), {"port": module_pacs.port}, web={"max_upload_mb": 2})
    with site.listening():
        patient = {"PatientName": NAME, "PatientID": PATIENT_ID, "AccessionNumber": ACCESSION}
        site.take_radiographs(models, patient | {"SeriesDescription": "<b>{{7*7}}</b>"})
        yield site


@pytest.fixture(scope="module")
def clients(site):
    return {role: site.as_role(role) for role in USERS}


@pytest.fixture(scope="module")
def real(clients):
    """What fills a route's path so that it names the patient's data."""
    result = clients["admin"].get("/api/v1/studies/1").json()["series"][0]["results"][0]
    return values_for(1, result["id"], "sr.dcm")


def values_for(number, result_id, name):
    numbers = dict.fromkeys(["study_id", "series_id", "other_study_id", "number"], number)
    return numbers | {"result_id": result_id, "other_result_id": result_id, "name": name}


def call(client, route, values, **options):
    method, path = route.split()
    return client.request(method, path.format(**values), **options)


def test_the_table_has_every_route():
    routes = {f"{method} {route.path}" for router in ROUTERS for route in router.routes for method in route.methods}
    assert routes == OPEN | set(ROLES_FOR)


def test_nothing_answers_without_a_login(site, real):
    strangers = [{}, {"Authorization": "Bearer jawnode_guess"}, {"Cookie": "jawnode-session=guess"}]
    with client_for(site.address) as client:
        for route in ROLES_FOR:
            for headers in strangers:
                answer = call(client, route, real, headers=headers)
                assert (answer.status_code, list(answer.json())) == (401, ["detail"]), route
            if route.startswith("GET"):
                answer = call(client, route, real, headers=AS_BROWSER)
                assert answer.status_code == 303 and answer.headers["Location"].startswith("/login"), route
                assert not answer.content
        for path in ("/login", "/metrics", "/healthz", "/readyz", "/nowhere", "/static/%2e%2e/app.py"):
            assert not re.search("Neil|calc|def application", client.get(path, headers=AS_BROWSER).text), path
    assert wait_for(lambda: site.events("access denied", actor="(unknown)"))


def test_each_role_may_do_just_what_the_table_says(clients, real):
    absent = values_for(999, "0" * 12, "nobody")  # so that nothing changes
    for route, roles in ROLES_FOR.items():
        for role, client in clients.items():
            reads = route.startswith("GET") and SERIES not in route and PAIR not in route  # there is one cephalogram
            answer = call(client, route, real if reads else absent)
            refusal = 303 if route == "GET /" else 403
            expected = (refusal,) if role not in roles else (303 if route == NEXT else 200,) if reads else (404, 422)
            assert answer.status_code in expected, (route, role)
            assert answer.headers["Cache-Control"] == "no-store"
            assert "default-src 'self'" in answer.headers["Content-Security-Policy"]


def test_each_role_starts_at_a_page_of_its_own_and_is_led_nowhere_that_it_may_not_go(clients):
    homes = {role: client.get("/", follow_redirects=True) for role, client in clients.items()}
    assert [home.url.path for home in homes.values()] == ["/", "/", "/", "/tracking", "/audit"]
    for role in ("helpdesk", "auditor"):
        for address in {
            address for address in Page(homes[role].text).addresses if re.match("/(?!static|logout)", address)
        }:
            assert clients[role].get(address, follow_redirects=True).status_code == 200, (role, address)


def test_the_help_desk_sees_where_a_study_is_and_no_finding(site, clients):
    (full,) = clients["viewer"].get("/api/v1/studies/1").json()["series"]
    (study,) = clients["helpdesk"].get("/api/v1/tracking", params={"q": ACCESSION}).json()["studies"]
    assert study["series"] == [
        {
            **{key: full[key] for key in ("patient_name", "patient_id", "accession_number", "modality", "senders")},
            "state": "held",
            "meaning": "It waits for a clinician.",
            "destinations": {},
        }
    ]
    page = Page(clients["helpdesk"].get("/tracking").text).text
    assert "It waits for a clinician" in page and not re.search(f"SNA|{re.escape(full['reason'])}", page)
    assert site.events("listed", actor="hal")


def test_a_change_needs_the_csrf_token_of_its_own_session(clients, real):
    forgeries = [
        {"X-CSRF-Token": ""},
        {"X-CSRF-Token": clients["viewer"].headers["X-CSRF-Token"]},
        {"Sec-Fetch-Site": "same-site"},
    ]
    for route in [*(route for route in ROLES_FOR if not route.startswith("GET")), "POST /logout"]:
        for headers in forgeries:
            answer = call(clients[ROLES_FOR.get(route, ["admin"])[0]], route, real, headers=headers)
            assert answer.status_code == 403 and "Load the page again" in answer.text, route


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.addresses = "", []
        self.feed(html)

    def handle_data(self, text):
        self.text += text

    def handle_starttag(self, tag, attributes):
        assert tag != "script" or "src" in dict(attributes)
        self.addresses += [value for name, value in attributes if name in ("src", "href", "action")]


def test_a_patients_name_stays_text_and_no_page_reaches_outside(site, clients, real):
    showing = ["/", "/studies", "/studies/{study_id}", "/review", RESULT, "/audit", "/tracking"]
    for route, roles in ROLES_FOR.items():
        if route.startswith("GET") and "/v1" not in route and PAIR not in route:
            for role in roles:
                page = Page(call(clients[role], route, real).text)
                assert all(re.match(r"/(?!/)|[?#]|$", address) for address in page.addresses), route
                assert ("<script>alert(1)</script>, O'Neil\"" in page.text) == (route[4:] in showing), route
    assert "<b>{{7*7}}</b>" in Page(clients["viewer"].get("/studies/1").text).text
    found = Page(clients["viewer"].get("/studies", params={"q": ACCESSION}).text)
    assert "/studies/1" in found.addresses and "x" not in found.addresses

    exported = clients["viewer"].get("/api/v1/audit/export", params={"patient": PATIENT_ID})
    rows = list(csv.DictReader(io.StringIO(exported.content.decode("utf-8-sig"))))
    assert rows and {(row["patient_name"], row["patient_id"]) for row in rows} == {(NAME, f"'{PATIENT_ID}")}


def test_looks_and_downloads_are_audited_and_polls_add_nothing(site, clients, real):
    def look():
        for path in ("/studies/1", "/studies?q=neil", "/audit?actor=rita"):
            assert clients["viewer"].get(path, headers={"X-Poll": "1"}).status_code == 200
        return [len(site.events(name, actor="vic")) for name in ("viewed", "searched", "audit read")]

    assert all(first := look()) and look() == first
    before = len(site.events("exported", actor="rita"))
    answer = call(clients["reviewer"], f"GET /api/v1{RESULT}/files/{{name}}", real)
    assert answer.content[128:132] == b"DICM" and answer.headers["Content-Disposition"].startswith("attachment")
    assert len(site.events("exported", actor="rita")) == before + 1

    name_as_shown = "<script>alert(1)</script>, O'Neil\""
    asked = {"patient": name_as_shown, "actor": "vic", "event": "viewed"}
    assert clients["admin"].get("/api/v1/audit", params=asked).json()["events"][0]["origin"] == "127.0.0.1"
    assert not clients["admin"].get("/api/v1/audit", params=asked | {"until": "2001-01-01"}).json()["events"]
    page = clients["admin"].get("/api/v1/audit?limit=2&event=login").json()
    rest = clients["admin"].get(f"/api/v1/audit?event=login&before={page['next']}").json()
    assert [event["actor"] for event in page["events"] + rest["events"]] == [*USERS.values()][::-1] and not rest["next"]


def test_a_slow_download_is_not_taken_for_an_idle_connection(tmp_path, monkeypatch):
    content = bytes(40 * 2**20)  # more than the kernel's buffers hold
    monkeypatch.setattr(downloads, "archive", lambda *_: downloads.Attachment("a.zip", "application/zip", content))
    site, address = WebSite(tmp_path, dicom={"idle_seconds": 1}), f"/api/v1/studies/1/results/{'0' * 12}/archive"
    with site.listening(), site.as_role("admin").stream("GET", address) as answer:
        time.sleep(2.5)
        assert len(answer.read()) == len(content)


def test_bad_input_gets_words(clients):
    admin = clients["admin"]
    for answer, status, words in [
        (admin.get("/studies/99", headers=AS_BROWSER), 404, "There is no study 99"),
        (admin.get(f"/api/v1/studies/{2**70}"), 422, "study_id"),
        (admin.get("/api/v1/studies?q=a%00"), 400, "NUL"),
        (admin.get("/api/v1/studies?ony=failed"), 422, "ony"),
        (admin.post("/api/v1/echo", json={"ae_title": "127.0.0.1:9"}), 404, "no peer"),
        (admin.post("/api/v1/studies/1/delete", json={"reason": " "}), 422, "Name the reason"),
        (admin.post("/api/v1/studies/1/rerun", json={"pipeline": "knee"}), 422, "knee"),
        (admin.post("/api/v1/echo", json={"ae_title": "A" * 70_000}), 413, "at most"),
        (admin.post("/api/v1/uploads?name=a.zip", content=bytes(2_000_001)), 413, "at most 2,000,000"),
    ]:
        assert answer.status_code == status and words in answer.text, answer.text


def test_the_api_takes_a_study_through_every_action(site, clients, models, module_pacs):
    site.take_radiographs(models, {"PatientName": "Second^Patient", "AccessionNumber": "B2"})
    admin, reviewer = clients["admin"], clients["reviewer"]
    (line,) = admin.get("/api/v1/studies?q=second&only=review").json()["studies"]
    study = f"/api/v1/studies/{line['id']}"
    result = f"{study}/results/{line['series'][0]['held_results'][0]}"

    def destinations():
        return clients["helpdesk"].get("/api/v1/tracking?q=second").json()["studies"][0]["series"][0]["destinations"]

    assert reviewer.post(f"{result}/release", json={}).json()["ok"]
    assert destinations() == {"PACS": "pending"}
    assert reviewer.post(f"{result}/reject", json={"reason": "too late"}).status_code == 409
    site.deliver()
    sent = len(module_pacs.stored)
    assert destinations() == {"PACS": "stored"}
    assert sent and f"{sent} objects" in admin.post(f"{result}/resend", json={"destination": "PACS"}).text
    site.deliver()
    assert len(module_pacs.stored) == 2 * sent and f"{sent} stored" in admin.get(f"/studies/{line['id']}").text

    withdrawn = admin.post(f"{result}/withdraw", json={"reason": "wrong patient"}).json()
    assert not withdrawn["ok"] and all(item.SeriesInstanceUID in withdrawn["message"] for item in module_pacs.stored)
    assert destinations() == {}
    assert "1 series" in admin.post(f"{study}/rerun", json={"pipeline": "lateral_ceph"}).text
    work_off(site, models)
    assert "wrong patient" in admin.get(f"/studies/{line['id']}").text
    assert "wrong patient" in reviewer.get(result.removeprefix("/api/v1")).text
    assert admin.post(f"{study}/delete", json={"reason": "a test"}).status_code == 200
    assert admin.get(study).status_code == 404
    assert admin.post("/api/v1/echo", json={"ae_title": "PACS"}).json() == {"message": "PACS answers.", "ok": True}
    actors = {name: site.events(name)[-1].actor for name in ("released", "resent", "withdrawn", "deleted", "echoed")}
    assert actors == dict.fromkeys(actors, "ada") | {"released": "rita"}


def test_an_upload_becomes_a_study(site, clients, models):
    pixels, picture = average_cephalogram()[0], io.BytesIO()
    Image.fromarray((pixels * (255 / pixels.max())).astype("uint8")).save(picture, "JPEG")
    (number,) = clients["reviewer"].post("/api/v1/uploads?name=a.jpg", content=picture.getvalue()).json()["study_ids"]
    work_off(site, models)
    assert "SNA" in clients["viewer"].get(f"/studies/{number}").text
    assert site.events("uploaded", actor="rita", outcome=0)


def test_two_patients_in_one_study_are_both_named(site, clients):
    receive(
        site, [radiograph(StudyInstanceUID="1.2.3", PatientID=name, PatientName=name) for name in ("Twin^A", "Twin^B")]
    )
    (study,) = clients["viewer"].get("/api/v1/studies?q=twin").json()["studies"]
    for address in ("/studies?q=twin", f"/studies/{study['id']}"):
        assert {"Twin, A", "Twin, B"} == set(re.findall("Twin, .", clients["viewer"].get(address).text))


def test_the_openapi_document_describes_every_call(clients):
    document = clients["viewer"].get("/api/v1/openapi.json").json()
    calls = {
        f"{method.upper()} {path}": item
        for path, methods in document["paths"].items()
        for method, item in methods.items()
    }
    described = {route: roles for route, roles in ROLES_FOR.items() if "/v1/" in route and "openapi" not in route}
    assert {route: item["x-roles"] for route, item in calls.items()} == described
    assert all(item["description"] and item["security"] == [{"token": []}] for item in calls.values())
