"""Who may use the server, and for what."""

import os

from skcl import load
from tests.helpers import write_picture

RENAME = {"old": "red", "new": "rose", "merge": False}


def test_the_command_refuses_before_it_serves(skcl, model, serve, tmp_path, vit):
    skcl("serve", model, "--host", "0.0.0.0", fails="needs a token")
    skcl("serve", model, "--port", 0, fails="give --inbox DIR and --edit")
    skcl("serve", model, "--inbox", tmp_path / "none", "--edit", fails="no folder")
    assert not model.exists()
    client = serve("--inbox", tmp_path, "--edit", "--encoder", vit)
    skcl("serve", model, "--port", client.base_url.port, fails="another --port")
    assert "learned nothing" in client.post("/predict", content=b"x").text


def test_nothing_changes_without_edit(learned, serve, inbox):
    client, before = serve("--inbox", inbox), learned.read_bytes()
    for path in ("rename", "relabel", "confirm", "forget", "undo", "label/answer", "label/undo"):
        response = client.post(f"/{path}", json=RENAME)
        assert (response.status_code, "--edit" in response.text) == (403, True)
    assert learned.read_bytes() == before


def test_another_sites_page_is_refused(learned, serve):
    client = serve("--edit")
    port, before = client.base_url.port, learned.read_bytes()
    for headers in (
        {"Host": f"shop.example:{port}"},
        {"Host": f"localhost.example:{port}", "Origin": f"http://localhost.example:{port}"},
        {"Origin": "http://shop.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"X-Forwarded-For": "192.0.2.7"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ):
        assert client.get("/model", headers=headers).status_code == 403
        assert client.post("/rename", json=RENAME, headers=headers).status_code == 403
    assert learned.read_bytes() == before
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get("/history", headers=link).headers["X-Frame-Options"] == "DENY"
    for host in (f"localhost:{port}", f"[::1]:{port}", "[::1]", "localhost"):
        assert client.get("/model", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_it_works_behind_a_proxy_and_for_head(learned, serve, red):
    client = serve("--token", "s3cret")
    client.headers.update({"Authorization": "Bearer s3cret", "X-Forwarded-For": "192.0.2.7"})
    for host, origin, status in (
        ("shop.example", "https://shop.example:8443", 200),
        ("Shop.example:443", "https://shop.example", 200),
        ("[2001:db8::1]", "http://[2001:db8::1]:8080", 200),
        ("shop.example:8443", "https://shop.example", 403),
        ("shop.example", "https://other.example:8443", 403),
    ):
        response = client.post("/predict", content=red, headers={"Host": host, "Origin": origin})
        assert response.status_code == status
    for path in ("/health", "/model", "/history"):
        head, get = client.head(path), client.get(path)
        assert (head.status_code, head.content) == (200, b"")
        assert head.headers["Content-Length"] == get.headers["Content-Length"]


def test_a_token_is_needed_for_everything(learned, serve, monkeypatch):
    monkeypatch.setenv("SKCL_TOKEN", "s3cret+/=")
    client, image = serve(), load(learned).images()[0]["id"]
    for path in ("/health", "/model", "/classes", "/openapi.json", f"/images/{image}"):
        for token, status in (("", 401), ("Bearer s3cret", 401), ("Bearer s3cret+/=", 200)):
            headers = {"Authorization": token, "Host": "shop.example"}
            assert client.get(path, headers=headers).status_code == status


def test_images_are_known_by_id_and_never_by_path(model, misfiled, serve):
    client, image = serve("--edit"), load(model).images()[0]
    assert client.get(f"/images/{image['id']}").headers["Content-Type"] == "image/jpeg"
    for name in (image["path"], image["path"].replace("/", "%2F"), os.path.basename(image["path"])):
        assert client.get(f"/images/{name}").status_code == 404
    by_path = {"images": [{"id": image["path"], "label": image["label"]}]}
    assert client.post("/forget", json=by_path).status_code == 409
    write_picture(misfiled / image["path"], "green", 77)
    assert client.get(f"/images/{image['id']}").status_code == 404
