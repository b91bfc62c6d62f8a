"""Every client gives the same document."""

from tests.client.pairs import two_clients


@two_clients
def test_a_run_is_exported_without_its_context(client, tenant):
    run = client.submit("context", {"order": 7}, context={"lang": "nb"}, metadata={"ticket": None})
    content = run.result().content

    document = run.export()

    assert (document["version"], document["run"]["tenant"], document["run"]["content"]) == (1, tenant.name, content)
    assert [document["run"][name] for name in ("message", "metadata", "context_keys")] == [
        {"order": 7},
        {"ticket": None},
        ["lang"],
    ]
