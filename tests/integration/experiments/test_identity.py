"""Guests who sign in, the keyed hash in a list id, and the upgrade from release 0.2.0."""

import hashlib
import time
from collections import Counter

from app.io.exporting.exporter import export_store
from app.io.importing.importer import import_path
from app.io.options import ReadOptions
from app.storage.repositories.list_ids import PREFIX_LENGTH, VIEWER_OFFSET
from tests.support import release
from tests.support.experiments import PATH, VARIANTS, Experiment
from tests.support.sample_store import assert_problem, get_json
from tests.support.service import assert_ok, open_client, open_store


def get_viewer(list_id):
    return list_id[VIEWER_OFFSET:PREFIX_LENGTH]


def compute_unkeyed_hash(user_id):
    return hashlib.blake2b(user_id.encode(), digest_size=8).hexdigest()


def test_guests_who_sign_in_count_once_and_keep_variant(experiment, database_url):
    expected = Counter()
    with open_client(database_url) as client:
        replica = Experiment(client)
        for number in range(40):
            shown = experiment.request_list(f"guest-{number}")
            if number % 2:  # the others have only seen a list
                experiment.post_events([shown], "click")
            experiment.merge_user(f"guest-{number}", f"account-{number}")
            signed_in = replica.request_list(f"account-{number}")
            assert signed_in["variant"] == shown["variant"]
            replica.post_events([signed_in], "purchase", with_list_id=False, revenue=1)
            expected[shown["variant"]] += 1
    assert experiment.get_counts("users") == experiment.get_counts("revenue") == expected
    assert experiment.get_totals("lists", "clicks") == (80, 20)
    assert get_json(experiment.client, "/admin/stats")["users"] == 40
    for guest_id in ("guest-0", "never-seen"):
        assert_problem(
            experiment.client.post("/users/account-0/merge", json={"from": guest_id}), 404
        )


def test_merged_user_stays_in_variant_of_first_list(experiment):
    lists = experiment.enrol_users(20)  # in order of their numbers
    first, second = sorted(
        (lists["a"][0], lists["b"][0]), key=lambda shown: int(shown["user_id"][5:])
    )
    third, fourth = sorted(
        (lists["a"][1], lists["b"][1]), key=lambda shown: int(shown["user_id"][5:])
    )
    expected = Counter(experiment.get_counts("users"))
    for guest, account, earlier, later in ((first, second) * 2, (fourth, third, third, fourth)):
        experiment.merge_user(guest["user_id"], account["user_id"])
        assert experiment.request_list(account["user_id"])["variant"] == earlier["variant"]
        expected[later["variant"]] -= 1
        assert experiment.get_counts("users") == expected

    experiment.post_events([first, second], "click")
    assert experiment.get_counts("clicks")[first["variant"]] == 2
    for account_id in ("x", "y", "z"):  # a chain of merges passes the variant on
        experiment.merge_user(second["user_id"], account_id)
        second = experiment.request_list(account_id)
        assert second["variant"] == first["variant"]
    assert experiment.get_counts("users") == expected


def test_guest_list_written_after_merge_counts_for_account(experiment, store):
    shown = experiment.request_list("guest")
    prefix = shown["list_id"][:PREFIX_LENGTH]
    earlier_prefix = f"{prefix[:9]}{int(prefix[9:14]) - 1}{prefix[14:]}"
    queued = [(earlier_prefix, "guest", time.monotonic())]  # on another worker
    experiment.merge_user("guest", "ana")
    store.served_lists.add_many(queued)
    assert experiment.get_totals("users", "lists") == (1, 2)

    assert_ok(experiment.client.delete("/users/ana"))
    store.served_lists.add_many(queued)
    assert experiment.get_totals("users", "lists") == (0, 0)


def test_export_keeps_goal_control_and_inherited_variants(
    experiment, store, new_database, tmp_path
):
    experiment.save_scenario(goal="conversion_rate", control="b")
    expected = [experiment.request_list(f"guest-{number}")["variant"] for number in range(12)]
    for number in range(12):
        experiment.merge_user(f"guest-{number}", f"account-{number}")
    export_store(store, tmp_path / "export")
    url = new_database("sqlite")
    with open_store(url) as restored_store:
        import_path(restored_store, tmp_path / "export", ReadOptions(), max_bytes=2**24)
    with open_client(url) as client:
        restored = Experiment(client)
        assert get_json(client, PATH).items() >= {"goal": "conversion_rate", "control": "b"}.items()
        responses = [restored.request_list(f"account-{number}") for number in range(12)]
    assert [response["variant"] for response in responses] == expected

    # Each store has its own secret.
    list_ids = responses[0]["list_id"], experiment.request_list("account-0")["list_id"]
    assert len({*map(get_viewer, list_ids), compute_unkeyed_hash("account-0")}) == 3


def test_inherited_variant_survives_new_comparison(experiment):
    expected = [experiment.request_list(f"guest-{number}")["variant"] for number in range(12)]
    for number in range(12):
        experiment.merge_user(f"guest-{number}", f"account-{number}")
    experiment.save_scenario(VARIANTS | {"a": {"n": 2}})
    assert [experiment.request_list(f"account-{n}")["variant"] for n in range(12)] == expected


def test_list_ids_and_variants_of_release_0_2_0_survive_upgrade(backend, database_url, monkeypatch):
    monkeypatch.setattr("app.storage.repositories.served_lists.RETENTION_DAYS", 10_000)
    responses = release.restore_database(
        release.RELEASED_DIRECTORY / "0.2.0", backend, database_url
    )
    [old_list_id] = [list_id for *_, list_id in responses["events"] if list_id]
    assert get_viewer(old_list_id) == compute_unkeyed_hash(release.USER_ID)
    variants, old_counts = responses["scenarios"]["home"]
    [old_variant] = [name for name, counts in old_counts.items() if counts == [1, 1, 1]]
    with open_client(database_url) as client:
        experiment = Experiment(client)
        assert experiment.save_scenario(variants)["comparison"] == 1
        shown = experiment.request_list(release.USER_ID)
        assert shown["variant"] == old_variant
        assert get_viewer(shown["list_id"]) != get_viewer(old_list_id)

        experiment.post_events([shown | {"list_id": old_list_id}], "purchase", revenue=7)
        experiment.post_events([{"user_id": "other", "list_id": old_list_id}], "like")
        variant = experiment.get_results()["variants"][old_variant]
        assert variant.items() >= {"users": 1, "lists": 2, "clicks": 1, "revenue": 7}.items()
        assert variant["events"].keys() == {"click", "purchase"}
        assert_ok(client.delete(f"/users/{release.quote(release.USER_ID, safe='')}"))
        assert experiment.get_totals("lists") == (0,)
