"""The API's description, and requests that are unusual in form."""

import asyncio
from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient

from fedtwin.live.live_plant import LivePlant
from fedtwin_ui.web_app import create_application
from tests.live import AS_ADA, empty_plant, with_ada

pytestmark = pytest.mark.slow
DIP = {"time": "2026-03-01T10:02:00Z", "unit": "LF1", "kind": "measurement", "name": "temperature_c", "value": 1571}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with empty_plant(tmp_path_factory.mktemp("plant")) as plant:
        yield TestClient(create_application([LivePlant(with_ada(plant))]), "http://localhost", headers=AS_ADA)


def test_the_description_has_the_token_the_events_fields_and_the_refusal_that_is_sent(client):
    description = client.get("/api/openapi.json").json()
    (scheme,) = description["security"][0]
    assert description["components"]["securitySchemes"][scheme]["scheme"] == "bearer"
    row, _ = description["paths"]["/api/events"]["post"]["requestBody"]["content"]["application/json"]["schema"][
        "oneOf"
    ]
    assert set(DIP) < {name for name, field in row["properties"].items() if "type" in field}

    refusal = description["paths"]["/api/units/{unit}/heats"]["get"]["responses"]["422"]["content"]["application/json"]
    schema = description["components"]["schemas"][refusal["schema"]["$ref"].rpartition("/")[2]]
    sent = client.get("/api/units/LF1/heats?limit=many").json()
    assert (list(sent), type(sent["detail"])) == (schema["required"], str)
    assert schema["properties"]["detail"]["type"] == "string"
    assert "ValidationError" not in str(description)


def test_a_heat_is_found_under_the_number_with_which_it_was_stored(client):
    assert client.post("/api/events", json=DIP | {"heat": "A  1"}).status_code == 200
    for part in ("events", "footprint", "advice"):
        assert client.get(f"/api/units/LF1/heats/{quote('A  1')}/{part}").status_code == 200


def test_a_post_that_breaks_off_is_no_fault_of_the_server(client):
    received, sent = [{"type": "http.request", "body": b"[", "more_body": True}], []

    async def receive():
        return received.pop() if received else {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    headers = [(b"host", b"localhost"), (b"authorization", AS_ADA["Authorization"].encode())]
    request = {"type": "http", "scheme": "http", "method": "POST", "path": "/api/events", "query_string": b""}
    asyncio.run(client.app(request | {"headers": headers}, receive, send))
    assert sent[0]["status"] == 400
