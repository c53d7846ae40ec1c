"""`ETag`, `If-Match` and `If-None-Match` on scenarios."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.experiments import PATH, VARIANTS
from tests.support.sample_store import assert_problem, get_json
from tests.support.service import assert_ok, open_client


def put_scenario(client, headers, **fields):
    return client.put(PATH, json={"variants": VARIANTS} | fields, headers=headers)


def test_stale_save_and_delete_are_rejected(client):
    assert "does not exist" in assert_problem(put_scenario(client, {"If-Match": "*"}), 412)
    assert_problem(client.delete(PATH, headers={"If-Match": "*"}), 404)
    created = put_scenario(client, {"If-None-Match": "*"})
    etag = assert_ok(created)["etag"]
    assert etag == created.headers["ETag"] == client.get(PATH).headers["ETag"]
    assert_problem(put_scenario(client, {"If-None-Match": "*"}), 412)
    assert assert_ok(put_scenario(client, {"If-Match": etag}, control="a"))["etag"] == etag

    changed = assert_ok(put_scenario(client, {"If-Match": etag}, goal="conversion_rate"))
    assert changed["etag"] in assert_problem(put_scenario(client, {"If-Match": etag}), 412)
    assert_problem(client.delete(PATH, headers={"If-Match": etag}), 412)
    assert get_json(client, PATH) == changed

    assert_ok(client.delete(PATH, headers={"If-Match": changed["etag"]}))
    assert assert_ok(put_scenario(client, {}))["etag"] != etag


def test_entity_tags_are_compared_as_in_rfc_9110(client):
    etag = assert_ok(put_scenario(client, {}))["etag"]
    cases = [  # the header lines, and the status of a PUT and of a GET
        ([("If-Match", "*")], 200, 200),
        ([("If-Match", f'"a,b" , {etag}')], 200, 200),
        ([("If-Match", '"other"'), ("If-Match", etag)], 200, 200),
        ([("If-Match", f"W/{etag}")], 412, 412),
        ([("If-Match", etag.strip('"'))], 412, 412),
        ([("If-Match", "")], 412, 412),
        ([("If-None-Match", '"other"')], 200, 200),
        ([("If-None-Match", f'"other", W/{etag}')], 412, 304),
        ([("If-None-Match", "*")], 412, 304),
        ([("If-Match", '"other"'), ("If-None-Match", etag)], 412, 412),
    ]
    for headers, *expected in cases:
        responses = put_scenario(client, headers), client.get(PATH, headers=headers)
        assert [response.status_code for response in responses] == expected, headers
    not_modified = client.get(PATH, headers={"If-None-Match": etag})
    assert (not_modified.content, not_modified.headers["ETag"]) == (b"", etag)


def test_one_of_concurrent_saves_on_two_workers_succeeds(client, database_url):
    headers = {"If-Match": assert_ok(put_scenario(client, {}))["etag"]}
    with open_client(database_url) as replica, ThreadPoolExecutor(8) as pool:
        futures = [
            pool.submit(put_scenario, worker, headers, variants={"a": {"n": length}})
            for length, worker in enumerate([client, replica] * 4, 1)
        ]
        assert sorted(future.result().status_code for future in futures) == [200] + [412] * 7
