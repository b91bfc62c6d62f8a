"""Downloading what a run's tools returned."""

from email.message import EmailMessage
from urllib.parse import quote

import pytest

from tests.support.gateway import CHART, PAGE


def published(tenant, name):
    run = tenant.client().submit("press", name)
    return f"/v1/runs/{run.run_id}/files/", run.result().files[0].filename


@pytest.mark.parametrize("name", ["a.html", "års 雪 100%.html", 'a"; b\r\nSet-Cookie: c#?.html', "../../x/a.html"])
def test_a_file_is_an_attachment_under_its_own_name(tenant, http, name):
    folder, filename = published(tenant, name)

    response = http.get(folder + quote(filename, safe=""))

    assert (response.content, response.headers["content-type"]) == (PAGE, "text/html")
    assert response.headers["x-content-type-options"] == "nosniff"
    parsed = EmailMessage()
    parsed["Content-Disposition"] = response.headers["content-disposition"]
    assert (parsed.get_content_disposition(), parsed.get_filename()) == ("attachment", filename)
    assert "set-cookie" not in response.headers


def test_an_image_is_served_too_and_any_other_name_is_not_found(tenant, http):
    folder, _ = published(tenant, "a.html")

    assert http.get(folder + "image.png").content == CHART
    for name in ("b.html", "%00", "..%2Fa.html", "a" * 5000):
        response = http.get(folder + name)
        assert (response.status_code, "has no file" in response.text) == (404, True), name
