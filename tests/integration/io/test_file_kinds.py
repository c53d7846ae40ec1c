"""Inference of whether a file holds ratings, events, items or users."""

import pytest

from app.io.report import ImportValidationError


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.csv", "viewer,movie_id,points\nv,1,4\nw,1,2", "ratings"),
        ("a.csv", "user,item,rating,type\nv,1,4,Film\nw,1,2,Film", "ratings"),
        ("a.csv", "user_id,item_id,timestamp\nv,1,1706688000", "events"),
        ("a.csv", "customer_id,age,product,quantity\nv,30,jug,2", "events"),
        ("a.csv", "Name,Email,Lineitem quantity,Lineitem sku\n#1,a@b.c,2,k1", "events"),
        ("a.csv", "anime_id,name,rating,members\n1,A,8.12,5200\n2,B,7.4,310", "items"),
        ("a.csv", "item_id,rating\na,4.5\nb,3.9", "items"),
        ("a.csv", "sku,quantity,updated_at\na,4,2024-01-31\nb,0,2024-01-31", "items"),
        ("a.csv", "id,user_id,title\n1,ann,A\n2,ann,B", "items"),
        ("a.csv", "item_id,title,user_id\n1,A,ann\n2,B,ann", "items"),
        ("a.csv", "id,title,artist_id,plays\n1,A,7,100\n2,B,7,5", "items"),
        ("a.csv", "movie_id,tag_id\n1,7\n1,8\n2,7", "items"),
        ("a.csv", "sku,size,price\na,38,5\na,40,6", "items"),
        ("a.csv", "user_id,country,created_at\nv,DE,2024-01-31\nw,FR,2024-01-31", "users"),
        ("a.csv", "id,name,email,age\n1,Ann,a@b.c,30", "users"),
        ("a.csv", "student_id,age,course\n1,30,art\n2,31,art", "users"),
        ("a.csv", "user_id,type,created_at\nv,staff,2024-01-31", "users"),
        ("customers_export.csv", "id,name,city\n1,Ann,Northby", "users"),
    ],
)
def test_kind_is_inferred_from_column_names_and_values(harness, name, content, kind):
    assert harness.import_content(content, name).files[0].kind == kind


@pytest.mark.parametrize(
    ("content", "option"),
    [
        ("who,movie_id,liking\nv1,1,4\nv1,2,3\nv2,1,5", "--user-column"),
        ("who,movie_id,liking\nann,1,4\nbob,2,3", "--user-column"),
        ("movie_id,who,liking\n1,ann,4\n2,ann,3\n1,bob,5", "--user-column"),
        ("id,who,movie_id,liking\n1,v1,1,4\n2,v1,2,3\n3,v2,1,5", "--user-column"),
        ("who,item_id\nann,1\nbob,1", "--user-column"),
        ("sku,title,quantity,who\na,A,1,ann\na,A,2,bob", "--user-column"),
        ("user_id,what,rating\nann,x,4\nbob,y,2", "--item-column"),
        ("user_id,what,when\nann,x,2024-01-31\nann,y,2024-01-31", "--item-column"),
        ("user_id,event,page,timestamp\nann,Viewed,x,2024-01-31", "--item-column"),
        ("user,item,liking\nann,x,4\nbob,y,2", "--rating-column"),
        ("user,item,liked\nann,x,true\nbob,y,false", "--rating-column"),
        ("who,item_id,date\nann,1,2024-01-31\nbob,2,2024-01-31", "--user-column"),
        ("user,item,value\nann,x,4\nbob,y,2\nbob,x,5", "--rating-column or --value-column"),
    ],
)
def test_ambiguous_file_is_rejected_with_resolving_option(harness, content, option):
    with pytest.raises(ImportValidationError, match=option):
        harness.import_content(content)
    assert harness.is_store_unmodified()


def test_genre_lookup_table_is_not_imported_as_items(harness):
    with pytest.raises(ImportValidationError, match="--kind items"):
        harness.import_content("id,name\n1,Drama", "genres.csv")


def test_user_import_keeps_attributes_and_interests_and_drops_personal_data(any_database_harness):
    harness = any_database_harness
    report = harness.import_content(
        'Customer ID,First Name,Email,Age,Tags\n1,Ann,a@b.c,30,"vip, new"'
    )
    assert report.files[0].columns["Email"] == "left out: it is personal"
    harness.import_content(
        '{"id": 1, "city": "Lima", "interests": {"genre": ["Jazz"]}}', "users.jsonl"
    )
    assert harness.get_users() == {"1": {"age": 30, "tags": ["vip", "new"], "city": "Lima"}}
    assert harness.store.users.get_by_id("1").interests == {"genre": ["Jazz"]}
